"""Compare sim or simcuda with the CPU on torch's OpInfo database. Exits 1 if too few of the ops agree.

An op agrees when every sample that the CPU can run gives the same values, dtype and shape on the
simulator, on the right device. An op that the simulator calls unsupported counts against it. simcuda has
CUDA's random numbers, so there the values of a sample that draws any are not compared.
"""

import argparse
import contextlib
import sys
import warnings
from collections.abc import Callable
from itertools import islice
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from accel_harness.hardware.registry import load_backend

TARGETS = {"sim": 0.99, "simcuda": 0.995}
UNINITIALISED = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}

Check = Callable[[Any, Any, Any], list[Any] | None]


def to_cpu(value: Any) -> Any:
    """A copy with the same strides and offset, which ops such as as_strided can see."""
    if isinstance(value, torch.Tensor) and value.layout is not torch.strided:
        return value.detach().cpu().requires_grad_(value.requires_grad)
    if isinstance(value, torch.Tensor):
        storage = value.untyped_storage().cpu().clone()  # type: ignore[no-untyped-call]
        copy = torch.empty(0, dtype=value.dtype).set_(
            storage, value.storage_offset(), value.shape, value.stride()
        )
        copy = copy.conj() if value.is_conj() else copy
        return copy.detach().requires_grad_(value.requires_grad)
    if isinstance(value, (str, torch.device)) and str(value).startswith(("sim", "cuda")):
        return "cpu"
    return value


def map_values(function: Callable[[Any], Any], values: Any) -> Any:
    return tree_map(function, values, is_leaf=lambda value: isinstance(value, torch.Size))


def forward(op: Any, args: Any, kwargs: Any) -> list[Any]:
    return tree_leaves(op(*args, **kwargs))


def backward(op: Any, args: Any, kwargs: Any) -> list[Any] | None:
    inputs = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor) and x.requires_grad]
    outputs = [y for y in forward(op, args, kwargs) if isinstance(y, torch.Tensor) and y.requires_grad]
    if not inputs or not outputs:
        return None
    weights = [torch.linspace(0.5, 1.5, y.numel()).view(y.shape).to(y) for y in outputs]
    return list(torch.autograd.grad(outputs, inputs, weights, allow_unused=True))


def in_place(op: Any, args: Any, kwargs: Any) -> list[Any]:
    target = map_values(torch.clone, args[0])
    op.inplace_variant(target, *args[1:], **kwargs)
    return tree_leaves(target)


def out(op: Any, args: Any, kwargs: Any) -> list[Any]:
    result = op(*args, **kwargs)
    targets = (
        result.new_empty(0) if isinstance(result, torch.Tensor) else tuple(y.new_empty(0) for y in result)
    )
    torch.manual_seed(0)
    op(*args, **kwargs, out=targets)
    return tree_leaves(targets)


CHECKS: dict[str, Check] = {"forward": forward, "backward": backward, "in-place": in_place, "out": out}


class DrawDetector(TorchDispatchMode):
    """Notes whether an op moves the CPU's generator. OpInfo's wrappers put its state back afterwards."""

    has_drawn = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        before = torch.get_rng_state()
        result = op(*args, **(kwargs or {}))
        self.has_drawn |= not torch.equal(before, torch.get_rng_state())
        return result


def draws(op: Any, call: Any) -> bool:
    with contextlib.suppress(Exception), DrawDetector() as detector:  # some ops refuse any mode
        forward(op, *map_values(to_cpu, call))
    return bool(detector.has_drawn)


def compare(op: Any, check: Check, sample: Any, device: str) -> bool:
    """False if the sample says nothing; raises if the simulator differs."""
    call = ((sample.input, *sample.args), sample.kwargs)
    cpu_call = map_values(to_cpu, call)
    try:
        torch.manual_seed(0)
        expected = check(op, *cpu_call)
    except Exception:
        return False
    if expected is None:
        return False
    has_same_values = op.name not in UNINITIALISED and not (device.startswith("cuda") and draws(op, call))
    torch.manual_seed(0)
    for actual, wanted in zip(check(op, *call) or [], expected, strict=True):
        assert_same(actual, wanted, values=has_same_values, device=result_device(op, call, device))
    return True


def result_device(op: Any, call: Any, device: str) -> torch.device | None:
    """Where results belong, if the call leaves no doubt."""
    leaves = tree_leaves(call)
    devices = {str(x.device) for x in leaves if isinstance(x, torch.Tensor)}
    devices |= {
        str(x) for x in leaves if isinstance(x, torch.device) or (isinstance(x, str) and x in ("cpu", device))
    }
    return torch.device(device) if devices == {device} and op.name != "cpu" else None


def assert_same(actual: Any, wanted: Any, values: bool, device: torch.device | None) -> None:
    if not isinstance(wanted, torch.Tensor):
        assert actual == wanted or (actual != actual and wanted != wanted), f"{actual} is not {wanted}"
        return
    assert device in (None, actual.device), f"a result is on {actual.device}"
    assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype), "the shape or the dtype differs"
    if values:
        torch.testing.assert_close(actual.cpu(), wanted, equal_nan=True)


def verdict(op: Any, check: Check, dtype: torch.dtype, samples: int, device: str) -> bool | str:
    """True if the op agrees, False if the check does not apply to it, or else what went wrong."""
    applies: dict[Check, bool] = {
        backward: op.supports_autograd and (dtype.is_floating_point or dtype.is_complex),
        in_place: op.inplace_variant is not None,
        out: op.supports_out,
    }
    if not applies.get(check, True):
        return False
    try:
        inputs = islice(op.sample_inputs(device, dtype, requires_grad=check is backward), samples)
        return sum(compare(op, check, sample, device) for sample in inputs) > 0
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"


def report(name: str, ops: list[Any], dtype: torch.dtype, samples: int, device: str) -> float:
    """Print one check's result, and return the share of ops that agree."""
    verdicts = [(op.full_name, verdict(op, CHECKS[name], dtype, samples, device)) for op in ops]
    faults = [(op, fault) for op, fault in verdicts if isinstance(fault, str)]
    agreed = sum(result is True for _, result in verdicts)
    total = agreed + len(faults)
    print(f"{name}: {agreed} of {total} ops equal to the CPU" + (f" ({agreed / total:.1%})" if total else ""))
    for op, fault in faults:
        print(f"  {op}: {fault}")
    return agreed / total if total else 1.0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="only the ops with these names")
    parser.add_argument("--backend", choices=TARGETS, default="sim")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--samples", type=int, default=5, help="for each op (default: 5)")
    options = parser.parse_args()
    backend = load_backend(options.backend)
    backend.take_over_process()
    # Only now, because the database asks whether there is a GPU while it loads.
    from torch.testing._internal.common_methods_invocations import op_db

    device = f"{backend.device_type}:1"  # not the current device, so that a lost index shows
    dtype = getattr(torch, options.dtype)
    ops = [op for op in op_db if op.supports_dtype(dtype, "cpu") and op.name in (options.ops or [op.name])]
    if backend.simulates:
        ops = [op for op in ops if op.supports_dtype(dtype, backend.simulates)]
    if not ops:
        parser.error("no op matches")
    warnings.simplefilter("ignore")
    print(f"{options.backend}, torch {torch.__version__}, {dtype}, {options.samples} samples for each op")
    with backend.activate():
        shares = [report(name, ops, dtype, options.samples, device) for name in CHECKS]
    return 0 if min(shares) >= TARGETS[options.backend] else 1


if __name__ == "__main__":
    sys.exit(main())
