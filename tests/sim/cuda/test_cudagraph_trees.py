"""`mode="reduce-overhead"` reuses its outputs' memory. See torch's test/inductor/test_cudagraph_trees.py."""

import contextlib

import pytest
import torch

from accel_harness import requires
from support.cuda_rules import ones

pytestmark = [requires(backend="cuda"), pytest.mark.filterwarnings("ignore::DeprecationWarning")]


@pytest.fixture(autouse=True)
def _new_trees():
    yield
    torch.compiler.reset()


def graphed(function, **options):
    return torch.compile(function, **(options or {"mode": "reduce-overhead"}))


def double(x):
    return x * 2


def full(value):
    return torch.full((2,), float(value), device="cuda")


def overwritten():
    return pytest.raises(RuntimeError, match="output of CUDAGraphs that has been overwritten")


@pytest.mark.parametrize(
    "options", [{}, {"options": {"triton.cudagraphs": True}}, {"backend": "cudagraphs"}], ids=str
)
def test_early_outputs_raise_and_later_ones_change(options):
    function = graphed(double, **options)
    warmed_up, recorded, replayed, last = (function(full(value)) for value in range(4))
    for output in (warmed_up, recorded):
        with overwritten() as caught:
            output.tolist()
        assert "x * 2" in str(caught.value)
    assert replayed.tolist() == last.tolist() == [6, 6]


def test_a_clone_is_safe_and_so_are_inputs_and_other_modes():
    function, x = graphed(lambda x: (x * 2, x[:1])), full(1)
    results = [(doubled.clone(), view) for doubled, view in map(function, [x, full(2), full(3), full(4)])]
    assert [(doubled[0].item(), view.item()) for doubled, view in results] == [(2, 1), (4, 2), (6, 3), (8, 4)]
    function = graphed(double, mode="max-autotune-no-cudagraphs")
    assert [output[0].item() for output in [function(x), function(full(2))]] == [2, 4]


def test_the_graphs_of_one_call_and_the_calls_of_one_marked_step_keep_their_outputs():
    @graphed
    def with_a_break(x):
        y = x * 2
        torch._dynamo.graph_break()
        return y, y + 1

    for value in range(4):
        assert [output[0].item() for output in with_a_break(full(value))] == [2 * value, 2 * value + 1]
    for value in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        first, second = with_a_break(full(value)), with_a_break(full(9))
        assert (first[0][0].item(), second[0][0].item()) == (2 * value, 18)


def test_a_pending_backward_keeps_outputs_until_it_has_run_or_a_step_is_marked():
    function, x = graphed(double), ones(2, requires_grad=True)
    for _ in range(4):
        x.grad = None
        first, second = function(x), function(x * 3)
        (first + second).sum().backward()
        assert (first.tolist(), second.tolist(), x.grad.tolist()) == ([2, 2], [6, 6], [8, 8])
    torch.compiler.reset()
    first = function(x)
    torch.compiler.cudagraph_mark_step_begin()
    function(x)
    with overwritten():
        first.tolist()


@pytest.mark.parametrize("has_own_gradient", [False, True])
def test_gradients_accumulate_only_in_memory_of_their_own(has_own_gradient):
    function, x = graphed(double), ones(2, requires_grad=True)
    if has_own_gradient:
        x.grad = torch.zeros_like(x)
    with contextlib.nullcontext() if has_own_gradient else overwritten():
        for _ in range(4):
            function(x).sum().backward()
        assert x.grad.tolist() == [8, 8]


@pytest.mark.parametrize("is_static", [False, True])
def test_a_graph_that_changes_an_input_is_skipped_unless_that_is_static(is_static):
    function, x = graphed(lambda x: x.add_(1) * 2), full(0)
    if is_static:
        torch._dynamo.mark_static_address(x)
    first, _ = function(x), function(x)
    with overwritten() if is_static else contextlib.nullcontext():
        assert first.tolist() == [2, 2]


@pytest.mark.parametrize("partitions", [False, True])
def test_the_cpus_work_skips_the_graph_or_is_left_out_of_it(partitions):
    options = {"triton.cudagraphs": True, "graph_partition": partitions}
    function = graphed(lambda x: (x * 2, x.cpu() + 1), options=options)
    (on_gpu, on_cpu), _ = function(full(1)), function(full(2))
    assert on_cpu.tolist() == [2, 2]
    with overwritten() if partitions else contextlib.nullcontext():
        assert on_gpu.tolist() == [2, 2]


def test_a_replay_may_be_given_its_own_output():
    function, x = graphed(double), full(1)
    for _ in range(3):
        y = function(x)
    for _ in range(2):
        y = function(y)
    assert y.tolist() == [8, 8]
