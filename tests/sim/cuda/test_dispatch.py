"""The native kernel, the Python one behind it, and errors on the way through them."""

import pytest
import torch

from accel_harness import requires
from accel_harness.hardware.simcuda import SimCuda
from accel_harness.sim import cuda_startup
from accel_harness.sim.cuda.calls import Call
from accel_harness.sim.exceptions import UnknownNameError
from accel_harness.sim.shared.op_selection import overloads_of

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
    before = cuda.shim.python_fallbacks()
    native = call(x)
    assert cuda.shim.python_fallbacks() == before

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
    before = cuda.shim.python_fallbacks()
    torch.special.bessel_y1(ones(1))
    torch.special.bessel_y1(ones(1, dtype=torch.float64))
    assert (seen, cuda.shim.python_fallbacks() - before) == ([torch.float64], 1)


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


def test_the_result_of_a_copy_that_does_not_block_can_grow():
    host = ones(10).to("cpu", non_blocking=True)
    torch.cuda.synchronize(1)
    assert host.resize_(1000).is_pinned()
    assert host[:10].tolist() == [1] * 10


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda cuda: cuda.intercept(["aten::addmn"], print), "has no op aten::addmn"),
        (lambda cuda: cuda.intercept_composite(["aten::lstn.input"], print), "has no op aten::lstn"),
        (lambda cuda: cuda.intercept(["aten::copy_"], print, flag="nonblocking"), "no argument named"),
        (lambda cuda: cuda.intercept(["aten::linear"], print), "a composite op"),
        (lambda cuda: overloads_of("mm", "addmn"), "has no op aten::addmn"),
        (lambda cuda: overloads_of("reshape"), "a composite op"),
        (lambda cuda: Call(cuda.kernel.operator("aten::mm"), (), {}).argument("mat3"), "no argument named"),
    ],
)
def test_a_rule_with_a_wrong_name_is_refused(mistake, words, cuda):
    with pytest.raises(UnknownNameError, match=words):
        mistake(cuda)
