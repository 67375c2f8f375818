"""Tasks from torch's own databases of ops, modules and optimizers. Inputs are drawn on the CPU, and moved."""

import copy
import importlib.util
import itertools
import math
import random
import re
import sys
import types
import unittest
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch._dynamo  # first, so that torch itself sees what is really installed
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

from recorder import observe, tracing
from recorder.tasks import Cases, Task

if importlib.util.find_spec("expecttest") is None:  # the databases import it, and only torch's tests use it
    sys.modules["expecttest"] = types.SimpleNamespace(TestCase=unittest.TestCase)

from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db
from torch.testing._internal.common_optimizers import optim_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, ReductionOpInfo, UnaryUfuncInfo

_SAMPLES_BY_DTYPE = {
    torch.float32: 16,
    **dict.fromkeys([torch.float16, torch.bfloat16, torch.float64, torch.complex64, torch.int64], 2),
}
_FLOAT_EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 300.0, -300.0, 6e4, 1e-7, math.inf, -math.inf, math.nan]
_INTEGER_EDGES = [0, 1, -1, 2, -3, 7, 31, 32, 64, 127, -128]
_UNINITIALIZED = re.compile(r"(new_)?empty.*|resize.*")  # the names of ops whose values mean nothing


def tasks() -> list[Task]:
    """In a random order, so that a recording which runs out of time is a fair sample."""
    found, last = [], []
    for op in op_db:
        if op.name.startswith("jiterator") or op.dynamic_dtypes:
            continue
        found.append(Task(f"op {op.full_name}", partial(_op_cases, op)))
        found.append(Task(f"aten {op.full_name}", partial(_traced_cases, op)))
        found.append(Task(f"misplaced {op.full_name}", partial(_misplaced_cases, op)))
        if isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo | ReductionOpInfo):
            found.append(Task(f"edge {op.full_name}", partial(_edge_cases, op)))
        if op.error_inputs_func is not None:
            found.append(Task(f"error {op.full_name}", partial(_error_cases, op, "cuda")))
            # Each of these that breaks the device costs a new process.
            last.append(Task(f"cpu-error {op.full_name}", partial(_error_cases, op, "cpu")))
    found += [Task(f"module {info.name}", partial(_module_cases, info)) for info in module_db]
    found += [Task(f"optimizer {info.name}", partial(_optimizer_cases, info)) for info in optim_db]
    random.Random(0).shuffle(found)
    return found + last


def _spread(make_samples: Callable[[], Iterable[Any]], most: int) -> list[tuple[int, Any]]:
    """Up to `most` numbered samples, evenly spread."""
    for seed in (torch.manual_seed, random.seed, np.random.seed):
        seed(0)
    try:
        samples = list(enumerate(itertools.islice(make_samples(), 300)))
    except Exception:
        return []  # some cannot be made in some dtypes
    return samples[:: max(1, math.ceil(len(samples) / most))]


def _key(label: str, arguments: object) -> str:
    """A key that follows the arguments, since another release of torch may number its samples otherwise."""
    described = tree_map(lambda each: observe.describe(each) if torch.is_tensor(each) else each, arguments)
    text = re.sub(r"0x[0-9a-f]+", "", repr(described))
    return f"{label.replace('torch.', '')} {zlib.crc32(text.encode()):08x}"


def _op_samples(op: Any, dtype: torch.dtype, most: int) -> Iterable[tuple[str, tuple[Any, ...], Any]]:
    """Each sample's key, arguments and keyword arguments, if either device has the dtype."""
    if dtype not in op.supported_dtypes("cpu") | op.supported_dtypes("cuda"):
        return
    requires_grad = op.supports_autograd and (dtype.is_floating_point or dtype.is_complex)

    def make_samples() -> Iterable[Any]:
        for sample in op.sample_inputs("cpu", dtype, requires_grad=requires_grad):
            # Other dtypes get only a few samples, and one with no elements would reach no kernel.
            tensors = observe.tensors_in((sample.input, sample.args))
            if dtype is torch.float32 or all(each.numel() for each in tensors):
                yield sample

    for number, sample in _spread(make_samples, most):
        args = (sample.input, *sample.args)
        yield _key(f"{dtype} #{number}", (args, sample.kwargs)), args, sample.kwargs


