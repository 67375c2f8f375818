"""What is sim's own: its messages, options and limits."""

import io
import re
import threading
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import pytest
import torch
from torch import nn

from accel_harness import requires, sim
from accel_harness.incidents import Kind
from support.incidents import meets_limit, noted

pytestmark = requires(backend="sim")


@pytest.fixture
def configure(device):
    yield sim.install
    sim.install()


def test_an_error_names_the_op_the_argument_and_a_fix(device):
    x = torch.ones(2, device=device)
    with pytest.raises(RuntimeError) as caught:
        torch.where(torch.tensor([True, False]), x, x)
    assert str(caught.value).startswith(
        "Expected all tensors to be on the same device, but found at least two devices, sim:0 and cpu! "
        "In aten::where.self, argument 'condition' (bool tensor of shape [2]) is on cpu"
    )
    assert "Likely fix: create it with device=x.device" in str(caught.value)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda x: x * nn.Parameter(torch.ones(2)), r"module\.to\(device\)"),
        (lambda x: x * x.to("sim:1"), "take the device from an input"),
        (lambda x: x.clamp(torch.tensor(0.0)), "no 0-dim CPU tensor"),
        (lambda x: torch.cat([x, x, x.cpu()]), r"'tensors\[2\]'"),
    ],
    ids=["parameter", "index", "scalar", "list"],
)
def test_the_advice_fits_the_mistake(call, advice, device):
    with pytest.raises(RuntimeError, match=advice):
        call(torch.ones(2, device=device))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x + x.cpu(),
        lambda x: torch.stack([x, x.cpu()]),
        lambda x: x + x.new_ones(3),
        lambda x: x.view(3),
        lambda x: x.to("sim:7"),
        lambda x: x.to_sparse(),
        lambda x: x.normal_(generator=torch.Generator()),
        lambda x: torch.dot(x, x.cpu()),
    ],
    ids=["mixed", "composite", "shape", "view", "ordinal", "unsupported", "generator", "autocast"],
)
def test_the_traceback_ends_at_the_users_line(call, device):
    with torch.autocast("sim"), pytest.raises((RuntimeError, sim.Unsupported)) as caught:
        call(torch.ones(2, device=device))
    assert caught.traceback.filter(caught)[-1].path == Path(__file__)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("call", "limit"),
    [
        (lambda x: x.to_sparse(), "sparse"),
        (lambda x: x.to_sparse_csr(), "sparse"),
        (lambda x: x.cpu().to_sparse().to(x.device), "sparse"),
        (lambda x: x.cpu().to_sparse_csr().to(x.device) @ x, "sparse"),
        (lambda x: torch.sparse_csr_tensor([0, 1], [0], [1.0], device=x.device).crow_indices(), "sparse"),
        (lambda x: torch.sparse_coo_tensor(x.long(), x[0], (2, 2)), "sparse"),
        (lambda x: torch.zeros(2, layout=torch.sparse_coo, device=x.device), "sparse"),
        (lambda x: nn.Embedding(2, 2, sparse=True).to(x.device)(x.long()).sum().backward(), "sparse"),
        (lambda x: torch.nested.nested_tensor([x, x]), "nested"),
        (lambda x: torch.nested.as_nested_tensor(x), "nested"),
        (lambda x: torch.nested.nested_tensor([x.cpu()]).to(x.device), "nested"),
        (lambda x: torch.quantize_per_tensor(x, 1.0, 0, torch.qint8), "quantized"),
        (lambda x: torch.quantize_per_tensor(x.cpu(), 1.0, 0, torch.qint8).to(x.device), "quantized"),
        (lambda x: torch.batch_norm_stats(x, 1e-5), "no CPU kernel"),
    ],
)
def test_limits_are_named(call, limit, device):
    with meets_limit(limit) as caught:
        call(torch.ones(2, 2, device=device))
    assert limit in sim.explain_limit(caught.value)


def compile_with_a_sparse_backend(x):
    return torch.compile(lambda x: x + 1, backend=lambda graph, inputs: x.to_sparse())(x)


def all_reduce(x):
    group = torch.distributed.ProcessGroup(torch.distributed.HashStore(), 0, 1)
    group.allreduce([x])


