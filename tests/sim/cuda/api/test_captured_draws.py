"""Random numbers in a CUDA graph."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812

from accel_harness import requires
from accel_harness.sim.shared.torch_compat import RELEASE

pytestmark = requires(backend="simcuda")


def capture(work, *generators):
    graph = torch.cuda.CUDAGraph()
    for generator in generators:
        graph.register_generator_state(generator)
    with torch.cuda.graph(graph):
        results = work()
    return graph, results


def offset():
    return torch.cuda.default_generators[0].get_offset()


def draw_several():
    x = torch.randn(50, device="cuda")
    return torch.cat([F.dropout(x), x.sigmoid().bernoulli(), torch.rand_like(x)])


def draw_again_from_saved_states():
    at_start = torch.cuda.get_rng_state()
    draws = [torch.rand(5, device="cuda")]
    with torch.random.fork_rng([0]):
        draws.append(draws[0].bernoulli())
        torch.cuda.set_rng_state(at_start)
        draws.append(torch.rand(5, device="cuda"))
    draws.append(torch.rand(5, device="cuda"))
    with torch.random.fork_rng([0]):
        draws.append(torch.rand(5, device="cuda"))
    return torch.cat(draws)


@pytest.mark.parametrize("work", [draw_several, draw_again_from_saved_states])
def test_a_capture_consumes_nothing_and_each_replay_draws_as_eager_code_does(work):
    torch.manual_seed(1)
    graph, result = capture(work)
    assert offset() == 0
    torch.manual_seed(2)
    expected = [(work().tolist(), offset()) for _ in range(2)]
    torch.manual_seed(2)

    found = []
    for _ in range(2):
        graph.replay()
        found.append((result.tolist(), offset()))

    assert found == expected


def test_a_replay_draws_from_the_state_that_the_generator_had_in_the_capture():
    default = torch.cuda.default_generators[0].manual_seed(1)
    own, other = default.graphsafe_get_state(), torch.Generator("cuda").manual_seed(2)
    expected = torch.rand(5, device="cuda", generator=other.clone_state())

    def work():
        default.graphsafe_set_state(other)
        x = torch.rand(5, device="cuda")
        default.graphsafe_set_state(own)
        return x

    graph, result = capture(work, other)
    graph.replay()

    assert torch.equal(result, expected)
    assert (default.initial_seed(), default.get_offset(), other.get_offset()) == (1, 0, 4)


def test_a_generator_must_be_registered_before_torch_2_14():
    generator = torch.Generator("cuda")

    def work():
        return torch.rand(5, device="cuda", generator=generator)

    if RELEASE < (2, 14):
        with pytest.raises(RuntimeError, match=r"not in capture mode|not registered"):
            capture(work)
    else:
        capture(work)[0].replay()
        assert generator.get_offset() == 4


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: torch.cuda.manual_seed(2), "only if new seed is the same"),
        (offset, "get_offset during CUDA graph capture"),
    ],
)
def test_a_capture_refuses(work, message):
    torch.manual_seed(1)
    with pytest.raises(RuntimeError, match=message):
        capture(work)
