"""What `assert_matches_cpu` takes, what it leaves alone, and what it says."""

import dataclasses
import functools
import random
import re
from typing import NamedTuple

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence

from accel_harness import assert_matches_cpu, requires
from accel_harness.errors import HarnessError

on_a_device = requires(backend=["sim", "cuda"])


def off_on_device(x, factor=1.01):
    return x if x.device.type == "cpu" else x * factor


def failure_of(*arguments, **keywords):
    with pytest.raises(AssertionError) as failure:
        assert_matches_cpu(*arguments, **keywords)
    return str(failure.value)


class Faulty(nn.Module):
    def forward(self, x):
        return off_on_device(x)


class FaultyInBackward(nn.Module):
    def forward(self, x):
        wrong = off_on_device(x)
        return x.detach() + (wrong - wrong.detach())


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Pair(NamedTuple):
    left: torch.Tensor
    right: object


@dataclasses.dataclass(frozen=True)
class Batch:
    items: dict


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@on_a_device
def test_a_failure_says_what_differs_where_and_by_how_much(device):
    def function(batch):
        x = batch.items["x"]
        wrong = x.clone()
        wrong[1, 2] = off_on_device(x[1, 2], 2)
        return {"fine": x, "pair": [Pair(x, Batch({"wrong": wrong}))]}

    text = failure_of(function, [Batch({"x": torch.full((3, 4), 0.5)})], device=device)
    assert text.startswith(f"output['pair'][0].right.items['wrong'] on {device} does not match the CPU's.\n")
    assert "Mismatched elements: 1 / 12" in text
    assert re.search(r"Greatest absolute difference: 0.5 at index \(1, 2\) \(up to \S+ allowed\)", text)
    assert "16 times the CPU's own error against float64" in text
    assert "These differ too: the gradient of args[0].items['x']." in text


@on_a_device
@pytest.mark.parametrize(
    ("on_device", "words"),
    [
        (lambda x: (x.half(), 1), "Its dtype is torch.float16, and on the CPU torch.float32."),
        (lambda x: (x[None], 1), "Its shape is [1, 3], and on the CPU [3]."),
        (lambda x: (x.cpu(), 1), "It is on cpu."),
        (lambda x: (None, 1), "It is None, and on the CPU a tensor."),
        (lambda x: (x, 2), "It is 2, and on the CPU 1."),
        (lambda x: (x,), "Only the CPU has it."),
        (lambda x: (x, 1, x), "The CPU does not have it."),
    ],
)
def test_more_than_values_is_compared(device, on_device, words):
    def function(x):
        return (x, 1) if x.device.type == "cpu" else on_device(x)

    assert words in failure_of(function, torch.ones(3), device=device)


@on_a_device
@pytest.mark.parametrize(
    ("culprit", "place"),
    [
        (Faulty(), "1.1 (Faulty), in its output"),
        (FaultyInBackward(), "1.1 (FaultyInBackward), in the gradient of its input 0"),
    ],
)
def test_the_first_submodule_that_differs_is_named(device, culprit, place):
    model = nn.Sequential(nn.Linear(4, 4), Residual(nn.ReLU(), culprit, nn.Linear(4, 4)), nn.Tanh())
    text = failure_of(model, [torch.randn(8, 4)], device=device)
    assert text.endswith(f"The first submodule that differs is {place}.")


@on_a_device
def test_a_tensor_that_a_module_has_not_registered_stays_behind(device):
    model = nn.Linear(2, 2)
    model.offset = torch.ones(2)
    model.register_forward_hook(lambda module, _, output: output + module.offset)
    with pytest.raises(RuntimeError, match="same device"):
        assert_matches_cpu(model, [torch.ones(2)], device=device)


def test_the_callers_objects_are_left_as_they_were(device):
    model = nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm1d(4))
    x, seen = torch.randn(8, 4), []
    before = x.clone(), {name: value.clone() for name, value in model.state_dict().items()}
    generator_state = torch.get_rng_state()

    assert_matches_cpu(model, [x], device=device)
    assert_matches_cpu(lambda x, seen: seen.append(x.neg_()), [x, seen], device=device)

    torch.testing.assert_close((x, dict(model.state_dict())), before, rtol=0, atol=0)
    assert (x.requires_grad, model[1].weight.grad, seen) == (False, None, [])
    assert torch.equal(torch.get_rng_state(), generator_state)


CALLS = {
    "a method": lambda: (nn.Linear(4, 2).forward, [torch.randn(4)]),
    "a partial": lambda: (functools.partial(torch.add, other=torch.ones(4)), [torch.randn(4)]),
    "a module as an argument": lambda: (lambda model, x: model(x), [nn.Linear(4, 2), torch.randn(4)]),
    "one tensor twice": lambda: (lambda a, b: a * (a is b or None), [torch.randn(4)] * 2),
    "a packed sequence": lambda: (nn.GRU(2, 2), [pack_sequence([torch.randn(1, 2), torch.randn(3, 2)], False)]),
    "an expanded input": lambda: (torch.sin, [torch.randn(1, 4).expand(3, 4)]),
    "complex numbers": lambda: (torch.fft.fft, [torch.randn(8, dtype=torch.complex64)]),
    "no elements": lambda: (torch.exp, [torch.empty(0, 3)]),
    "NaN on both": lambda: (torch.log, [torch.tensor([-1.0, 0.0, 1.0])]),
}  # fmt: skip


