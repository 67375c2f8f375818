"""What is simcuda's own: the native path, the limits, and the cover over compiled kernels."""

import ctypes
import subprocess
import sys
from contextlib import closing

import pytest
import torch
import torch.nn.functional as F  # noqa: N812

from accel_harness import requires
from accel_harness.hardware.simcuda import SimCuda
from accel_harness.incidents import Journal, Kind
from accel_harness.sim import cuda_startup
from support.incidents import meets_limit, noted

pytestmark = requires(backend="simcuda")


@pytest.fixture
def cuda():
    torch.cuda.synchronize()
    return cuda_startup.installed()


def ones(*shape, **options):
    return torch.ones(*shape, device="cuda:1", **options)


COMMON_CALLS = {
    "add": lambda x: x + x,
    "number": lambda x: (2 - x.half()) * 1.5,
    "cpu scalar": lambda x: x * torch.tensor(2.0),
    "in place": lambda x: x.clone().add_(x),
    "out": lambda x: torch.add(x, 1, out=x.new_empty(0)),
    "several results": lambda x: x.max(0),
    "lists": lambda x: torch._foreach_add([x, x], [x, x]),
    "long list": lambda x: torch.cat([x] * 40),
    "conjugate": lambda x: (x * 1j).conj().sum(),
    "cpu index": lambda x: x[torch.tensor([1])],
    "to the host": lambda x: x.cpu(),
    "to a peer": lambda x: x.to("cuda:0"),
    "copy": lambda x: x.clone().copy_(torch.ones(2)),
    "factory": lambda x: torch.arange(3, device="cuda"),
    "random": lambda x: x.clone().normal_(generator=torch.Generator("cuda").manual_seed(1)),
    "item": lambda x: x.sum().item(),
}


@pytest.mark.parametrize("call", COMMON_CALLS.values(), ids=COMMON_CALLS)
def test_a_common_call_stays_native_and_python_agrees(call, cuda):
    x = torch.tensor([[1.0, 2.0], [4.0, 3.0]], device="cuda:1")
    before = cuda.shim.declined_calls()
    native = call(x)
    assert cuda.shim.declined_calls() == before

    seen = []

    def watcher(op_call, proceed):
        seen.append(op_call.name)
        return proceed(op_call)

    cuda.watch(watcher)
    try:
        in_python = call(x)
    finally:
        cuda.unwatch(watcher)
    assert seen
    torch.testing.assert_close(in_python, native, rtol=0, atol=0)


def test_a_handler_gets_only_the_calls_that_it_asked_for(cuda):
    seen = []

    def note(call, proceed):
        seen.append(call.argument("self").dtype)
        return proceed(call)

    cuda.intercept(["aten::special_bessel_y1"], note, dtypes=[torch.float64])
    before = cuda.shim.declined_calls()
    torch.special.bessel_y1(ones(1))
    torch.special.bessel_y1(ones(1, dtype=torch.float64))
    assert (seen, cuda.shim.declined_calls() - before) == ([torch.float64], 1)


def test_a_misplaced_tensor_gets_the_advice_of_the_shared_rules():
    with pytest.raises(
        RuntimeError, match=r"cuda:1 and cpu! In aten::cat, argument 'tensors\[40\]'"
    ) as caught:
        torch.cat([ones(2)] * 40 + [torch.ones(2)])
    assert "Likely fix: create it with device=x.device" in str(caught.value)
    assert SimCuda().explain_limit(caught.value) is None


@pytest.mark.parametrize("make", [torch.empty, torch.zeros, torch.rand])
def test_too_much_memory_is_refused_before_the_host_pays_for_it(make):
    with pytest.raises(
        torch.OutOfMemoryError, match=r"Tried to allocate 4096.00 GiB. GPU 1 has .* 16.00 GiB"
    ):
        make(2**40, device="cuda:1")
    assert ones(2).sum() == 2


def test_a_tensor_whose_memory_was_freed_raises_and_does_not_crash():
    x = ones(1000)
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="illegal memory access"):
        x + 1
    assert torch.ones_like(x).sum() == 1000


