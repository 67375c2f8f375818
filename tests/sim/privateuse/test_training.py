"""Modules, autograd, optimizers, random numbers and the modes."""

import copy
import pickle

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

from accel_harness import requires
from support.cuda_rules import needs_torchscript

pytestmark = [
    requires(backend=["sim", "cuda"]),
    pytest.mark.filterwarnings("ignore:Guards may run slower", "ignore:.*script_method.*is deprecated"),
]

LOOSE = {"atol": 5e-3, "rtol": 5e-3, "check_device": False}  # a GPU may use TF32
MODULES = {
    "convolution": lambda: nn.Sequential(nn.Conv1d(3, 4, 2), nn.BatchNorm1d(4), nn.MaxPool1d(2)),
    "transposed": lambda: nn.ConvTranspose1d(3, 2, 2),
    "lstm": lambda: nn.LSTM(4, 5, num_layers=2, bidirectional=True),
    "lstm without bias": lambda: nn.LSTM(4, 5, bias=False),
    "gru": lambda: nn.GRU(4, 5),
    "rnn": lambda: nn.RNN(4, 5),
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0),
    "rms_norm": lambda: nn.RMSNorm(4),
    "weight_norm": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)),
}
MODES = {
    "compile": lambda module, x: torch.compile(module, backend="aot_eager", fullgraph=True),
    "dynamic": lambda module, x: torch.compile(module, backend="aot_eager", dynamic=True),
    "export": lambda module, x: torch.export.export(module, (x,)).module(),
    "strict export": lambda module, x: torch.export.export(module, (x,), strict=True).module(),
    "inference": lambda module, x: torch.inference_mode()(module),
}


def outputs_and_gradients(module, x):
    outputs = tree_leaves(module(x))
    return outputs, torch.autograd.grad(sum(y.sin().sum() for y in outputs), list(module.parameters()))


@pytest.mark.parametrize("name", MODULES)
def test_modules_agree_with_the_cpu(name, device):
    torch.manual_seed(0)
    module, x = MODULES[name](), torch.randn(2, 3, 4)
    actual = outputs_and_gradients(copy.deepcopy(module).to(device), x.to(device))
    assert {y.device for y in tree_leaves(actual)} == {device}
    torch.testing.assert_close(actual, outputs_and_gradients(module, x), **LOOSE)


def test_a_packed_sequence_goes_through_an_lstm(device):
    lstm, x = nn.LSTM(4, 5), pack_padded_sequence(torch.randn(3, 2, 4), [3, 1])
    expected = lstm(x)[0].data
    torch.testing.assert_close(lstm.to(device)(x.to(device))[0].data, expected, **LOOSE)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors is in prototype stage")
def test_a_masked_encoder_runs_in_eval(device):
    encoder = (
        nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1).to(device).eval()
    )
    padding = torch.tensor([[False, False, True]], device=device)
    with torch.no_grad():
        assert encoder(torch.ones(1, 3, 4, device=device), src_key_padding_mask=padding).shape == (1, 3, 4)


def test_moving_a_module_keeps_its_parameters(device):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    weight = model[1].weight = model[0].weight
    for where in (device, torch.device("cpu")):
        model.to(where)
        assert model[0].weight is model[1].weight is weight
        assert weight.device == where


def test_a_lazy_module_moves_and_loads_before_its_first_call(device):
    module = nn.LazyLinear(2).to(device)
    module.load_state_dict(nn.LazyLinear(2).state_dict())
    assert module(torch.ones(3, device=device)).device == module.weight.device == device


def test_a_meta_module_is_materialised(device):
    assert nn.Linear(2, 2, device="meta").to_empty(device=device).weight.device == device
    assert torch.ones(2, device=device).to("meta").is_meta


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.9}),
        ("AdamW", {}),
        ("AdamW", {"foreach": False}),
        ("AdamW", {"fused": True}),
        ("Adagrad", {}),
        ("NAdam", {}),
        ("ASGD", {}),
        ("Rprop", {}),
        ("Adafactor", {}),
        ("LBFGS", {"max_iter": 2}),
    ],
)
def test_optimizers_agree_with_the_cpu(name, options, device):
    def train(where):
        weight = nn.Parameter(torch.arange(4.0, device=where).view(2, 2))
        optimizer = getattr(torch.optim, name)([weight], lr=0.1, **options)

        def closure():
            optimizer.zero_grad()
            loss = weight.cos().sum()
            loss.backward()
            nn.utils.clip_grad_norm_([weight], 1.0)
            return loss

        for _ in range(3):
            optimizer.step(closure)
        return weight

    torch.testing.assert_close(train(device), train("cpu"), **LOOSE)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*is deprecated")
