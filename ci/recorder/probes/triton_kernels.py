"""The kernels of `triton_launches`. Each reads floats from `x` and writes floats to `out`."""

import triton
import triton.language as tl

PLAIN_GLOBAL = 3


@triton.jit
def double(x, out, size: tl.constexpr):
    i = tl.arange(0, size)
    tl.store(out + i, tl.load(x + i) * 2)


@triton.jit
def runtime_size(x, out, size):
    i = tl.arange(0, size)
    tl.store(out + i, tl.load(x + i))


@triton.jit
def dot(x, out, size: tl.constexpr):
    i = tl.arange(0, size)
    at = i[:, None] * size + i[None, :]
    block = tl.load(x + at)
    tl.store(out + at, tl.dot(block, tl.full((size, size), 1.0, tl.float32)))


@triton.jit
def pipelined_dot(x, out, size):
    rows, inner = tl.arange(0, 64), tl.arange(0, 128)
    total = tl.zeros((64, 64), tl.float32)
    for step in range(size):
        a = tl.load(x + step * 128 + rows[:, None] * 128 + inner[None, :])
        b = tl.load(x + step * 64 + inner[:, None] * 64 + rows[None, :])
        total += tl.dot(a, b)
    tl.store(out + rows[:, None] * 64 + rows[None, :], total)


@triton.jit
def branch_types(x, out, size):
    if size > 2:  # noqa: SIM108
        value = tl.load(x)
    else:
        value = tl.load(x).to(tl.int32)
    tl.store(out, value)


@triton.jit
def loop_changes_type(x, out, size):
    total = 0
    for i in range(size):
        total += tl.load(x + i)
    tl.store(out, total)


@triton.jit
def defined_in_loop(x, out, size):
    for i in range(size):
        last = tl.load(x + i)
    tl.store(out, last)


@triton.jit
def breaks(x, out, size):
    for i in range(size):
        tl.store(out + i, tl.load(x + i))
        break


@triton.jit
def reads_global(x, out, size):
    tl.store(out, tl.load(x) * PLAIN_GLOBAL)


def plain_function(value):
    return value + 1


@triton.jit
def calls_python(x, out, size):
    tl.store(out, plain_function(tl.load(x)))


@triton.jit
def converts_argument(x, out, size):
    tl.store(out, size.to(tl.float32))


@triton.jit
def exp_of_half(x, out, size):
    tl.store(out, tl.exp(tl.load(x).to(tl.float16) * 0))


@triton.jit
def divides(x, out, size):
    tl.store(out, -size // 2)
    tl.store(out + 1, -size % 2)


@triton.jit
def rounds_to_bfloat16(x, out, size):
    tl.store(out, (tl.load(x) + 0.007).to(tl.bfloat16).to(tl.float32))
