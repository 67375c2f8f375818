"""Triton kernels. Those that do not require simcuda hold on real GPUs too."""

import pytest
import torch

from accel_harness import requires
from accel_harness.incidents import Kind
from support.incidents import meets_limit, noted

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")
libdevice = pytest.importorskip("triton.language.extra.libdevice")

pytestmark = requires(backend="cuda")


@triton.jit
def double(source, target, count, block: tl.constexpr):
    lanes = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(target + lanes, 2 * tl.load(source + lanes, mask=lanes < count), mask=lanes < count)


@triton.jit
def center_and_squash(source, target, block: tl.constexpr):
    lanes = tl.arange(0, block)
    values = tl.load(source + lanes)
    centered = values * values - tl.sum(values) / block
    tl.store(target + lanes, libdevice.tanh(centered.to(tl.float32)))


@triton.jit
def square_in_assembly(pointer):
    value = tl.load(pointer)
    tl.store(pointer, tl.inline_asm_elementwise("mul.f32 $0, $1, $1;", "=r,r", [value], tl.float32, True, 1))


@triton.jit
def add_one(value):
    return value + tl.full((), 1, tl.int32)


@triton.jit
def count_up(pointer, steps: tl.constexpr):
    value = tl.load(pointer)
    for _ in range(steps):
        value = add_one(value)
    tl.store(pointer, value)


def test_an_autotuned_kernel_runs():
    tuned = triton.autotune([triton.Config({"block": 32}), triton.Config({"block": 64})], key=["count"])(
        double
    )
    x = torch.arange(100.0, device="cuda")
    y = torch.empty_like(x)
    tuned[lambda meta: (triton.cdiv(100, meta["block"]),)](x, y, 100)
    assert torch.equal(y, 2 * x)
    assert triton.runtime.driver.active.get_current_target().backend == "cuda"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_arithmetic_reductions_and_libdevice(dtype):
    x = torch.linspace(-1, 2, 16, device="cuda", dtype=dtype)
    y = torch.empty_like(x)
    center_and_squash[(1,)](x, y, 16)
    torch.testing.assert_close(y, (x * x - x.mean()).tanh(), atol=0.02, rtol=0.02)


def test_an_integer_wraps_around_in_a_function_that_each_launch_calls():
    x = torch.tensor([2**31 - 3], dtype=torch.int32, device="cuda")
    count_up[(1,)](x, 2)
    count_up[(1,)](x, 2)
    assert x.item() == -(2**31) + 1


@requires(backend="simcuda")
def test_the_interpreter_prepares_the_language_once_however_many_calls_a_kernel_makes(monkeypatch):
    from triton.runtime import interpreter

    prepared = []
    prepare = interpreter._patch_lang_core

    def note(language, *rest):
        prepared.append(language)
        prepare(language, *rest)

    monkeypatch.setattr(interpreter, "_patch_lang_core", note)
    x = torch.zeros(1, dtype=torch.int32, device="cuda")
    count_up[(3,)](x, 10)
    assert (x.item(), prepared) == (30, [tl])


def test_a_cpu_tensor_is_refused():
    with pytest.raises(ValueError, match="cpu tensor"):
        double[(1,)](torch.ones(2), torch.ones(2, device="cuda"), 2, 32)


def test_a_launch_is_part_of_a_graph():
    x = torch.ones(2, device="cuda")
    double[(1,)](x, x, 2, 32)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        double[(1,)](x, x, 2, 32)
    graph.replay()
    graph.replay()
    assert x.tolist() == [8, 8]


@requires(backend="simcuda")
def test_a_stray_write_raises_and_does_not_corrupt_the_process():
    with noted(Kind.FINDING) as findings, pytest.raises(RuntimeError, match="illegal memory access"):
        double[(4,)](torch.ones(128, device="cuda"), torch.ones(2, device="cuda"), 128, 32)
    assert len(findings) == 1


@requires(backend="simcuda")
def test_what_the_interpreter_lacks_is_a_limit():
    with meets_limit("inline_asm"):
        square_in_assembly[(1,)](torch.ones(1, device="cuda"))