def attend(x):
    from torch.nn.attention.flex_attention import flex_attention  # slow to import

    flex_attention(*[x[None, None]] * 3)


def time_events(x):
    start, end = torch.Event(enable_timing=True), torch.Event(enable_timing=True)
    start.record()
    end.record()
    start.elapsed_time(end)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("call", "limit"),
    [
        (lambda x: x.to_sparse(), "sparse"),
        (compile_with_a_sparse_backend, "sparse"),
        (all_reduce, "collectives"),
        (ForkingPickler.dumps, "between processes"),
        (lambda x: torch.accelerator.current_stream().record_event().synchronize(), "wait for an event"),
        (time_events, "time events"),
        (lambda x: torch.accelerator.get_device_capability(), "capabilities"),
        (lambda x: torch.accelerator.get_memory_info(), "total memory"),
        (torch.from_dlpack, "DLPack"),
        (attend, "FlexAttention"),
        (lambda x: nn.DataParallel(nn.Identity())(x), "DataParallel"),
    ],
)
def test_a_limit_outside_any_op_is_noted_too(call, limit, device):
    with meets_limit(limit):
        call(torch.ones(2, 2, device=device))


def test_pinning_in_a_factory_is_a_limit(device):
    with pytest.raises(NotImplementedError) as caught:
        torch.empty(1, pin_memory=True)
    assert "pin_memory=True" in sim.explain_limit(caught.value)


def test_a_fault_is_not_taken_for_a_limit(device):
    with noted(Kind.LIMIT) as limits, pytest.raises(RuntimeError) as caught:
        torch.ones(2, device=device) + torch.ones(2)
    assert (limits, sim.explain_limit(caught.value)) == ([], None)
    assert sim.explain_limit(RuntimeError("No backend type associated with device type sim")) is None


@pytest.mark.filterwarnings("ignore:.*torch.jit.script_method.*is deprecated")
def test_the_default_compiler_works(device):
    double = torch.compile(lambda x: x * torch.full((2,), 2.0, device=device), fullgraph=True)
    assert double(torch.tensor(3.0)).tolist() == [6.0, 6.0]


def test_a_custom_op_runs_its_cpu_kernel(device):
    with torch.library._scoped_library("simtest", "FRAGMENT") as library:
        library.define("scale(Tensor x, Tensor by) -> Tensor")
        library.impl("scale", lambda x, by: torch.from_numpy(x.numpy() * by.numpy()), "CPU")
        x = torch.full((2,), 3.0, device=device)
        result = torch.ops.simtest.scale(x, x)
        assert (result.device, result.tolist()) == (device, [9.0, 9.0])
        with pytest.raises(RuntimeError, match="In simtest::scale, argument 'by'"):
            torch.ops.simtest.scale(x, x.cpu())
        library.define("move(Tensor x, Device to) -> Tensor")
        library.impl("move", lambda x, to: x.to(to), "CPU")
        moved = torch.ops.simtest.move(x, torch.device("sim:1")) + 1
        assert (moved.device.index, moved.tolist()) == (1, [4.0, 4.0])


def test_a_custom_op_can_be_defined_anew(device):
    x = torch.ones(1, device=device)
    for count in (1, 2, 3):
        with torch.library._scoped_library("simtest", "FRAGMENT") as library:
            library.define(f"total({', '.join(f'Tensor x{i}' for i in range(count))}) -> Tensor")
            library.impl("total", lambda *tensors: sum(tensors), "CPU")
            assert torch.ops.simtest.total(*[x] * count).item() == count


def test_a_seed_gives_the_cpus_numbers(device):
    torch.manual_seed(5)
    assert torch.randn(20, device=device).tolist() == torch.randn(20).tolist()


def test_backward_runs_on_the_calling_thread(device):
    threads = []
    x = torch.ones(1, device="sim:1", requires_grad=True)
    x.register_hook(lambda grad: threads.append(threading.current_thread()))
    (x * 2).backward()
    assert threads == [threading.current_thread()]