def test_every_kind_of_derivative(device):
    x = torch.tensor([0.5, -2.0], dtype=torch.float64, device=device, requires_grad=True)

    def function(x):
        return (x.sgn() * x.sin()).cumsum(0) * 2

    assert torch.autograd.gradcheck(function, x, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, x)
    torch.testing.assert_close(torch.func.jacrev(function)(x), torch.func.jacfwd(function)(x))


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpoint_replays_dropout(reentrant, device):
    x = torch.ones(64, device=device, requires_grad=True)
    y = checkpoint(F.dropout, x, use_reentrant=reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, y)


def test_the_device_has_its_own_random_stream(device):
    torch.manual_seed(3)
    host = torch.get_rng_state()
    first = [torch.rand(4, device=device), F.dropout(torch.ones(64, device=device))]
    assert torch.equal(torch.get_rng_state(), host)
    assert not torch.equal(torch.rand(4, device=device), first[0])
    torch.manual_seed(3)
    torch.testing.assert_close(
        [torch.rand(4, device=device), F.dropout(torch.ones(64, device=device))], first
    )


def test_fork_rng_restores_the_device(device):
    with torch.random.fork_rng([device.index], device_type=device.type):
        inside = torch.rand(4, device=device)
    assert torch.equal(torch.rand(4, device=device), inside)


@pytest.mark.parametrize(
    "draw",
    [
        lambda d, g: torch.randn(8, device=d, generator=g),
        lambda d, g: torch.randperm(20, device=d, generator=g),
        lambda d, g: torch.poisson(torch.full((8,), 50.0, device=d), g),
        lambda d, g: torch.multinomial(torch.ones(50, device=d), 8, generator=g),
    ],
    ids=["randn", "randperm", "poisson", "multinomial"],
)
def test_generators(draw, device):
    generator = torch.Generator(device).manual_seed(1)
    assert isinstance(generator, torch.Generator)
    twins = [generator.clone_state(), pickle.loads(pickle.dumps(generator)), copy.deepcopy(generator)]
    first = draw(device, generator)
    assert all(torch.equal(draw(device, twin), first) for twin in twins)
    assert not torch.equal(draw(device, generator), first)


def test_generators_can_be_subclassed(device):
    class Mine(torch.Generator):
        pass

    assert (type(Mine()), type(Mine(device)), Mine(device).device) == (Mine, Mine, device)
    assert isinstance(torch.default_generator, torch.Generator)
    assert not isinstance(torch.default_generator, Mine)


@pytest.mark.filterwarnings("ignore:.*(fork|pin_memory|is_pinned).*:DeprecationWarning")
@pytest.mark.parametrize("workers", [0, 1])
def test_a_data_loader_pins_its_batches(workers, device):
    batches = list(DataLoader(torch.arange(4.0), batch_size=2, pin_memory=True, num_workers=workers))
    assert all(batch.is_pinned() for batch in batches)
    assert torch.cat([batch.to(device, non_blocking=True) for batch in batches]).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("name", MODES)
def test_modes_agree_with_eager(name, device):
    model = nn.Sequential(nn.Conv1d(3, 4, 2), nn.LayerNorm(3), nn.GELU(), nn.Linear(3, 2)).to(device)
    x = torch.randn(2, 3, 4, device=device)
    torch.testing.assert_close(MODES[name](model, x)(x), model(x))


@pytest.mark.parametrize("name", MODES)
def test_modes_catch_a_tensor_left_behind(name, device):
    class Shift(nn.Module):
        def __init__(self):
            super().__init__()
            self.shift = torch.ones(2)

        def forward(self, x):
            return x + self.shift

    x = torch.ones(2, device=device)
    with pytest.raises(RuntimeError, match=r"two (different )?devices|not on the expected device"):
        MODES[name](Shift().to(device), x)(x)


