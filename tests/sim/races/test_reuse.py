"""A missing `record_stream`. Each program is a race unless it `waits`."""

import pytest
import torch
from torch.cuda import Stream, current_stream

from accel_harness import requires
from support.cuda_rules import check_race, keep_busy, ones

pytestmark = requires(backend="cuda")


def input_is_freed_too_early(value, waits):
    side, x = Stream(), torch.full((4,), value, device="cuda")
    side.wait_stream(current_stream())
    with torch.cuda.stream(side):
        keep_busy()
        total = x.sum()  # first
    if waits:
        x.record_stream(side)
    del x
    torch.zeros(4, dtype=torch.int64, device="cuda")  # second
    torch.cuda.synchronize()
    assert total == 4 * value


def prefetched_batch_is_freed_too_early(value, waits):
    side = Stream()
    with torch.cuda.stream(side):
        batch = torch.full((4,), value, device="cuda")
    current_stream().wait_stream(side)
    keep_busy()
    total = batch.sum()  # first
    del batch
    if waits:
        side.wait_stream(current_stream())
    with torch.cuda.stream(side):
        batch = torch.empty(4, dtype=torch.int64, device="cuda")
        batch.zero_()  # second
    torch.cuda.synchronize()
    assert total == 4 * value


@pytest.mark.parametrize("program", [input_is_freed_too_early, prefetched_batch_is_freed_too_early])
def test_a_write_to_memory_that_another_stream_still_uses_is_a_race(program):
    check_race(program)


def test_memory_that_is_taken_again_but_not_written_is_no_race():
    side, x = Stream(), ones(256)
    side.wait_stream(current_stream())
    with torch.cuda.stream(side):
        total = x[128:].sum()
    address = x.data_ptr()
    del x
    again = torch.empty(256, device="cuda")
    again[:128].zero_()
    torch.cuda.synchronize()
    assert (again.data_ptr(), total) == (address, 128)


def test_autograd_records_the_streams_of_gradients():
    x, side = ones(4, requires_grad=True), Stream()
    side.wait_stream(current_stream())
    with torch.cuda.stream(side):
        hidden = x + x
    current_stream().wait_stream(side)
    addresses = []
    loss = (hidden * 3).sum()
    hidden.register_hook(lambda gradient: addresses.append(gradient.data_ptr()))
    with torch.cuda.stream(side):
        keep_busy()
    (gradient,) = torch.autograd.grad(loss, x)
    pending = [
        block["address"]
        for segment in torch.cuda.memory_snapshot()
        for block in segment["blocks"]
        if block["state"] == "active_pending_free"
    ]
    assert (addresses[0] in pending, gradient.tolist()) == (True, [6] * 4)
