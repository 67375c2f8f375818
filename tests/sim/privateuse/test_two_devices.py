"""Device indices and the current device."""

import copy
import io
import threading

import pytest
import torch
from torch import nn

from accel_harness import requires

pytestmark = requires(backend=["sim", "cuda"], devices=2)


@pytest.fixture
def backend(devices):
    return torch.get_device_module(devices[0])


@pytest.mark.parametrize(
    "call",
    [torch.add, torch.dot, lambda a, b: a + b[0], lambda a, b: torch.cat([a, b]), lambda a, b: a[b.long()]],
    ids=["add", "dot", "scalar", "cat", "index"],
)
def test_two_indices_do_not_mix(call, devices):
    with pytest.raises(RuntimeError, match="same device"):
        call(torch.ones(2, device=devices[0]), torch.ones(2, device=devices[1]))


@pytest.mark.parametrize(
    "call",
    [
        lambda x, value: x.fill_(value),
        lambda x, value: x.masked_fill_(x == 0, value),
        lambda x, value: x.index_put_((torch.arange(2),), value),
        lambda x, value: x.copy_(value),
    ],
    ids=["fill_", "masked_fill_", "index_put_", "copy_"],
)
def test_a_value_may_come_from_the_other_device(call, devices):
    result = call(torch.zeros(2, device=devices[0]), torch.tensor(3.0, device=devices[1]))
    assert (result.device, result.tolist()) == (devices[0], [3.0, 3.0])


def test_backward_crosses_devices(devices):
    x = torch.tensor([1.0, 2.0], device=devices[0], requires_grad=True)
    y = x.to(devices[1])
    (y * y + y).sum().backward()
    assert x.grad.device == devices[0]
    assert x.grad.tolist() == [3.0, 5.0]


MAKERS = {
    "factory": lambda kind: torch.zeros(2, device=kind),
    "random": lambda kind: torch.randn(2, device=kind),
    "tensor": lambda kind: torch.tensor([1.0], device=kind),
    "as_tensor": lambda kind: torch.as_tensor([1.0], device=torch.device(kind)),
    "to": lambda kind: torch.ones(2).to(kind),
    "method": lambda kind: getattr(torch.ones(2), kind)(),
    "new_tensor": lambda kind: torch.ones(2).new_tensor([1.0], device=kind),
    "module": lambda kind: nn.Linear(1, 1).to(kind).weight,
}


@pytest.mark.parametrize("maker", MAKERS)
def test_a_bare_device_is_the_current_one(maker, devices, backend):
    with backend.device(1):
        assert backend.current_device() == 1
        assert MAKERS[maker](devices[0].type).device == devices[1]
    assert MAKERS[maker](devices[0].type).device == devices[0]


def test_the_current_device_and_the_default_device_interleave(devices, backend):
    with torch.device(devices[0].type):
        backend.set_device(1)
        assert torch.tensor([1.0]).device == devices[1]
    assert torch.ones(1).device.type == "cpu"
    assert torch.ones(1).to(devices[0].type).device == devices[1]
    backend.set_device(0)


def test_the_current_device_and_set_default_device(devices, backend):
    torch.set_default_device(devices[0].type)
    try:
        with backend.device(1):
            assert torch.tensor([1.0]).device == devices[1]
    finally:
        torch.set_default_device(None)


def test_compiled_code_sees_the_current_device(devices, backend):
    # torch may have cached what this factory gave in another test, with another device current.
    torch._subclasses.FakeTensorMode.cache_clear()
    kind = devices[0].type
    move = torch.compile(
        lambda x: x.to(kind) + torch.ones(2, device=kind), backend="aot_eager", fullgraph=True
    )
    with backend.device(1):
        assert move(torch.ones(2)).device == devices[1]


def test_each_thread_has_its_own_current_device(devices, backend):
    seen = []
    thread = threading.Thread(target=lambda: seen.append(backend.current_device()))
    with backend.device(devices[1]):
        thread.start()
        thread.join()
    assert seen == [0]


def test_torch_accelerator_sets_the_device(devices, backend):
    with torch.accelerator.device_index(1):
        assert backend.current_device() == torch.accelerator.current_device_index() == 1
        torch.accelerator.synchronize()
    assert backend.current_device() == 0


def test_copies_keep_the_index(devices):
    x = torch.arange(3.0, device=devices[1])
    file = io.BytesIO()
    torch.save(x, file)
    file.seek(0)
    for same in (copy.deepcopy(x), torch.load(file), x.clone()):
        assert same.device == devices[1]
        assert same.tolist() == [0.0, 1.0, 2.0]


FOLLOWERS = {
    "new_tensor": lambda x: x.new_tensor([1.0]),
    "compiled new_tensor": lambda x: torch.compile(lambda x: x.new_tensor([1.0]), backend="aot_eager")(x),
    "new": lambda x: x.new(),
    "new of a size": lambda x: x.new(2, 3),
    "new from data": lambda x: x.new([1.0]),
    "new over a storage": lambda x: x.new(x.untyped_storage()),
    "list index": lambda x: x[[0, 1]],
    "bool index": lambda x: x[True],
    "type": lambda x: x.type(torch.int32),
    "type_as": lambda x: torch.ones(1).type_as(x),
    "as_tensor": lambda x: torch.as_tensor(x, dtype=torch.int32),
    "where": lambda x: torch.where(x > 0, 1.0, 0.0),
}


@pytest.mark.parametrize("follower", FOLLOWERS)
@pytest.mark.parametrize("current", [0, 1])
def test_new_tensors_follow_their_source(follower, current, devices, backend):
    x = torch.ones(2, device=devices[1 - current])
    with backend.device(current):
        assert FOLLOWERS[follower](x).device == x.device


def test_memory_is_counted_for_each_device(devices, backend):
    before = [backend.memory_allocated(device) for device in devices]
    x = torch.ones(1024, device=devices[1])
    assert [backend.memory_allocated(device) for device in devices] == [before[0], before[1] + x.nbytes]