@pytest.mark.filterwarnings("ignore:The .grad attribute")
def test_compiled_code_trains_across_a_graph_break(device):
    def function(x):
        y = F.dropout(x).sin()
        torch._dynamo.graph_break()
        return y * 2

    x = torch.ones(8, device=device, requires_grad=True)
    y = torch.compile(function, backend="aot_eager")(x)
    y.sum().backward()
    assert torch.equal(x.grad == 0, y == 0)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@needs_torchscript
@pytest.mark.parametrize("how", ["trace", "script"])
def test_torchscript(how, device):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv1d(3, 4, 2)

        def forward(self, x):
            y = self.conv(x).relu() * 2 + 1
            y[0].copy_(y[1])
            return y.softmax(1)

    net, x = Net().to(device), torch.randn(2, 3, 4, device=device)
    scripted = torch.jit.trace(net, torch.zeros_like(x)) if how == "trace" else torch.jit.script(net)
    for _ in range(3):  # the executor optimises after it has profiled
        torch.testing.assert_close(scripted(x), net(x))


AUTOCAST = {
    "matmul": (lambda full, half: full @ full, torch.float16),
    "linear": (lambda full, half: F.linear(full, half), torch.float16),
    "attention": (lambda full, half: F.scaled_dot_product_attention(full, full, full), torch.float16),
    "double": (lambda full, half: full.double() @ full.double(), torch.float64),
    "cpu": (lambda full, half: full.cpu() @ full.cpu(), torch.float32),
    "unlisted": (lambda full, half: half.relu(), torch.float16),
    "exp": (lambda full, half: half.exp(), torch.float32),
    "pow": (lambda full, half: 2**half**2, torch.float32),
    "softmax": (lambda full, half: half.softmax(0), torch.float32),
    "chosen dtype": (lambda full, half: half.softmax(0, torch.float16), torch.float16),
    "sum": (lambda full, half: half.sum(), torch.float32),
    "integer sum": (lambda full, half: half.long().sum(), torch.int64),
    "norm": (lambda full, half: torch.ops.aten.norm.Scalar(half), torch.float32),
    "widest": (lambda full, half: torch.dot(full[0], half[0]), torch.float32),
    "narrow": (lambda full, half: torch.dot(half[0], half[0]), torch.float16),
}


@pytest.mark.parametrize("row", AUTOCAST)
def test_autocast_follows_cudas_policy(row, device):
    call, dtype = AUTOCAST[row]
    full = torch.ones(2, 2, device=device)
    with torch.autocast(device.type):
        assert call(full, full.half()).dtype == dtype


def test_autocast_refuses_binary_cross_entropy(device):
    x = torch.ones(2, device=device)
    with torch.autocast(device.type), pytest.raises(RuntimeError, match="unsafe to autocast"):
        F.binary_cross_entropy(x, x)


def test_autocast_is_the_gpus(device):
    with torch.autocast(device.type):
        assert torch.is_autocast_enabled()
    assert not torch.is_autocast_enabled()


def test_the_cpus_autocast_leaves_the_device_alone(device):
    x = torch.ones(1, 1, 2, device=device)
    with torch.autocast("cpu"):
        assert F.conv1d(x, x).dtype == (x @ x.mT).dtype == torch.float32


@pytest.mark.parametrize("name", ["compile", "export"])
def test_autocast_inside_a_traced_module(name, device):
    class Mixed(nn.Linear):
        def forward(self, x):
            with torch.autocast(device.type):
                return super().forward(x)

    x = torch.ones(1, 2, device=device)
    assert MODES[name](Mixed(2, 2).to(device), x)(x).dtype == torch.float16
    assert not torch.is_autocast_enabled()


def test_mixed_precision_training(device):
    model = nn.Linear(2, 1, bias=False).to(device)
    optimizer, scaler = torch.optim.SGD(model.parameters(), lr=1), torch.amp.GradScaler(device.type, 4.0)
    expected = model.weight.detach() - 1
    with torch.autocast(device.type):
        loss = model(torch.ones(1, 2, device=device)).sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    torch.testing.assert_close(model.weight.detach(), expected)