def test_the_number_of_devices(configure):
    configure(devices=4)
    assert torch.sim.device_count() == torch.accelerator.device_count() == 4
    assert torch.ones(1, device="sim:3").device.index == 3
    configure(devices=1)
    with pytest.raises(RuntimeError, match="invalid device ordinal 1"):
        torch.ones(1, device="sim:1")
    with pytest.raises(ValueError, match="1 to 127"):
        configure(devices=0)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.double(),
        lambda x: x.to(torch.complex128),
        lambda x: x.sum(dtype=torch.float64),
        lambda x: x.new_empty(0, dtype=torch.float64),
        lambda x: torch.ones(1, dtype=torch.float64).to(x.device),
    ],
)
def test_without_float64(call, device, configure):
    configure(float64=False)
    x = torch.ones(2, device=device)
    assert (x * torch.tensor(2.0, dtype=torch.float64)).cpu().double().tolist() == [2.0, 2.0]
    with pytest.raises(TypeError, match="doesn't support float64"):
        call(x)


def test_printing_and_comparing_need_no_float64(device, configure):
    configure(float64=False)
    x = torch.tensor([0.5, 2.0], device=device)
    assert repr(x) == "tensor([0.5000, 2.0000], device='sim:0')"
    with pytest.raises(AssertionError, match="Greatest absolute difference: 1"):
        torch.testing.assert_close(x, x + 1)


def saved():
    file = io.BytesIO()
    torch.save(torch.ones(1), file)
    return io.BytesIO(file.getvalue())


def under_default_device():
    with torch.device("cuda:1"):
        return torch.ones(1)


@pytest.mark.parametrize(
    ("call", "index"),
    [
        (lambda: torch.ones(1).cuda(), 0),
        (lambda: torch.ones(1).cuda(1, non_blocking=True), 1),
        (lambda: torch.ones(1).cuda(device="cuda:1"), 1),
        (lambda: torch.ones(1).to("cuda:1", torch.half), 1),
        (lambda: torch.ones(1, device=torch.device("cuda")), 0),
        (lambda: torch.tensor([1], device="cuda:1"), 1),
        (lambda: nn.Linear(1, 1).cuda().weight, 0),
        (lambda: nn.Linear(1, 1).to("cuda:1").weight, 1),
        (lambda: torch.load(saved(), map_location="cuda:1"), 1),
        (lambda: torch.Generator("cuda"), 0),
        (lambda: torch.compile(lambda x: x.cuda() + 1, backend="aot_eager")(torch.ones(1)), 0),
        (under_default_device, 1),
    ],
)
def test_cuda_is_redirected(call, index, configure):
    configure(redirect_cuda=True)
    assert call().device == torch.device("sim", index)


def test_cuda_is_redirected_in_backward(configure):
    configure(redirect_cuda=True)
    x = torch.ones(1, device="cuda", requires_grad=True)
    x.register_hook(lambda grad: grad * torch.full((1,), 3.0).cuda())
    (x * 2).backward()
    assert x.grad.tolist() == [6.0]
    configure()
    assert not torch.overrides.has_torch_function((x,))


@pytest.mark.skipif(torch.__version__ < "2.13", reason="older lists differ in rms_norm and named tensors")
@pytest.mark.parametrize(
    ("macro", "name"),
    [
        ("LOWER_PRECISION_FP", "LOWER_PRECISION"),
        ("FP32", "FLOAT32"),
        ("FP32_SET_OPT_DTYPE", "FLOAT32_RESULT"),
        ("PROMOTE", "WIDEST"),
    ],
)
def test_the_autocast_lists_are_torchs(macro, name, device):
    from accel_harness.sim.privateuse import autocast

    header = (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text("utf-8")
    body = header.partition(f"#define AT_FORALL_{macro}(_)")[2].partition("\n\n")[0]
    assert set(getattr(autocast, name).split()) == {
        x.replace(", ", ".") for x in re.findall(r"_\((.+)\)", body)
    }


def test_the_device_module_has_streams_events_and_properties(device):
    module = torch.get_device_module(device)
    side = module.Stream("sim:1")
    start = side.record_event(module.Event(enable_timing=True))
    side.wait_stream(module.current_stream())
    with module.stream(side):
        x = torch.ones(2, device="sim")
    end = module.current_stream().record_event(module.Event(enable_timing=True))
    end.synchronize()
    assert (x.device, module.current_device()) == (side.device, 0)
    assert start.elapsed_time(end) > 0
    assert module.get_device_properties(device).total_memory > 0