def _transposed(value: object) -> object:
    """The same values in another layout: channels last for images, and otherwise reversed dimensions."""
    if not isinstance(value, torch.Tensor) or value.layout is not torch.strided or value.dim() < 2:
        return value
    order = list(reversed(range(value.dim())))
    if value.dim() in (4, 5):
        order = [0, *range(2, value.dim()), 1]
    back = [order.index(axis) for axis in range(value.dim())]
    return value.detach().permute(order).contiguous().permute(back).requires_grad_(value.requires_grad)


def _op_cases(op: Any) -> Cases:
    """Errors, waits, strides and the distance from the CPU's values, forward and backward."""
    run = partial(observe.observe_function, op, compares_values=not _UNINITIALIZED.fullmatch(op.name))
    for dtype, most in _SAMPLES_BY_DTYPE.items():
        for key, args, kwargs in _op_samples(op, dtype, most):
            yield key, partial(run, args, kwargs)
            if dtype is torch.float32 and any(each.dim() > 1 for each in observe.tensors_in(args)):
                yield f"{key} transposed", partial(run, tree_map(_transposed, args), kwargs)


def _traced_cases(op: Any) -> Cases:
    """Every dtype that either device has, and deterministic mode."""
    for dtype in sorted(op.supported_dtypes("cpu") | op.supported_dtypes("cuda"), key=str):
        for key, args, kwargs in _op_samples(op, dtype, most=8 if dtype is torch.float32 else 2):
            yield key, partial(tracing.trace, partial(observe.bind, "cuda", op, args, kwargs))


def _misplaced_cases(op: Any) -> Cases:
    """Each tensor in turn stays on the CPU, where there is another to go to the GPU."""

    def run(arguments: object, place: int) -> dict[str, Any]:
        leaves, structure = tree_flatten(observe.copied_to("cuda", arguments))
        leaves[place] = leaves[place].cpu()
        args, kwargs = tree_unflatten(leaves, structure)
        result = op(*args, **kwargs)
        return {"devices": [each.device.type for each in observe.tensors_in(result)[:2]]}

    dtype = torch.float32 if torch.float32 in op.supported_dtypes("cuda") else torch.int64
    for key, args, kwargs in _op_samples(op, dtype, most=5):
        leaves, _ = tree_flatten((args, kwargs))
        places = [place for place, leaf in enumerate(leaves) if torch.is_tensor(leaf)]
        if len(places) > 1:
            for place in places:
                yield f"{key} argument {place}", partial(run, (args, kwargs), place)


def _error_cases(op: Any, device: str) -> Cases:
    """Inputs that torch expects to raise on that device, tried on the GPU."""

    def run(args: tuple[Any, ...], kwargs: Any) -> str:
        if device == "cpu":
            args, kwargs = observe.copied_to("cuda", (args, kwargs))
        op(*args, **kwargs)
        return "no error"

    for number, case in _spread(partial(op.error_inputs, device), most=300):
        sample = case.sample_input
        arguments = ((sample.input, *sample.args), sample.kwargs)
        yield _key(f"#{number}", arguments), partial(run, *arguments)


def _values(op: Any, device: str, inputs: list[torch.Tensor]) -> list[str]:
    moved = [each.to(device) for each in inputs]
    kwargs = {}
    if isinstance(op, UnaryUfuncInfo):  # some need one, such as mvlgamma's `p`
        kwargs, _ = op.sample_kwargs(device, moved[0].dtype, moved[0])
    found = []
    for tensor in observe.tensors_in(op(*moved, **kwargs)):
        found += [f"{value:.3g}" for value in tensor.flatten().tolist()]
    return found


