"""Models on cuda: mixed precision, optimizers, recurrent layers, compilers and graphs. True of real GPUs too."""

import copy
import io

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.checkpoint import checkpoint

from accel_harness import requires
from support.cuda_rules import needs_torchscript

pytestmark = requires(backend="cuda")


def random(*shape, **options):
    return torch.randn(*shape, device="cuda", **options)


def network():
    return nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, 2))


def same_as_on_the_cpu(model, run, **tolerances):
    """Compare what `run(model, device)` returns, and the gradients that it leaves."""
    results = []
    for device in ("cuda", "cpu"):
        moved = copy.deepcopy(model).to(device)
        results.append([run(moved, device), [parameter.grad for parameter in moved.parameters()]])
    torch.testing.assert_close(*results, check_device=False, **(tolerances or {"atol": 1e-3, "rtol": 1e-3}))


@pytest.mark.parametrize("options", [{"foreach": True}, {"fused": True}], ids=["foreach", "fused"])
@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.SGD])
def test_an_optimizer_step(kind, options):
    def run(model, device):
        optimizer = kind(model.parameters(), lr=0.1, **options)
        model(torch.arange(12.0, device=device).view(3, 4)).square().sum().backward()
        optimizer.step()
        return model[2].weight

    same_as_on_the_cpu(network(), run)


def test_autocast_has_cudas_policies():
    with torch.autocast("cuda"):
        product = random(2, 2, requires_grad=True) @ random(2, 2)
        weights = product.softmax(0)
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            F.binary_cross_entropy(weights, weights)
    assert (product.dtype, weights.dtype) == (torch.float16, torch.float32)
    assert torch.autograd.grad(weights[0, 0], product)[0].dtype == torch.float16


def test_the_cpus_autocast_does_not_reach_cuda():
    with torch.autocast("cpu"):
        assert (random(2, 2) @ random(2, 2)).dtype == torch.linalg.pinv(random(3, 3)).dtype == torch.float32


@pytest.mark.parametrize("fused", [False, True])
def test_a_grad_scaler_skips_a_step_that_overflowed(fused):
    model = network().cuda()
    before = model[0].weight.detach().clone()
    optimizer = torch.optim.AdamW(model.parameters(), fused=fused)
    scaler = torch.amp.GradScaler("cuda")
    with torch.autocast("cuda"):
        loss = model(random(3, 4)).float().sum() * 1e6
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    assert scaler.get_scale() == 32768
    assert torch.equal(model[0].weight, before)


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpoint_replays_dropout(reentrant):
    x = torch.ones(99, device="cuda", requires_grad=True)
    y = checkpoint(F.dropout, x, use_reentrant=reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, y)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("packed", [False, True], ids=["padded", "packed"])
@pytest.mark.parametrize(
    ("kind", "options"), [(nn.LSTM, {}), (nn.LSTM, {"proj_size": 2}), (nn.GRU, {}), (nn.RNN, {})]
)
def test_a_recurrent_layer(kind, options, packed):
    data = torch.randn(5, 2, 3)

    def run(model, device):
        x = data.to(device, copy=True).requires_grad_()
        y, _ = model(pack_padded_sequence(x, [5, 3]) if packed else x)
        y = y.data if packed else y
        y.square().sum().backward()
        assert y.device == x.device
        return y, x.grad

    same_as_on_the_cpu(kind(3, 4, 2, bidirectional=True, **options), run)


def test_a_recurrent_layer_notices_misuse():
    layer = nn.LSTM(2, 2).cuda()
    with pytest.raises(RuntimeError, match="device"):
        layer(torch.ones(3, 1, 2))
    output, _ = layer(random(3, 1, 2, requires_grad=True))
    with torch.no_grad():
        layer.weight_hh_l0.add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        output.sum().backward()


def test_a_recurrent_layers_dropout_draws_on_the_device():
    layer = nn.LSTM(2, 2, 2, dropout=0.5).cuda()
    state = torch.get_rng_state()
    layer(random(3, 1, 2))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.rms_norm(x, (4,)),
        lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
        lambda x: F.conv2d(x, x[0, :, None, :3, :3], groups=2),
        lambda x: F.grid_sample(x, x[:, :, :, :2].tanh(), align_corners=True),
        lambda x: F.ctc_loss(x[0].log_softmax(2), torch.ones(4, 1, dtype=torch.long), [2] * 4, [1] * 4),
    ],
    ids=["rms_norm", "attention", "depthwise", "grid_sample", "ctc"],
)
def test_an_op_that_takes_another_route_on_cuda(call):
    def run(holder, device):
        result = call(holder[0])
        result.square().sum().backward()
        return result

    same_as_on_the_cpu(nn.ParameterList([torch.randn(1, 2, 4, 4)]), run, atol=0.05, rtol=0.01)


def test_a_product_can_give_a_wider_dtype():
    x = torch.full((8, 8), 300.0, device="cuda", dtype=torch.float16)
    assert torch.mm(x, x, out_dtype=torch.float32)[0, 0] == 720_000


@requires(devices=2)
def test_data_parallel():
    data = torch.randn(6, 4)

    def run(model, device):
        result = (nn.DataParallel(model) if device == "cuda" else model)(data.to(device))
        result.square().sum().backward()
        return result

    same_as_on_the_cpu(network(), run)


def branch_on_the_device(x: torch.Tensor):
    if x.is_cuda:
        return x + torch.ones(2, device="cuda")
    return x - 1


class Branching(nn.Module):
    def forward(self, x):
        return branch_on_the_device(x)


def saved_script(module, x):
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(module), file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(saved_script, marks=needs_torchscript),
        lambda module, x: torch.compile(module, fullgraph=True),
        lambda module, x: torch.export.export(module, (x,)).module(),
    ],
    ids=["script", "compile", "export"],
)
def test_a_compiler_takes_the_cuda_branch(convert):
    # torch caches the device that a factory gave for a bare "cuda", whichever device was current then.
    torch._subclasses.FakeTensorMode.cache_clear()
    x = torch.zeros(2, device="cuda")
    converted = convert(Branching(), x)
    assert [converted(x).tolist() for _ in range(3)] == [[1, 1]] * 3


def test_a_custom_op_for_cuda_runs_its_own_kernel():
    with torch.library._scoped_library("simcudatest", "FRAGMENT") as library:
        library.define("which(Tensor x) -> Tensor")
        library.impl("which", lambda x: x * 0, "CPU")
        library.impl("which", lambda x: x * 0 + 1, "CUDA")
        assert torch.ops.simcudatest.which(random(1)).item() == 1


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_graphed_module_trains():
    def run(model, device):
        if device == "cuda":
            model = torch.cuda.make_graphed_callables(model, (random(3, 4),))
        result = model(torch.arange(12.0, device=device).view(3, 4))
        result.square().sum().backward()
        return result

    same_as_on_the_cpu(network(), run)
