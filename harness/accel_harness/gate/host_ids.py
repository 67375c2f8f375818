"""Node ids that depend on the machine that collected them.

A test may compute its parameters from `torch.cuda.is_available()` or `device_count()`. Its ids then differ
between jobs. If they are numbered, as in `test_a[case7]`, one id even means another case in each job.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Set

from accel_harness.records.lines import NeverRuns
from accel_harness.records.merge import Merged, MergedCase
from accel_harness.records.node_ids import function_of
from accel_harness.records.record import Record
from accel_harness.text import counted

_NUMBER = re.compile(r"\d+")


class HostIds:
    """Compares what the backends' runs collected of each function. It does no work until it is asked."""

    def __init__(self, merged: Merged) -> None:
        self._merged = merged
        self.renumbered: set[str] = set()  # the functions that `is_renumbered` has come across
        self._ids_by_backend = functools.cache(self._find_ids_by_backend)
        self._differs = functools.cache(self._check_differs)

    def is_stray_placeholder(self, case: MergedCase) -> bool:
        """Whether it stands for an empty parameter set, and another machine had parameters for the test."""
        if case.planned.never_runs is not NeverRuns.NO_PARAMETERS:
            return False
        cases = self._merged.packages[case.package]
        for ids in self._ids_by_backend(case.package).get(function_of(case.id), {}).values():
            if any(cases[node].planned.never_runs is not NeverRuns.NO_PARAMETERS for node in ids):
                return True
        return False

    def is_renumbered(self, case: MergedCase) -> bool:
        """Whether its function has numbered ids, and more of them on one backend than on another."""
        if not case.id.endswith("]") or not self._differs(case.package, function_of(case.id)):
            return False
        self.renumbered.add(self._merged.name(case.package, function_of(case.id)))
        return True

    def does_not_exist_on(self, case: MergedCase, backend: str) -> bool:
        """Whether a backend's runs collected its renumbered function, and found no such id."""
        if not self.is_renumbered(case):
            return False
        ids = self._ids_by_backend(case.package)[function_of(case.id)].get(backend)
        if ids is None or case.id in ids:
            return False
        cases = self._merged.packages[case.package]
        return any(cases[node].planned.never_runs is not NeverRuns.NO_PARAMETERS for node in ids)

    def warning(self) -> str:
        """What to tell the user about the functions in `renumbered`."""
        extent = counted(len(self.renumbered), "test")
        return (
            f"the jobs collected different numbered parameters for {extent}, such as {min(self.renumbered)}, "
            "so one id may mean another case in each; give the parameters ids that name the device"
        )

    def _check_differs(self, package: str, function: str) -> bool:
        by_backend = self._ids_by_backend(package).get(function, {})
        return differ_by_number(by_backend.values())

    def _find_ids_by_backend(self, package: str) -> dict[str, dict[str, set[str]]]:
        """For each parametrized function, the ids that each backend's runs collected."""
        collected: dict[str, set[str]] = {}
        for record in self._merged.records:
            if record.package == package and _collects_whole_functions(record):
                collected.setdefault(record.home, set()).update(record.cases)
        found: dict[str, dict[str, set[str]]] = {}
        if len(collected) < 2:
            return found
        for backend, nodes in collected.items():
            for node in nodes & self._merged.packages[package].keys():
                if node.endswith("]"):
                    found.setdefault(function_of(node), {}).setdefault(backend, set()).add(node)
        return found


def differ_by_number(collections: Iterable[Set[str]]) -> bool:
    """Whether some of these sets of ids lack an id that is like one of theirs but for its numbers."""
    collections = list(collections)
    everything = set().union(*collections)
    for ids in collections:
        if missing := everything - ids:
            shapes = {_NUMBER.sub("0", node) for node in ids}
            if any(_NUMBER.sub("0", node) in shapes for node in missing):
                return True
    return False


def _collects_whole_functions(record: Record) -> bool:
    selection = record.head.selection
    if selection is None or record.head.whole_files:
        return True
    return bool(selection.paths) and not any(path.endswith("]") for path in selection.paths)