def _edge_cases(op: Any) -> Cases:
    """The very values for zeros, infinities and the like, where they are not the CPU's."""

    def run(inputs: list[torch.Tensor]) -> dict[str, str]:
        on_gpu = _values(op, "cuda", inputs)
        try:
            on_cpu = _values(op, "cpu", inputs)
        except RuntimeError:  # as for an integer divided by zero
            on_cpu = ["an error"] * len(on_gpu)
        labels = list(zip(*[each.tolist() for each in inputs], strict=True))
        unlike = {}
        for place, (ours, theirs) in enumerate(zip(on_gpu, on_cpu, strict=True)):
            if ours != theirs:
                label = labels[place] if len(labels) == len(on_gpu) else place
                unlike[str(label)] = f"{ours}, and on the CPU {theirs}"
        return unlike

    for dtype in (torch.float32, torch.float16, torch.int32, torch.uint8):
        if dtype in op.supported_dtypes("cuda") & op.supported_dtypes("cpu"):
            edges = torch.tensor(_FLOAT_EDGES if dtype.is_floating_point else _INTEGER_EDGES).to(dtype)
            inputs = [edges]
            if isinstance(op, BinaryUfuncInfo):
                inputs = [edges.repeat_interleave(len(edges)), edges.repeat(len(edges))]
            yield str(dtype).removeprefix("torch."), partial(run, inputs)


def _module_cases(info: Any) -> Cases:
    def run(case: Any, dtype: torch.dtype, training: bool, arguments: Any) -> dict[str, Any]:
        made = case.constructor_input
        module = info.module_cls(*made.args, **made.kwargs).to(dtype).train(training)
        if isinstance(module, torch.nn.modules.lazy.LazyModuleMixin):
            with torch.no_grad():
                observe.bind("cpu", module, *arguments).run()  # which makes its parameters
        calls = []
        for device in ("cpu", "cuda"):
            moved = copy.deepcopy(module).to(device)
            call = observe.bind(device, moved, *arguments)
            calls.append(observe.Call(call.run, [*call.inputs, *moved.parameters()]))
        return observe.observe(*calls)

    modes = (True, False) if info.train_and_eval_differ else (True,)
    for (dtype, most), training in itertools.product([(torch.float32, 10), (torch.float16, 3)], modes):
        options = {"device": "cpu", "dtype": dtype, "requires_grad": True, "training": training}
        for number, case in _spread(partial(info.module_inputs_func, info, **options), most):
            if case.forward_input is None:
                continue
            arguments = (case.forward_input.args, case.forward_input.kwargs)
            key = _key(f"{dtype} {'train' if training else 'eval'} #{number}", arguments)
            yield key, partial(run, case, dtype, training, arguments)
            if dtype is torch.float32:
                yield (
                    f"{key} transposed",
                    partial(run, case, dtype, training, tree_map(_transposed, arguments)),
                )


def _optimizer_cases(info: Any) -> Cases:
    def three_steps(device: str, options: dict[str, Any]) -> tuple[list[torch.Tensor], dict[str, Any]]:
        torch.manual_seed(0)
        weights = [torch.randn(4, 3).to(device).requires_grad_() for _ in range(2)]
        optimizer = info.optim_cls(weights, **copy.deepcopy(options))

        def closure() -> torch.Tensor:
            optimizer.zero_grad()
            loss = sum(weight.square().sum() for weight in weights)
            loss.backward()
            return loss

        for _ in range(3):
            _, facts = observe.watch(partial(optimizer.step, closure))
        state = optimizer.state[weights[0]]
        facts["state"] = {name: each.device.type for name, each in state.items() if torch.is_tensor(each)}
        return weights, facts

    def run(options: dict[str, Any]) -> dict[str, Any]:
        weights, facts = three_steps("cuda", options)
        if "error" not in facts and not options.get("capturable"):
            facts["against_cpu"] = observe.distance(weights, three_steps("cpu", options)[0])
        return facts

    for number, case in enumerate(info.optim_inputs_func(device="cuda")):
        yield _key(f"#{number}", case.kwargs), partial(run, case.kwargs)
        for kind in info.supported_impls:
            if kind != "differentiable":
                yield _key(f"#{number} {kind}", case.kwargs), partial(run, {**case.kwargs, kind: True})
