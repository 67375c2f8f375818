"""What the tests of CUDA's rules share. They run on simcuda, and with `ci/gpu-check` on a real GPU."""

import contextlib
import inspect
import itertools
import re

import pytest
import torch

from accel_harness.incidents import Kind
from accel_harness.sim import cuda_startup
from support.incidents import noted

needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="torch 2.16 has no TorchScript"
)
_values = itertools.count(1)


def is_simulated():
    return cuda_startup.installed() is not None


def ones(*shape, **options):
    return torch.ones(*shape, device="cuda", **options)


def float32_error(call, *shapes):
    """How far float32 on cuda is from float64."""
    torch.manual_seed(0)
    operands = [torch.randn(shape) / 8 for shape in shapes]
    exact = call(*(operand.double() for operand in operands))
    return (call(*(operand.cuda() for operand in operands)).cpu() - exact).abs().max()


@contextlib.contextmanager
def refused(cuda_says):
    """Expect an error in CUDA's words. simcuda's must also suggest a fix."""
    with pytest.raises(Exception, match=cuda_says) as caught:
        yield caught
    if is_simulated():
        assert "\nLikely fix: " in str(caught.value)


def keep_busy():
    """Queue some 50 ms of work on the current stream, so that a real GPU falls behind."""
    torch.cuda._sleep(100_000_000)


def check_race(program, second=None):
    """Run `program(value, waits)` with its wait and without. It asserts on its own result.

    Without the wait, a real GPU gets a wrong result. simcuda raises, and names the two lines that end in
    `# first` and `# second`, or that of the lambda `second`. The value is new each time, so that stale memory
    cannot hold the right one.
    """
    program(next(_values), waits=True)  # first, since a GPU waits for everything when it loads a kernel
    torch.cuda.synchronize()
    with (
        noted(Kind.FINDING) as findings,
        pytest.raises(RuntimeError if is_simulated() else AssertionError) as caught,
    ):
        program(next(_values), waits=False)
    torch.cuda.synchronize()
    if is_simulated():
        assert "data race" in str(caught.value)
        assert findings == [str(caught.value)]
        named = re.findall(rf"{re.escape(program.__code__.co_filename)}:(\d+)", str(caught.value))
        second_line = second.__code__.co_firstlineno if second else _line_with(program, "# second")
        assert list(map(int, named)) == [_line_with(program, "# first"), second_line]


def _line_with(function, comment):
    lines, start = inspect.getsourcelines(function)
    (found,) = [number for number, line in enumerate(lines, start) if line.rstrip().endswith(comment)]
    return found
