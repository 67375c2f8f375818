"""`non_blocking` copies to and from the host. Each program is a race unless it `waits`."""

import copy

import pytest
import torch

from accel_harness import requires
from support.cuda_rules import check_race, keep_busy, ones

pytestmark = requires(backend="cuda")


def slowly(value):
    """Four of a value, which a real GPU has yet to compute."""
    x = torch.zeros(4, device="cuda")
    keep_busy()
    return x.fill_(value)


READS = {
    "op": lambda host: (host + 0).tolist()[0],
    "item": lambda host: host[0].item(),
    "tolist": lambda host: host.tolist()[0],
    "format": lambda host: float(f"{host[0]}"),
    "iteration": lambda host: float(next(iter(host))),
    "list of tensors": lambda host: torch.cat([torch.ones(1), host])[1],
    "conversion": lambda host: host.double()[0],
    "deepcopy": lambda host: copy.deepcopy(host)[0],
    "detached view": lambda host: host.detach().view(2, 2).T.max(),
    "NumPy element": lambda host: host.numpy()[0],
    "NumPy reduction": lambda host: host.numpy().mean(),
    "NumPy conversion": lambda host: host.numpy().astype(int)[0],
}


@pytest.mark.parametrize("name", READS)
def test_the_result_is_read_too_early(name):
    if "NumPy" in name:
        pytest.importorskip("numpy")

    def program(value, waits):
        host = slowly(value).to("cpu", non_blocking=True)  # first
        if waits:
            torch.cuda.synchronize()
        assert READS[name](host) == value

    check_race(program, second=READS[name])


def a_row_of_a_buffer_is_read(value, waits):
    buffer = torch.zeros(2, 4, pin_memory=True)
    buffer[1].copy_(slowly(value), non_blocking=True)  # first
    assert buffer[0].sum() == 0
    if waits:
        torch.cuda.current_stream().synchronize()
    assert buffer.sum() == 4 * value  # second


def the_wrong_stream_is_waited_for(value, waits):
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        host = slowly(value).to("cpu", non_blocking=True)  # first
    (side if waits else torch.cuda.current_stream()).synchronize()
    assert host[0] == value  # second


def only_a_stream_waits(value, waits):
    host = slowly(value).to("cpu", non_blocking=True)  # first
    done = torch.cuda.current_stream().record_event()
    done.wait()
    if waits:
        done.synchronize()
    assert host[0] == value  # second


def the_source_is_refilled(value, waits):
    staging = torch.full((4,), float(value), pin_memory=True)
    keep_busy()
    x = staging.to("cuda", non_blocking=True)  # first
    if waits:
        torch.cuda.current_stream().record_event().synchronize()
    staging[0] = 0  # second
    assert x[0] == value


def the_source_is_refilled_through_an_earlier_view(value, waits):
    staging = torch.full((4,), float(value), pin_memory=True)
    head, x = staging[:2], ones(4)
    keep_busy()
    x.copy_(staging, non_blocking=True)  # first
    if waits:
        x.sum().item()
    head.zero_()
    assert x[0].item() == value  # second


def the_source_is_refilled_through_numpy(value, waits):
    pytest.importorskip("numpy")
    staging = torch.zeros(4, pin_memory=True)
    array, batches = staging.numpy(), ones(2, 4)
    keep_busy()
    array[:] = value
    batches[0].copy_(staging, non_blocking=True)  # first
    if waits:
        torch.cuda.synchronize()
    array[:] = 0
    batches[1].copy_(staging, non_blocking=True)  # second
    assert batches.sum() == 4 * value


@pytest.mark.parametrize(
    "program",
    [
        a_row_of_a_buffer_is_read,
        the_wrong_stream_is_waited_for,
        only_a_stream_waits,
        the_source_is_refilled,
        the_source_is_refilled_through_an_earlier_view,
        the_source_is_refilled_through_numpy,
    ],
)
def test_a_race_names_both_lines_and_a_wait_mends_it(program):
    check_race(program)


def poll():
    done = torch.cuda.current_stream().record_event()
    while not done.query():
        pass


WAITS = {
    "item": lambda: ones(1).item(),
    "blocking copy": lambda: ones(1).cpu(),
    "blocking upload": lambda: torch.ones(1).cuda(),
    "nonzero": lambda: ones(1).nonzero(),
    "accelerator": torch.accelerator.synchronize,
    "polling": poll,
}


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_any_wait_for_the_stream_will_do(wait):
    host = slowly(3).to("cpu", non_blocking=True)
    wait()
    assert type(host) is torch.Tensor
    assert host.tolist() == [3] * 4


def test_the_same_stream_may_use_the_result_at_once():
    host = slowly(3).to("cpu", non_blocking=True)
    assert (host.shape, host.is_pinned()) == ((4,), True)
    assert host.view(2, 2).to("cuda", non_blocking=True).sum() == 12


@pytest.mark.parametrize("non_blocking", [True, False])
def test_the_same_stream_may_overwrite_the_source(non_blocking):
    staging = torch.ones(4, pin_memory=True)
    earlier_view = staging[:]
    x = staging.to("cuda", non_blocking=True)
    earlier_view.copy_(x + 1, non_blocking=non_blocking)
    torch.cuda.synchronize()
    assert staging.tolist() == [2] * 4


def test_a_source_may_be_read_and_a_pageable_one_written():
    pinned, pageable = torch.ones(4, pin_memory=True), torch.ones(4)
    x = pinned.to("cuda", non_blocking=True) + pageable.to("cuda", non_blocking=True)
    pageable += pinned
    assert x.tolist() == pageable.tolist()


@pytest.fixture
def source():
    """A pinned tensor that a copy may still be reading."""
    pinned = torch.ones(2, pin_memory=True)
    pinned.to("cuda", non_blocking=True)
    return pinned


def test_a_source_is_printed_copied_and_saved_as_a_plain_tensor(source, tmp_path):
    assert (repr(source), type(source).__name__) == ("tensor([1., 1.])", "Tensor")
    torch.save(source, tmp_path / "saved")
    for other in (torch.load(tmp_path / "saved"), copy.deepcopy(source), source + 0):
        assert (type(other), other.tolist()) == (torch.Tensor, [1, 1])
    assert isinstance(torch.nn.Parameter(source), torch.nn.Parameter)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # torch's own, as the compiler is loaded
def test_a_source_may_enter_a_compiled_graph(source):
    upload = torch.compile(lambda x: x.to("cuda", non_blocking=True) * 2, backend="aot_eager", fullgraph=True)
    assert upload(source).tolist() == [2, 2]


def test_a_copy_into_pageable_memory_has_ended_when_it_returns():
    assert torch.zeros(4).copy_(slowly(3), non_blocking=True).sum() == 12
