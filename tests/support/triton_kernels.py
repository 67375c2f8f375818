"""What the tests of Triton kernels share. Importing it skips a module where Triton is not installed."""

import pytest

from accel_harness import requires

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")

MARKS = [requires(backend="cuda"), pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION is unset")]


@triton.jit
def double(source, target, count, block: tl.constexpr):
    lanes = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(target + lanes, 2 * tl.load(source + lanes, mask=lanes < count), mask=lanes < count)
