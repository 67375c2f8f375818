"""Ops that `torch.use_deterministic_algorithms(True)` refuses on CUDA, and not on the CPU."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda
from accel_harness.sim.cuda_rules import rules
from accel_harness.sim.shared import user_code
from accel_harness.sim.shared.op_selection import overloads_of, rows_to_intercept

__tracebackhide__ = True


def _is_floating(call: Call) -> bool:
    return bool(call.argument("self").is_floating_point())


def _has_weights(call: Call) -> bool:
    return call.argument("weights") is not None


# The conditions that a row's `when` cannot express.
_CONDITIONS = {
    "histc": _is_floating,
    "bincount": _has_weights,
}


def install(cuda: SimulatedCuda) -> None:
    """Put a handler before each. Outside deterministic mode, the ops stay on the native path."""
    conditions = {}
    for family, condition in _CONDITIONS.items():
        conditions.update(dict.fromkeys(overloads_of(family), condition))
    for row in rows_to_intercept("nondeterministic"):
        handler = partial(_alert, row.value, conditions.get(row.op))
        cuda.intercept([row.op], handler, deterministic=True, when=row.when)


def _alert(caller: str, condition: Callable[[Call], bool] | None, call: Call, proceed: Proceed) -> Any:
    if condition is not None and not condition(call):
        return proceed(call)
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    setting = "True, warn_only=True" if warn_only else "True"
    cuda_says = (
        f"{caller} does not have a deterministic implementation, "
        f"but you set 'torch.use_deterministic_algorithms({setting})'"
    )
    if not warn_only:
        raise RuntimeError(rules.NONDETERMINISTIC.message(cuda_says, op=call.name))
    user_code.warn(f"{cuda_says}.")
    return proceed(call)