@pytest.mark.parametrize("name", CALLS)
def test_each_kind_of_call_is_taken(device, name):
    function, args = CALLS[name]()
    assert_matches_cpu(function, args, device=device)


@on_a_device
@pytest.mark.parametrize(
    "name", sorted(CALLS.keys() - {"no elements", "NaN on both", "a method", "a partial"})
)
def test_each_kind_of_call_is_measured_in_float64(device, name):
    function, args = CALLS[name]()

    def faulty(function, *args):
        result = function(*args)
        return off_on_device(result[1] if isinstance(result, tuple) else result)

    assert "times the CPU's own error" in failure_of(faulty, [function, *args], device=device)


def test_it_works_in_every_mode(device):
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Softmax(-1)), torch.randn(2, 4)
    for mode in (torch.autocast(device.type), torch.inference_mode(), torch.no_grad(), device):
        with mode:
            assert_matches_cpu(model, [x], device=device)


@on_a_device
def test_only_the_device_runs_compiled_code(device):
    compiled_for = []

    def backend(graph, inputs):
        compiled_for.append(inputs[0].device)
        return lambda x: (graph(x)[0] * 1.01,)

    function = torch.compile(lambda x: x.sin(), backend=backend)
    assert "times the CPU's own error" in failure_of(function, torch.randn(4), device=device, gradients=False)
    assert compiled_for == [device]


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.* is (deprecated|not supported)")
def test_a_torchscript_module(device):
    model = torch.jit.script(nn.Linear(2, 2))
    assert_matches_cpu(model, torch.randn(2), device=device)
    assert model.weight.grad is None


@on_a_device
def test_gradients_can_be_left_out(device):
    assert_matches_cpu(FaultyInBackward(), torch.randn(4), device=device, gradients=False)


def test_an_input_that_has_no_gradient(device):
    x, target, weight = torch.randn(4, 3), torch.tensor([0, 1, 2, 0]), torch.rand(3)
    with pytest.raises(HarnessError, match="set requires_grad on the inputs that have one"):
        assert_matches_cpu(nn.functional.cross_entropy, [x, target, weight], device=device)
    assert_matches_cpu(nn.functional.cross_entropy, [x.requires_grad_(), target, weight], device=device)


@on_a_device
def test_a_given_tolerance_replaces_the_measured_one(device):
    check = functools.partial(assert_matches_cpu, off_on_device, torch.full((4,), 1.5), device=device)
    check(rtol=0.02)
    check(atol=0.03)
    check(rtol=0.02, atol=0)
    with pytest.raises(AssertionError, match=r"up to 0.005 allowed\)\nYou gave the tolerance"):
        check(rtol=0.005, atol=0)


@on_a_device
def test_a_function_that_cannot_run_in_float64_gets_torchs_defaults(device):
    def function(x, factor):
        assert x.dtype == torch.float32, "float32 only"
        return off_on_device(x, factor)

    assert_matches_cpu(function, [torch.ones(4), 1 + 2e-7], device=device)
    text = failure_of(function, [torch.ones(4), 1.01], device=device)
    assert (
        "torch.testing's default, since the function did not run in float64 (AssertionError: float32" in text
    )


def own_generator(x):
    return off_on_device(x) + torch.rand(4, generator=torch.Generator(), device="cpu").to(x.device)


@on_a_device
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (nn.Dropout(), "draws random numbers"),
        (own_generator, "draws random numbers"),
        (lambda x: x + random.random(), "other results each time"),
    ],
    ids=["dropout", "a generator of its own", "Python's"],
)
def test_random_numbers_get_a_clear_message(device, function, words):
    with pytest.raises(HarnessError, match=words):
        assert_matches_cpu(function, torch.ones(4), device=device)


@on_a_device
def test_bad_input_is_named(device):
    with pytest.raises(ValueError, match=rf"kwargs\['input'\] is on {device}; give it on the CPU"):
        assert_matches_cpu(torch.sin, kwargs={"input": torch.ones(1, device=device)}, device=device)
    with pytest.raises(ValueError, match=r"module\.weight has no values yet"):
        assert_matches_cpu(nn.LazyLinear(2), torch.ones(1), device=device)
    with pytest.raises(TypeError, match="a function or a module, not Tensor"):
        assert_matches_cpu(torch.ones(1), device=device)
    with pytest.raises(TypeError, match="args must be a tuple"):
        assert_matches_cpu(torch.sin, {"input": torch.ones(1)}, device=device)
    with pytest.raises(HarnessError, match="cannot compare a Normal"):
        assert_matches_cpu(torch.distributions.Normal, [torch.ones(1), 1], device=device)


def test_a_simulated_pass_says_what_it_shows_and_a_failure_is_at_the_users_line(project):
    project.declare('backends = ["cpu", "sim"]')
    project.tests("""
        import torch

        @isolated
        def test_passes(device): assert_matches_cpu(torch.sin, torch.ones(1), device=device)

        def test_fails(device): assert_matches_cpu(lambda x: x * x.is_cpu, torch.ones(1), device=device)
    """)
    passed = project.pytest("-Werror", "-k", "passes and sim").passed()
    assert passed.out.count("harness: assert_matches_cpu ran on a simulated device") == 1
    assert (
        "simulated device, which" not in project.pytest("--harness-backends=cpu", "-k", "fails").passed().out
    )
    project.pytest("-k", "fails").refused(
        1, "output on sim:0 does not match", "AssertionError at test_it.py:"
    )
