"""The lines that the harness adds to pytest's terminal output."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from accel_harness.hardware.facts import Detection
from accel_harness.text import one_line


@dataclass
class _SharedReason:
    """The cases that were suppressed for one reason."""

    code: str
    detail: str
    count: int = 0
    backends: list[str] = field(default_factory=list)


def hardware(found: Mapping[str, Detection]) -> list[str]:
    """A line for each usable backend, and one for all the others."""
    lines = [f"harness: {name}: {each.detail}" for name, each in found.items() if each.usable]
    if absent := [f"{name} ({each.reason.code})" for name, each in found.items() if each.reason]:
        lines.append(f"harness: not usable: {', '.join(absent)}")
    return list(map(one_line, lines))


def first_and_rest(names: Sequence[str]) -> str:
    """Such as "test_a.py::test_b and 3 more"."""
    if len(names) == 1:
        return names[0]
    return f"{names[0]} and {len(names) - 1} more"


def suppressed(cases: Iterable[Sequence[Mapping[str, object]]]) -> list[str]:
    """One line for each distinct reason, under its code. A case counts under each of its reasons."""
    lines = []
    previous_code = None
    for reason in sorted(_share(cases), key=lambda reason: (reason.code, reason.backends)):
        if reason.code != previous_code:
            lines.append(f"{reason.code}:")
        lines.append(one_line(f"  {reason.count} on {', '.join(reason.backends)}: {reason.detail}"))
        previous_code = reason.code
    return lines


def _share(cases: Iterable[Sequence[Mapping[str, object]]]) -> list[_SharedReason]:
    shared: dict[tuple[str, str], _SharedReason] = {}
    for reasons in cases:
        keys = set()  # a case may give one reason for several backends, and counts once
        for reason in reasons:
            key = (str(reason["code"]), str(reason["detail"]))
            keys.add(key)
            if key not in shared:
                shared[key] = _SharedReason(*key)
            backend = str(reason["backend"] or "no backend")
            if backend not in shared[key].backends:
                shared[key].backends.append(backend)
        for key in keys:
            shared[key].count += 1
    return list(shared.values())
