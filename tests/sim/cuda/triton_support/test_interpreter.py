"""What Triton kernels compute. These hold on real GPUs too. Each kernel takes time to compile, so they are few."""

import sys

import pytest
import torch
from torch.testing import assert_close

from accel_harness import requires
from support.triton_kernels import MARKS, double, tl, triton

libdevice = pytest.importorskip("triton.language.extra.libdevice")
TensorDescriptor = pytest.importorskip("triton.tools.tensor_descriptor").TensorDescriptor

pytestmark = MARKS


def zeros(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype, device="cuda")


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).cuda()


@triton.jit
def swapped(pair, scale=2):
    return pair[1] * scale, pair[0]


@triton.jit
def scalars(target, seven, half, pair, name: tl.constexpr):
    tl.store(target, -seven // 2)
    tl.store(target + 1, -seven % 2)
    tl.store(target + 2, half.to(tl.float16) * 8)
    tl.store(target + 3, (seven + 2147483647) >> 31)
    tl.store(target + 4, (-seven).to(tl.uint32) >> 28)
    for index in range(seven, 0, -3):
        tl.store(target + 5, tl.load(target + 5) + index.to(tl.int64))
    first, second = swapped(pair)
    tl.store(target + 6, min(first, 100) + second if name == "sum" and not seven < 0 else 0)
    tl.store(target + 7, (half * 1e20).to(tl.int32))


def test_scalars_are_tritons_and_not_pythons():
    y = zeros(8, dtype=torch.int64)
    scalars[(1,)](y, 7, 0.5, (2, 3), "sum")
    assert y.tolist() == [-3, -1, 4, -1, 15, 7 + 4 + 1, 8, 2**31 - 1]


@triton.jit
def center_and_squash(source, target, block: tl.constexpr):
    lanes = tl.arange(0, block)
    values = tl.load(source + lanes)
    tl.store(target + lanes, values * values + values)
    tl.store(target + block + lanes, libdevice.tanh(values.to(tl.float32) - tl.sum(values) / block))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_arithmetic_reductions_and_libdevice_in_16_bits(dtype):
    x, y = noise(16).to(dtype), zeros(2, 16, dtype=dtype)
    center_and_squash[(1,)](x, y, 16, enable_fp_fusion=False)
    assert torch.equal(y[0], x * x + x)
    assert_close(y[1], (x - x.mean()).tanh(), atol=0.02, rtol=0.02)


@triton.jit
def different_paths(values, count):
    program = tl.program_id(0) + tl.program_id(1) * tl.num_programs(0)
    tl.store(values + program, tl.load(values + program) + 1)  # this must not be repeated
    if program >= count:
        return
    for step in range(program, program + program % 3):
        tl.store(values + program, tl.load(values + program) + step)


def test_programs_take_different_paths_after_they_have_written():
    x = zeros(12, dtype=torch.int32)
    different_paths[(4, 3)](x, 9)
    assert x.tolist() == [1, 2, 6, 1, 5, 12, 1, 8, 18, 1, 1, 1]


def test_more_programs_than_fit_in_one_batch():
    x = noise(200_000)
    y = x.clone()
    double[(triton.cdiv(200_000, 32),)](y, y, 200_000, 32)
    assert torch.equal(y, 2 * x)


@triton.jit
def take_turns(counters, tickets, halves):
    tl.store(tickets + tl.program_id(0), tl.atomic_add(counters, 1))
    tl.atomic_add(halves + tl.arange(0, 4) % 2, tl.full((4,), 0.5, tl.bfloat16))
    while tl.atomic_cas(counters + 1, 0, 1) == 1:
        pass
    tl.store(counters + 2, tl.load(counters + 2, volatile=True) + 1)
    tl.debug_barrier()
    tl.atomic_xchg(counters + 1, 0)


def test_atomics_and_a_lock():
    counters, tickets, halves = zeros(3, dtype=torch.int32), zeros(5), zeros(2, dtype=torch.bfloat16)
    take_turns[(5,)](counters, tickets, halves)
    assert counters.tolist() == [5, 0, 5]
    assert sorted(tickets.tolist()) == [0, 1, 2, 3, 4]
    assert halves.tolist() == [5, 5]


@triton.jit
def last_positive(earlier, later):
    result = earlier
    if later > 0:
        result = later
    return result


@triton.jit
def reductions(source, target):
    rows, columns = tl.arange(0, 4), tl.arange(0, 8)
    at = tl.program_id(0) * 32 + rows[:, None] * 8 + columns[None, :]
    values = tl.load(source + at)
    tl.store(target + at, tl.max(values, 0, keep_dims=True))
    tl.store(target + 64 + at, tl.argmin(values, 1)[:, None])
    tl.store(target + 128 + at, tl.cumsum(values, 0, reverse=True))
    tl.store(target + 192 + at, tl.associative_scan(values, 1, last_positive))


def test_reductions_and_scans():
    x, y = noise(2, 4, 8), zeros(4, 2, 4, 8)
    reductions[(2,)](x, y)
    assert torch.equal(y[0], x.amax(1, keepdim=True).expand_as(x))
    assert torch.equal(y[1], x.argmin(2, keepdim=True).expand_as(x))
    assert_close(y[2], x.flip(1).cumsum(1).flip(1))
    latest = ((x > 0) * torch.arange(8, device="cuda")).cummax(2).values
    assert torch.equal(y[3], x.gather(2, latest))


@triton.jit
def products(source, target):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    values = tl.load(source + at)
    identity = (at % 17 == 0).to(tl.float32)
    tl.store(target + at, tl.dot(values.T, identity))
    tl.store(target + 256 + at, tl.dot(values, identity, input_precision="ieee"))


def test_a_product_truncates_to_tf32_unless_it_is_told_not_to():
    x, y = noise(16, 16), zeros(2, 16, 16)
    products[(1,)](x, y)
    assert torch.equal(y[0].T, (x.view(torch.int32) & -(2**13)).view(torch.float32))
    assert torch.equal(y[1], x)


@triton.jit
def copy_tiles(source, target):
    row = tl.program_id(0) * 4
    target.store([row, 0], source.load([row, 0]) + 1)


@triton.jit
def copy_blocks(source, target):
    row = tl.program_id(0) * 4
    pointer = tl.make_block_ptr(source, (6, 8), (8, 1), (row, 0), (4, 8), (1, 0))
    tile = tl.load(pointer, boundary_check=(0,), padding_option="zero")
    pointer = tl.make_block_ptr(target, (7, 8), (8, 1), (0, 0), (4, 8), (1, 0))
    tl.store(tl.advance(pointer, (row, 0)), tile + 1, boundary_check=(0,))


def test_descriptors_keep_within_their_tensors():
    x, y = noise(6, 8), zeros(8, 8)
    source = triton.reinterpret(x.view(torch.int32), tl.float32)
    copy_tiles[(2,)](
        TensorDescriptor.from_tensor(source, [4, 8]), TensorDescriptor.from_tensor(y[:7], [4, 8])
    )
    assert torch.equal(y, torch.cat([x + 1, zeros(1, 8) + 1, zeros(1, 8)]))


@pytest.mark.filterwarnings("ignore:.*make_block_ptr")
def test_block_pointers_keep_within_their_tensors():
    if not triton.__version__.startswith(("3.6.", "3.7.", "3.8.")):
        pytest.skip("Triton 3.9 has no block pointers")
    x, y = noise(6, 8), zeros(8, 8)
    copy_blocks[(2,)](x, y)
    assert torch.equal(y, torch.cat([x + 1, zeros(1, 8) + 1, zeros(1, 8)]))


@requires(backend="simcuda")
def test_a_tracer_sees_the_lines_of_a_kernel():
    lines = []

    def trace(frame, event, argument):
        if frame.f_code.co_filename == double.fn.__code__.co_filename:
            if event == "line":
                lines.append(frame.f_lineno - double.fn.__code__.co_firstlineno)
            return trace
        return None

    x = zeros(32)
    double[(1,)](x, x, 32, 32)
    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        double[(1,)](x, x, 32, 32)
    finally:
        sys.settrace(previous)
    assert lines == [2, 3]
