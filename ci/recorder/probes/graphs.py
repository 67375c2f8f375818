"""CUDA graphs: what a capture refuses, and what a replay repeats."""

import torch
import torch.nn.functional as F
from torch import nn

from recorder.probes.helpers import (
    attempt,
    cases,
    close,
    cuda,
    isolated,
    ones,
    outcome,
    rand,
    warned,
)


def warm_up(function):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        function()
    torch.cuda.synchronize()


def capture(function, **options):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, **options):
        result = function()
    return graph, result


def probe_capture_runs_nothing():
    x = ones(1)
    graph, _ = capture(lambda: x.add_(1))
    seen = [x.item()]
    for _ in range(2):
        graph.replay()
        seen.append(x.item())
    return seen


def probe_result_is_not_computed_by_capture():
    x = ones(64) * 617
    _, y = capture(lambda: x * 2)
    return bool((y == 1234).all())


def probe_replay_reads_addresses_and_freezes_scalars():
    x, scalar = ones(1), torch.tensor(2.0)
    graph, y = capture(lambda: x * scalar)
    old = x.data
    old.fill_(3)
    x.data = ones(1) * 100
    scalar.fill_(10)
    graph.replay()
    return y


def probe_replay_leaves_versions_and_host_tensors():
    x, counter = ones(1), torch.zeros(1)
    graph, _ = capture(lambda: (x.add_(1), counter.add_(1)))
    version = x._version
    graph.replay()
    return [x._version - version, counter]


def probe_pinned_copies_are_replayed():
    source, target, x = torch.ones(1).pin_memory(), torch.zeros(1).pin_memory(), ones(1)
    graph, _ = capture(lambda: target.copy_(x.copy_(source, non_blocking=True) * 2, non_blocking=True))
    source.fill_(4)
    graph.replay()
    torch.cuda.synchronize()
    return target


def probe_random_numbers():
    def draw():
        return torch.rand(8, device="cuda")

    graph, y = capture(draw)
    torch.manual_seed(3)
    eager = [draw(), draw()]
    torch.manual_seed(3)
    return [graph.replay() or torch.equal(y, expected) for expected in eager]


def probe_registered_generator():
    generator, graph = torch.Generator("cuda"), torch.cuda.CUDAGraph()
    graph.register_generator_state(generator)
    with torch.cuda.graph(graph):
        y = torch.rand(8, device="cuda", generator=generator)
    graph.replay()
    first = y.clone()
    graph.replay()
    return torch.equal(first, y)


def probe_life_cycle():
    x = ones(1)
    seen = {
        "replay_first": outcome(torch.cuda.CUDAGraph().replay),
        "pool_first": outcome(torch.cuda.CUDAGraph().pool),
        "empty": warned(lambda: capture(int)),
    }
    graph, inside = capture(
        lambda: [
            x + 1,
            torch.cuda.is_current_stream_capturing(),
            torch.cuda.current_stream() == torch.cuda.default_stream(),
        ]
    )
    seen |= {"inside": inside[1:], "pool": len(graph.pool()), "raw": outcome(graph.raw_cuda_graph)}
    graph.reset()
    return seen | {"after_reset": outcome(graph.replay)}


def probe_shared_pool_overwrites_results():
    x = ones(256)
    first, kept = capture(lambda: (x + 1) * 10)
    second, overwritten = capture(lambda: x + 100, pool=first.pool())
    second.replay()
    first.replay()
    return [kept[0], overwritten[0]]


def probe_graphed_callable():
    layer, x = nn.Linear(4, 4).cuda(), rand(2, 4, grad=True)
    expected = F.linear(x.detach(), layer.weight.detach(), layer.bias.detach())
    graphed = torch.cuda.make_graphed_callables(layer, (ones(2, 4, grad=True),))
    first = graphed(x)
    seen = {"same_module": graphed is layer, "right": close(first, expected)}
    first.sum().backward()
    return seen | {
        "gradient": layer.bias.grad.tolist(),
        "aliased": graphed(x * 2).data_ptr() == first.data_ptr(),
        "other_batch": outcome(graphed, rand(3, 4, grad=True)),
        "broadcast": attempt(lambda: graphed(rand(1, 4, grad=True)).shape),
    }


def probe_whole_training_step():
    weight = ones(2, grad=True)
    optimizer = torch.optim.Adam([weight], lr=0.125, capturable=True)

    def step():
        optimizer.zero_grad()
        weight.sum().backward()
        optimizer.step()

    warm_up(step)
    graph, _ = capture(step)
    optimizer.param_groups[0]["lr"] = 100.0
    graph.replay()
    graph.replay()
    return [round(weight[0].item(), 3), optimizer.state[weight]["step"]]


def probe_refused_by_torch_in_capture():
    """These are checked before the driver is asked, so the capture survives them."""
    x, generator = ones(2, grad=True), torch.Generator("cuda")
    x.grad = ones(2)
    optimizer = torch.optim.Adam([x])
    uses = {
        "adam": optimizer.step,
        "seed": lambda: torch.cuda.manual_seed(99),
        "rng_state": torch.cuda.get_rng_state,
        "own_generator": lambda: torch.rand(1, device="cuda", generator=generator),
        "add": lambda: x.detach() + 1,
    }
    return capture(lambda: {name: outcome(use) for name, use in uses.items()})[1]


def unjoined(x):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        x.add_(1)


@cases(
    item=lambda x: x[0, 0].item(),
    new_tensor=lambda x: torch.tensor([1.0], device="cuda"),
    mask=lambda x: x[x > 0],
    inverse=torch.linalg.inv,
    synchronize=lambda x: torch.cuda.synchronize(),
    unjoined_stream=unjoined,
    first_product=lambda x: x @ x,
)
@isolated
def probe_capture_of(function):
    x, graph, seen = cuda([[2.0, 1], [1, 2]]), torch.cuda.CUDAGraph(), {}
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        seen["call"] = outcome(function, x)
        seen["end"] = outcome(graph.capture_end)
    return seen | {
        "add_after": outcome(lambda: (x + 1).cpu()),
        "rand_after": outcome(torch.rand, 1, device="cuda"),
    }


@isolated
def probe_capture_on_default_stream():
    ones(1)
    torch.cuda.CUDAGraph().capture_begin()