def test_gloo_itself_takes_a_cuda_tensor_and_does_not_crash(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    gloo = torch.distributed.ProcessGroupGloo(torch.distributed.HashStore(), 0, 1)
    gathered = 0 * ones(2)
    gloo.allreduce([gathered]).wait()
    gloo.allgather([[gathered]], [3 * ones(2)]).wait()
    assert gathered.tolist() == [3, 3]


def test_an_error_in_cpp_arrives_as_an_exception():
    with pytest.raises(RuntimeError, match="Cannot resize a storage to -1 bytes"):
        ones(1).untyped_storage().resize_(-1)
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.cuda.memory_allocated(99)


def test_waiting_in_a_capture_raises_and_ends_the_capture():
    x = ones(1).to("cuda:0")
    with (
        pytest.raises(RuntimeError, match="when stream is capturing"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        x.item()
    assert (x.item(), torch.cuda.is_current_stream_capturing()) == (1, False)


def quantize(x):
    return torch.quantize_per_tensor(x, 0.1, 0, torch.quint8)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("call", "limit"),
    [
        (lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8), "quantized tensors"),
        (lambda x: torch.nested.as_nested_tensor([x, x]), "nested tensors"),
        (lambda x: torch.cudnn_grid_sampler(x[None, None], x[None, None]), "has no CPU kernel"),
        (lambda x: torch.cuda.MemPool(), "private memory pool"),
        (lambda x: torch.cuda.caching_allocator_alloc(8), "outside a tensor"),
        (lambda x: torch.cuda.current_blas_handle(), "cuBLAS"),
        (lambda x: torch.cuda.nccl.all_reduce([x]), "NCCL"),
        (lambda x: torch.cuda.cudart().cudaHostRegister(0, 8, 0), "cudaHostRegister"),
        (lambda x: torch.cuda.utilization(), "sensors"),
        (lambda x: torch.cuda.Event(interprocess=True).ipc_handle(), "share an event"),
        (
            lambda x: torch.cuda.jiterator._create_jit_fn("template <typename T> T f(T x) { return x; }")(x),
            "compile CUDA",
        ),
        (lambda x: torch.cuda.tunable.get_validators(), "cannot call"),
        (lambda x: torch.cuda.memory._cuda_releasePool(0, (0, 1)), "cannot call"),
        (lambda x: torch.jit.script(quantize)(x), "quantized tensors"),
    ],
)
def test_what_needs_a_real_gpu_is_a_limit(call, limit):
    with meets_limit(limit):
        call(ones(2, 2))


@pytest.mark.skipif(not hasattr(torch.accelerator, "Graph"), reason="this torch has no such class")
def test_an_accelerator_graph_is_a_limit():
    with meets_limit("torch.accelerator.Graph"):
        torch.accelerator.Graph()


def test_a_name_that_no_build_has_is_an_error_and_no_limit():
    with noted(Kind.LIMIT) as limits, pytest.raises(AttributeError) as caught:
        torch._C._cuda_getCurrentRawStreem(0)
    assert (limits, SimCuda().explain_limit(caught.value)) == ([], None)


def test_an_error_in_the_drivers_words_is_no_limit():
    assert SimCuda().explain_limit(RuntimeError("Found no NVIDIA driver on your system")) is None


def test_the_real_driver_is_out_of_reach_and_starting_it_is_a_limit():
    no_device = 100
    with noted(Kind.LIMIT) as limits:
        assert ctypes.CDLL("libcuda.so.1").cuInit(0) == no_device
    assert len(limits) == 1


def test_a_child_notes_its_first_allocation_and_the_limit_of_pynvml(tmp_path):
    (tmp_path / "pynvml.py").write_text("class NVMLError_LibraryNotFound(Exception): pass")
    program = """if True:
        import os, pynvml, torch
        if os.fork() == 0:
            torch.ones(1, device="cuda") + 1
            os._exit(0)
        os.wait()
        torch.cuda.init()
        torch.empty(0, device="cuda")
        pynvml.NVMLError_LibraryNotFound()
    """
    with closing(Journal()) as journal:
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
        kinds = [incident.kind for incident in journal.take()]
    assert kinds == [Kind.DEVICE_USE, Kind.LIMIT]


def test_the_result_of_a_copy_that_does_not_block_can_grow():
    host = ones(10).to("cpu", non_blocking=True)
    torch.cuda.synchronize(1)
    assert host.resize_(1000).is_pinned()
    assert host[:10].tolist() == [1] * 10


def test_no_compiled_cuda_kernel_is_left():
    from accel_harness.sim.cuda.ops.compiled_kernels import uncovered

    names = [name for name in torch._C._dispatch_get_all_op_names() if not name.startswith("c10d::")]
    assert list(uncovered(names)) == []


@pytest.mark.parametrize("name", ["nms", "roi_align", "deform_conv2d"])
def test_an_extensions_op_runs_its_cpu_kernel(name):
    operations = pytest.importorskip("torchvision").ops
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 5], [5, 5, 7, 7]])
    image = F.normalize(torch.arange(64.0).view(1, 1, 8, 8), dim=2)
    call = {
        "nms": lambda boxes, image: operations.nms(boxes, image[0, 0, 1, :3], 0.5),
        "roi_align": lambda boxes, image: operations.roi_align(image, [boxes], 2),
        "deform_conv2d": lambda boxes, image: operations.deform_conv2d(
            image, image.repeat(1, 2, 1, 1), image[..., :1, :1]
        ),
    }[name]
    torch.testing.assert_close(call(boxes.cuda(), image.cuda()), call(boxes, image).cuda())
