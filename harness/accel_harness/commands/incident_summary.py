"""What `harness run` says, once its command has ended, of the findings and limits in the journal."""

from __future__ import annotations

import sysconfig
from collections.abc import Sequence
from pathlib import Path

from accel_harness.incidents import Incident, Kind
from accel_harness.text import counted

_MOST_PLACES = 10  # of each kind
_LIBRARIES = ("accel_harness/", "numpy/", "torch/", "triton/")
_HARNESS = f"{Path(__file__).parents[1]}/"  # outside site-packages, in an editable install


def summarize(backend: str, incidents: Sequence[Incident]) -> list[str]:
    """The lines to print. Incidents at one line of the user's code are told once, with their number."""
    lines = []
    for kind in (Kind.LIMIT, Kind.FINDING):
        by_place: dict[str, list[Incident]] = {}
        for incident in incidents:
            if incident.kind is kind:
                by_place.setdefault(_place(incident), []).append(incident)

        for place, alike in list(by_place.items())[:_MOST_PLACES]:
            repeats = f" ({len(alike)} times)" if len(alike) > 1 else ""
            lines.append(f"{backend} {kind.value} at {place}{repeats}:")
            lines.extend(f"  {line}" for line in alike[0].message.splitlines())
        if len(by_place) > _MOST_PLACES:
            lines.append(f"and {kind.value}s at {counted(len(by_place) - _MOST_PLACES, 'more line')}")
    return lines


def _place(incident: Incident) -> str:
    """The innermost line of the user's own code."""
    for frame in reversed(incident.stack):
        if _is_the_users(frame.filename):
            return f"{frame.filename}:{frame.lineno}"
    return "no line of your code"


def _is_the_users(filename: str) -> bool:
    _, installed, inside = filename.partition("-packages/")
    if installed:
        return not inside.startswith(_LIBRARIES)
    return not filename.startswith(("<frozen ", _HARNESS, sysconfig.get_path("stdlib")))
