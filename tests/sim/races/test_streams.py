"""Streams that share a tensor. Each program is a race unless it `waits`."""

import threading

import pytest
import torch
from torch.cuda import Event, Stream, current_stream
from torch.nn.parallel._functions import Broadcast

from accel_harness import requires
from support.cuda_rules import check_race, keep_busy, ones

pytestmark = requires(backend="cuda")


def settled_zeros(*shape):
    x = torch.zeros(*shape, device="cuda")
    torch.cuda.synchronize()
    return x


def default_stream_reads_too_early(value, waits):
    x, side = settled_zeros(4), Stream()
    with torch.cuda.stream(side):
        keep_busy()
        x.fill_(value)  # first
    if waits:
        current_stream().wait_stream(side)
    assert x.tolist() == [value] * 4  # second


def side_stream_reads_too_early(value, waits):
    x, side = settled_zeros(4), Stream()
    keep_busy()
    x.fill_(value)  # first
    if waits:
        side.wait_stream(current_stream())
    with torch.cuda.stream(side):
        assert x.sum() == 4 * value  # second


def side_stream_reads_a_part_too_early(value, waits):
    x, side = settled_zeros(2, 4), Stream()
    keep_busy()
    x[1].fill_(value)  # first
    if waits:
        torch.cuda.synchronize()
    with torch.cuda.stream(side):
        assert x[:, 0].sum() == value  # second


def default_stream_overwrites_too_early(value, waits):
    x, copy, side = settled_zeros(4), settled_zeros(4), Stream()
    with torch.cuda.stream(side):
        keep_busy()
        copy.copy_(x)  # first
    if waits:
        side.synchronize()
    x.fill_(value)  # second
    torch.cuda.synchronize()
    assert not copy.any()


def event_is_recorded_too_early(value, waits):
    x, producer, consumer, done = settled_zeros(4), Stream(), Stream(), Event()
    with torch.cuda.stream(producer):
        done.record()
        keep_busy()
        x.fill_(value)  # first
        if waits:
            done.record()
    consumer.wait_event(done)
    with torch.cuda.stream(consumer):
        assert x.sum() == 4 * value  # second


def wait_is_the_wrong_way_round(value, waits):
    batch, side = torch.full((4,), float(value)).pin_memory(), Stream()
    with torch.cuda.stream(side):
        keep_busy()
        prefetched = batch.to("cuda", non_blocking=True)  # first
    if waits:
        current_stream().wait_stream(side)
    else:
        side.wait_stream(current_stream())
    assert prefetched.sum() == 4 * value  # second


def host_waits_for_another_stream(value, waits):
    x, other, side = settled_zeros(4), settled_zeros(1), torch.Stream("cuda")
    with side:
        keep_busy()
        x.fill_(value)  # first
        if waits:
            other.item()
    other.item()
    assert x[0] == value  # second


def another_thread_does_not_wait(value, waits):
    x, side = settled_zeros(4), Stream()

    def produce():
        with torch.cuda.stream(side):
            keep_busy()
            x.fill_(value)  # first
        if waits:
            side.synchronize()

    thread = threading.Thread(target=produce)
    thread.start()
    thread.join()
    assert x.sum() == 4 * value  # second


@pytest.mark.parametrize(
    "program",
    [
        default_stream_reads_too_early,
        side_stream_reads_too_early,
        side_stream_reads_a_part_too_early,
        default_stream_overwrites_too_early,
        event_is_recorded_too_early,
        wait_is_the_wrong_way_round,
        host_waits_for_another_stream,
        another_thread_does_not_wait,
    ],
)
def test_a_race_names_both_lines_and_a_wait_mends_it(program):
    check_race(program)


@pytest.mark.parametrize("dim", [0, 1], ids=["rows", "columns"])
def test_streams_may_write_to_different_parts(dim):
    x = settled_zeros(3, 3)
    for part, stream in zip(x.unbind(dim), [current_stream(), Stream(), Stream()], strict=True):
        with torch.cuda.stream(stream):
            part.add_(1)
    torch.cuda.synchronize()
    assert x.all()


def test_streams_may_all_read():
    x = settled_zeros(4)
    sums = []
    for stream in (current_stream(), Stream(), Stream()):
        with torch.cuda.stream(stream):
            sums.append(x.sum())
    torch.cuda.synchronize()
    assert sums == [0, 0, 0]


def test_waits_pass_along_a_chain():
    x = ones(4)
    earlier = current_stream()
    for later in (Stream(), Stream(), current_stream()):
        later.wait_stream(earlier)
        earlier = later
    with torch.cuda.stream(earlier):
        assert x.sum() == 4


def test_a_new_tensor_and_a_shape_need_no_wait():
    shaped = ones(4)
    fresh = torch.empty(4, device="cuda")
    with torch.cuda.stream(Stream()):
        assert fresh.copy_(torch.ones_like(shaped)).sum() == 4


def test_backward_orders_the_streams_of_its_forward():
    layer, x, side = torch.nn.Linear(2, 2).cuda(), ones(1, 2), Stream()
    for _ in range(2):
        side.wait_stream(current_stream())
        with torch.cuda.stream(side):
            hidden = layer(x)
        current_stream().wait_stream(side)
        hidden.sum().backward()
    assert layer.bias.grad.tolist() == [2, 2]


def test_a_prefetching_loop_is_no_race():
    side, total = Stream(), settled_zeros(1)
    for value in range(5):
        with torch.cuda.stream(side):
            batch = torch.full((1,), float(value)).pin_memory().to("cuda", non_blocking=True)
        current_stream().wait_stream(side)
        batch.record_stream(current_stream())
        total += batch
    assert total == 10


@requires(backend="simcuda")
def test_a_wait_for_an_event_from_long_ago_is_still_a_wait():
    x = ones(2)
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        x.add_(1)
        first = side.record_event()
    for _ in range(5000):
        side.record_event()
    first.wait()
    assert x.tolist() == [2, 2]


@requires(devices=2)
def test_a_copy_between_devices_runs_on_the_stream_of_its_source():
    x = settled_zeros(4)
    source, reader = Stream(0), Stream(1)
    with torch.cuda.stream(source):
        copy = x.to("cuda:1")
    reader.wait_stream(source)
    with torch.cuda.stream(reader):
        assert copy.sum() == 0


@requires(devices=2)
def test_backward_of_a_broadcast_is_no_race_with_a_side_stream_on_each_device():
    x = settled_zeros(4).requires_grad_()
    y = settled_zeros(4).requires_grad_()
    with torch.cuda.stream(Stream(1)), torch.cuda.stream(Stream(0)):
        copies = Broadcast.apply((0, 1), x, y)
        gradients = torch.autograd.grad(copies, (x, y), [torch.ones_like(copy) for copy in copies])
        assert gradients[0].tolist() == [2] * 4
