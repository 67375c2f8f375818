"""Compiling and launching Triton kernels. Tests that do not require simcuda hold on real GPUs too."""

import pytest
import torch

from accel_harness import requires
from accel_harness.incidents import Kind
from support.incidents import meets_limit, noted
from support.triton_kernels import MARKS, double, tl, triton

pytestmark = MARKS


def ones(count=32):
    return torch.ones(count, device="cuda")


@triton.jit
def loop_changes_a_type(pointer, count):
    total = 0
    for index in range(count):
        total += tl.load(pointer + index)
    tl.store(pointer, total)


@triton.jit
def converts_an_argument(pointer, count):
    tl.store(pointer, count.to(tl.float32))


@triton.jit
def sum_of_products(source, target, steps):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        total += tl.dot(tl.load(source + step * 4096 + at), tl.load(source + (step + 1) * 4096 + at))
    tl.store(target + at, total)


@triton.jit
def increment(pointer, block: tl.constexpr):
    lanes = tl.arange(0, block)
    tl.store(pointer + lanes, tl.load(pointer + lanes) + 1)


@triton.jit
def square_in_assembly(pointer):
    value = tl.load(pointer)
    tl.store(pointer, tl.inline_asm_elementwise("mul.f32 $0, $1, $1;", "=r,r", [value], tl.float32, True, 1))


def test_the_compiler_refuses_what_python_would_run():
    with pytest.raises(triton.CompilationError, match="Loop-carried variable total has initial type int32"):
        loop_changes_a_type[(1,)](ones(), 2)


@requires(backend="simcuda")  # for its capability, 8.0
def test_a_kernel_is_compiled_for_the_simulated_card():
    with pytest.raises(triton.CompilationError, match="fp8e4nv not supported in this architecture"):
        double[(1,)](ones().to(torch.float8_e4m3fn), ones(), 32, 32)


def test_an_argument_of_one_is_specialized_to_a_constant():
    x = ones()
    converts_an_argument[(1,)](x, 2)
    assert x[0] == 2
    with pytest.raises(triton.CompilationError, match="has no attribute 'to'"):
        converts_an_argument[(1,)](x, 1)


def test_a_kernel_can_be_compiled_first_and_launched_later():
    x, y = ones(), ones()
    kernel = double.warmup(x, y, 32, 32, grid=(1,))
    assert ".target sm_" in kernel.asm["ptx"]
    kernel[(1, 1, 1)](x, y, 32, 32)
    assert y.tolist() == [2] * 32
    assert 4 <= kernel.n_regs <= 32


def test_too_much_shared_memory_fails_a_launch_and_is_passed_over_by_autotuning():
    x, y = ones(3 * 4096), ones(4096)
    with pytest.raises(triton.OutOfResources, match="shared memory"):
        sum_of_products[(1,)](x, y, 2, num_stages=9)
    configurations = [triton.Config({}, num_stages=stages) for stages in (9, 1)]
    tuned = triton.autotune(configurations, key=[])(sum_of_products)
    tuned[(1,)](x, y, 2)
    assert tuned.best_config.num_stages == 1
    assert y.unique().tolist() == [128]


def test_autotuning_runs_a_kernel_more_than_once_unless_its_tensor_is_restored():
    configurations = [triton.Config({"block": 32}), triton.Config({"block": 32}, num_warps=2)]
    spoiled, restored = ones(), ones()
    triton.autotune(configurations, key=[])(increment)[(1,)](spoiled)
    triton.autotune(configurations, key=[], restore_value=["pointer"])(increment)[(1,)](restored)
    assert spoiled[0] > 2
    assert restored[0] == 2


def test_the_limits_of_a_grid():
    x, y = ones(), ones()
    double[(0,)](x, y, 32, 32)
    assert y[0] == 1
    with pytest.raises(RuntimeError, match=r"Triton Error \[CUDA\]: invalid argument"):
        double[(1, 65536)](x, y, 32, 32)


def test_a_cpu_tensor_is_refused():
    with pytest.raises(ValueError, match="cpu tensor"):
        double[(1,)](torch.ones(32), ones(), 32, 32)


def test_a_captured_launch_runs_at_each_replay():
    x = ones()
    double[(1,)](x, x, 32, 32)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        double[(1,)](x, x, 32, 32)
    assert x[0] == 2
    graph.replay()
    graph.replay()
    assert x.tolist() == [8] * 32


@requires(backend="simcuda")
def test_a_stray_write_raises_and_does_not_corrupt_the_process():
    with noted(Kind.FINDING) as findings, pytest.raises(RuntimeError, match="illegal memory access"):
        double[(4,)](ones(128), ones(2), 128, 32)
    assert len(findings) == 1


@requires(backend="simcuda")
def test_a_read_just_outside_passes_and_one_far_outside_raises():
    y = ones(128)
    double[(4,)](ones(2), y, 128, 32)
    assert y[:2].tolist() == [2, 2]
    far = torch.empty(0, device="cuda")
    with pytest.raises(RuntimeError, match="read outside all of its tensors"):
        double[(4,)](far, y, 128, 32)


@requires(backend="simcuda")
def test_what_the_interpreter_lacks_is_a_limit():
    with meets_limit("inline_asm"):
        square_in_assembly[(1,)](ones())
