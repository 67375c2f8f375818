"""Tensors, storages and memory behave as on a GPU."""

import copy
import gc
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from accel_harness import requires

pytestmark = requires(backend=["sim", "cuda"])

VIEWS = {
    "slice": lambda x: x[1:, ::2],
    "transpose": lambda x: x.t(),
    "reshape": lambda x: x.reshape(-1),
    "unfold": lambda x: x.unfold(1, 2, 2),
    "diagonal": lambda x: x.diagonal(),
    "chunk": lambda x: x.chunk(2)[1],
    "complex": lambda x: torch.view_as_complex(x.view(-1, 2)),
    "conjugate": lambda x: torch.view_as_complex(x.view(-1, 2)).conj(),
    "negative": lambda x: torch.view_as_complex(x.view(-1, 2)).conj().imag,
    "dtype": lambda x: x.view(torch.int32),
}


@pytest.fixture
def backend(device):
    gc.collect(0)
    return torch.get_device_module(device)


@pytest.mark.parametrize("view", VIEWS)
def test_a_write_to_a_view_reaches_its_base(view, device):
    bases = [torch.arange(16.0, device=where).view(4, 4) for where in (device, "cpu")]
    views = [VIEWS[view](base).add_(3) for base in bases]
    assert views[0].stride() == views[1].stride()
    torch.testing.assert_close(views[0].cpu(), views[1])
    torch.testing.assert_close(bases[0].cpu(), bases[1])


def test_results_keep_their_memory_format(device):
    x = torch.ones(2, 3, 4, 4, device=device).contiguous(memory_format=torch.channels_last)
    assert (x + 1).stride() == x.stride() == (48, 1, 12, 3)


def test_in_place_ops_return_their_tensor_and_count_the_write(device):
    x = torch.ones(2, device=device)
    version = x._version
    assert x.mul_(2) is x
    assert x._version == version + 1
    torch._foreach_add_([x], 1)
    assert x._version > version + 1


@pytest.mark.skipif(not hasattr(torch.UntypedStorage, "_swap_data_ptr_"), reason="sim needs that to do it")
def test_views_follow_a_resized_tensor(device):
    x = torch.ones(2, device=device)
    view = x[:1]
    x.resize_(1000).fill_(7)
    assert view.tolist() == [7.0]
    assert view.data_ptr() == x.data_ptr()
    assert x.untyped_storage().nbytes() == 4000


def test_an_output_is_resized(device):
    values, indices = torch.empty(0, device=device), torch.empty(0, dtype=torch.long, device=device)
    torch.sort(torch.tensor([2.0, 1.0], device=device), out=(values, indices))
    assert (values.tolist(), indices.tolist()) == ([1.0, 2.0], [1, 0])


def test_set_shares_and_then_lets_go(device):
    x, y = torch.zeros(2, device=device), torch.empty(0, device=device)
    y.set_(x).add_(1)
    assert y.is_set_to(x)
    y.set_().resize_(2).zero_()
    assert x.tolist() == [1.0, 1.0]


def test_set_grows_a_small_storage(device):
    storage = torch.UntypedStorage(0, device=device)
    x = torch.empty(0, device=device).set_(storage, 0, (4,), (1,)).fill_(1)
    assert (x.sum().item(), storage.nbytes()) == (4, 16)


def test_storages(device):
    storage = torch.UntypedStorage([1, 2, 3, 4], device=device)
    assert storage.device == storage.new().device == storage.clone().device == device
    storage[1:3].fill_(9)
    assert storage.cpu().tolist() == [1, 9, 9, 4]
    assert storage.resize_(64).nbytes() == 64
    assert storage[3] == 4


@pytest.mark.parametrize("zipped", [True, False])
def test_save_and_load_keep_sharing(zipped, device):
    x, file = torch.arange(4.0, device=device), io.BytesIO()
    torch.save([x, x[2:]], file, _use_new_zipfile_serialization=zipped)
    whole, part = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    part.zero_()
    assert (whole.device, whole.tolist()) == (device, [0.0, 1.0, 0.0, 0.0])
    assert torch.load(io.BytesIO(file.getvalue()), map_location="cpu", weights_only=False)[0].is_cpu


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent(duplicate, device):
    x = torch.ones(2, device=device)
    assert duplicate(x).zero_().device == device
    assert x.tolist() == [1.0, 1.0]


@pytest.mark.parametrize("dtype", ["bool", "uint16", "bfloat16", "float8_e4m3fn", "float64", "complex64"])
def test_dtypes_make_the_round_trip(dtype, device):
    x = torch.tensor([0.0, 1.0]).to(getattr(torch, dtype))
    assert x.to(device).dtype == x.dtype
    assert x.to(device).cpu().tolist() == x.tolist()


def test_memory_is_freed_without_the_collector(device, backend):
    before = backend.memory_allocated(device)
    backend.reset_peak_memory_stats(device)
    x = torch.ones(1024, device=device) + 1
    view = x[:1]
    del x
    assert backend.memory_allocated(device) == torch.accelerator.memory_allocated(device) == before + 4096
    del view
    assert backend.memory_allocated(device) == before
    assert backend.max_memory_allocated(device) == before + 8192


def test_memory_follows_a_resize(device, backend):
    before = backend.memory_allocated(device)
    x = torch.ones(128, device=device).resize_(1024)
    assert backend.memory_allocated(device) == before + 4096
    x.untyped_storage().resize_(0)
    assert backend.memory_allocated(device) == before


def test_pinned_memory(device):
    pinned = torch.ones(2).pin_memory()
    assert pinned.is_pinned()
    assert not torch.ones(2).is_pinned()
    assert pinned.to(device, non_blocking=True).tolist() == [1.0, 1.0]


def test_streams_and_events(device):
    stream, x = torch.Stream(device), torch.ones(2, device=device)
    stream.wait_stream(torch.accelerator.current_stream())
    with stream:
        y = x + 1
    y.record_stream(stream)
    torch.accelerator.current_stream().wait_stream(stream)
    stream.synchronize()
    assert y.tolist() == [2.0, 2.0]


def test_threads_compute_side_by_side(device):
    def gradient(value):
        x = torch.full((4,), float(value), device=device, requires_grad=True)
        return torch.autograd.grad((x * x).sum(), x)[0][0].item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(gradient, range(200))) == [2.0 * value for value in range(200)]


def test_a_dispatch_mode_sees_only_the_users_ops(device):
    seen = []

    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(str(func))
            return func(*args, **(kwargs or {}))

    x = torch.ones(2, device=device)
    with Record():
        x[1:].sin()
    assert seen == ["aten.slice.Tensor", "aten.sin.default"]


def test_a_subclass_sees_only_the_users_calls(device):
    seen = []

    class Record(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func.__name__)
            return super().__torch_function__(func, types, args, kwargs)

    assert isinstance(torch.ones(2, device=device).as_subclass(Record).sin(), Record)
    assert seen == ["sin"]
