"""A *case* is a function whose result is recorded. A *task* is a named series of cases, run in turn."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from recorder import probes

Cases = Iterable[tuple[str, Callable[[], object]]]  # each with its key, which is unique in its task


@dataclass(frozen=True)
class Task:
    """Its name is a kind and a subject, such as "op addmm" or "probe graphs.life_cycle"."""

    name: str
    cases: Callable[[], Cases]
    is_isolated: bool = False  # each case starts in a process that has not used CUDA


def probe_tasks() -> list[Task]:
    """One task for each function in probes/ whose name starts with `probe_`. This leaves CUDA untouched."""
    tasks = []
    for module in pkgutil.iter_modules(probes.__path__):
        if module.name == "triton_kernels":  # Triton may be absent, so only its probes import it
            continue
        for name, function in vars(importlib.import_module(f"{probes.__name__}.{module.name}")).items():
            if name.startswith("probe_"):
                subject = f"{module.name}.{name.removeprefix('probe_')}"
                is_isolated = hasattr(function, "is_isolated")
                tasks.append(Task(f"probe {subject}", partial(_cases_of, function), is_isolated))
    return tasks


def _cases_of(probe: Callable[..., object]) -> Cases:
    if not hasattr(probe, "arguments"):
        return [("", probe)]
    return [(key, partial(probe, argument)) for key, argument in probe.arguments.items()]
