"""A capture computes nothing, and a replay works on the captured addresses. True of real GPUs too."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch.utils.checkpoint import checkpoint

from accel_harness import requires
from support.cuda_rules import ones, refused

pytestmark = requires(backend="cuda")


def captured(function, **options):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, **options):
        result = function()
    return graph, result


def test_a_graph_runs_when_it_is_replayed_and_not_before():
    x, total = ones(2), torch.zeros(2, device="cuda")

    def step():
        assert torch.cuda.is_current_stream_capturing()
        y = x + 4711
        total.add_(y)
        return y, torch.full_like(x, 4713)

    graph, (y, constant) = captured(step)
    assert total.tolist() == [0, 0]
    assert not {4712, 4713} & {*y.tolist(), *constant.tolist()}
    x += 5
    graph.replay()
    graph.replay()
    assert (y.tolist(), constant.tolist(), total.tolist()) == ([4717] * 2, [4713] * 2, [9434] * 2)


ON_VALUES = {
    "embedding": lambda index: F.embedding(index, torch.eye(3, device="cuda")),
    "loss": lambda index: F.cross_entropy(torch.eye(3, device="cuda"), index),
    "probability": lambda index: F.binary_cross_entropy(index / 3, index / 3),
    "assert": lambda index: (torch._assert_async(index.max()), index + 1)[1],
    "division": lambda index: 7 // (index + 1),
    "repeats": lambda index: torch.repeat_interleave(index, output_size=3),
    "out": lambda index: torch.sort(index, out=(index.new_empty(0), index.new_empty(0))).indices,
}


@pytest.mark.parametrize("name", ON_VALUES)
def test_only_a_replay_looks_at_values(name):
    valid = torch.tensor([2, 0, 1], device="cuda")
    expected = ON_VALUES[name](valid)
    index = torch.full_like(valid, -(2**40))
    graph, result = captured(lambda: ON_VALUES[name](index))
    index.copy_(valid)
    graph.replay()
    assert torch.equal(result, expected)


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
@pytest.mark.parametrize(
    ("mistake", "message"),
    [(lambda x: x + x[:2], "must match the size"), (lambda x: x + torch.ones(3), "same device")],
)
def test_the_hosts_checks_still_run_in_a_capture(mistake, message):
    x = ones(3)
    with pytest.raises(RuntimeError, match=message):
        captured(lambda: mistake(x))


def test_a_capture_draws_no_numbers_and_each_replay_draws_new_ones():
    torch.cuda.manual_seed(3)
    expected = [torch.rand(5, device="cuda").tolist() for _ in range(3)]
    torch.cuda.manual_seed(3)
    graph, drawn = captured(lambda: torch.rand(5, device="cuda"))
    assert torch.rand(5, device="cuda").tolist() == expected[0]
    for numbers in expected[1:]:
        graph.replay()
        assert drawn.tolist() == numbers


def test_a_replay_allocates_nothing_and_reads_whatever_is_at_an_inputs_address():
    inputs = [ones(99)]
    address = inputs[0].data_ptr()
    graph, y = captured(lambda: inputs[0].exp().log() * 2)
    inputs.clear()
    while not inputs or inputs[-1].data_ptr() != address:
        inputs.append(torch.full((99,), 3.0, device="cuda"))
    before = torch.cuda.memory_stats()["allocation.all.allocated"]
    graph.replay()
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == before
    assert y[0].item() == pytest.approx(6)


@pytest.mark.parametrize("shares", [False, True])
def test_graphs_that_share_a_pool_must_be_replayed_in_order(shares):
    x = ones(9)
    first, _ = captured(lambda: (x + 1) * 2)
    second, y = captured(lambda: x + 10, pool=first.pool() if shares else None)
    second.replay()
    first.replay()  # `y` is where this has `x + 1`
    assert y[0].item() == (2 if shares else 11)


def test_a_pool_is_released_with_its_graph():
    def reserved():
        torch.cuda.empty_cache()
        return torch.cuda.memory_reserved()

    graph, _ = captured(lambda: ones(2**22).numel())
    with_graph = reserved()
    graph.reset()
    assert with_graph - reserved() == 2**24


def test_a_stream_is_captured_only_if_it_has_waited_for_the_capture():
    joined, apart, x, y = torch.cuda.Stream(), torch.cuda.Stream(), ones(1), ones(1)

    def step():
        joined.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(joined):
            x.add_(1)
        torch.cuda.current_stream().wait_stream(joined)
        with torch.cuda.stream(apart):
            assert not torch.cuda.is_current_stream_capturing()
            y.add_(1)

    graph, _ = captured(step)
    graph.replay()
    graph.replay()
    torch.cuda.synchronize()
    assert (x.item(), y.item()) == (3, 2)


@pytest.mark.new_process  # a real GPU is left in a bad state
def test_the_default_stream_cannot_join():
    with refused("legacy stream"):
        captured(lambda: torch.cuda.default_stream().wait_stream(torch.cuda.current_stream()))


def test_an_empty_graph_warns():
    with pytest.warns(UserWarning, match="The CUDA Graph is empty"):
        captured(int)


def test_backward_is_captured_from_the_devices_thread():
    x = ones(99, requires_grad=True)

    def step():
        y = checkpoint(F.dropout, x, use_reentrant=False)
        y.sum().backward()
        return y

    graph, y = captured(step)
    graph.replay()
    assert set(y.tolist()) == {0, 2}
    assert torch.equal(x.grad, y)
