"""Match unrun cases against `allow-unrun`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from accel_harness.records.merge import MergedCase
from accel_harness.text import matches_wildcards

Entry = str | Mapping[str, str]


class Allowances:
    """The entries of `allow-unrun`. Ask `allow` about every unrun case, and then `unused` for the rest."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        self._used: set[int] = set()

    def allow(self, package: str, node: str, case: MergedCase | None = None, backend: str = "") -> bool:
        """Whether an entry matches. `backend` is the one on which a test was lost.

        `case` is None for a module or a file, which a pattern for its tests also covers.
        """
        names = [node, f"{package}/{node}"]
        if case is None:
            names += [f"{name}::" for name in names]
        allowed = False
        for number, entry in enumerate(self._entries):
            if isinstance(entry, str):
                matches = any(matches_wildcards(entry, name) for name in names)
            else:
                matches = _matches_table(entry, case, backend)
            if matches:
                self._used.add(number)
                allowed = True
        return allowed

    def unused(self) -> list[Entry]:
        """The entries that matched nothing."""
        return [entry for number, entry in enumerate(self._entries) if number not in self._used]


def _matches_table(entry: Mapping[str, str], case: MergedCase | None, lost_on: str) -> bool:
    if "unmet" not in entry:
        if lost_on:
            return entry.get("backend") == lost_on
        return case is not None and entry.get("backend") in (case.planned.backends or ())
    if case is None:
        return False
    for result in case.results:
        for backend, reason in result.reasons:
            if reason.requirement == entry["unmet"] and entry.get("backend", backend) == backend:
                return True
    return False
