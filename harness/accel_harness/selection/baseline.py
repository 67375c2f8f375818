"""Decide, for one run, which tests its baseline still answers for. Any doubt makes a test run."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from accel_harness.errors import HarnessError
from accel_harness.records.checkout import Checkout
from accel_harness.records.choice import choose_for_base
from accel_harness.records.identity import WorkingTree
from accel_harness.records.lines import MALFORMED, Head, Outcome
from accel_harness.records.load import find_records, read_records
from accel_harness.records.merge import Merged, merge
from accel_harness.records.node_ids import file_of, function_of
from accel_harness.records.record import Record
from accel_harness.records.reruns import has_same_versions
from accel_harness.selection.impact import EverythingAffected, Impact
from accel_harness.selection.reach import Reach, reach_files, read_reach

NEW = "it is new, or the baseline did not run it"
NOT_PASSED = "it did not pass in the baseline"
UNKNOWN = "the baseline does not know what it reached"


@dataclass(frozen=True)
class Setting:
    """What a run must share with its baseline. A field that is None is not compared."""

    backend: str
    package: str
    head: Head | None = None  # for its Python, torch, platform, options and variables
    dependencies: Mapping[str, str] | None = None


@dataclass(eq=False)
class Process:
    """One process of one of the baseline's runs, and what the change means for its tests."""

    record: Record
    reach: Reach
    impact: Impact

    def __post_init__(self) -> None:
        self._of_group = functools.cache(lambda group: self.impact.first_reason(self.reach.groups[group]))
        self._compiled = set(self.reach.compiled)
        self._with_children = set(self.reach.with_children)
        self._prefix = "" if self.record.package == "." else f"{self.record.package}/"

    def why_affected(self, node: str) -> str | None:
        """None if the change cannot reach this test."""
        impact = self.impact
        file = self._prefix + file_of(node)
        if why := self._of_group(self.reach.tests[node]) or impact.test_files.get(file):
            return why
        if impact.new_tests and (why := impact.new_tests.get(function_of(node).rpartition("::")[2])):
            return why
        if impact.changed_python and node in self._with_children:
            return f"{impact.changed_python} changed, and it runs another process"
        if (why := impact.changed_code or impact.changed_name) and node in self._compiled:
            return f"{why}, and it runs compiled code"
        if file not in self.reach.by_file:  # such as a doctest, whose code is in no function
            return f"{file} changed" if file in impact.changed_files else impact.changed_name
        return None


class Selection:
    """Compares the checkout with the records of an earlier commit."""

    def __init__(self, records: Sequence[Record], checkout: Checkout, setting: Setting) -> None:
        self.everything: str | None = None  # why no test can be left out, if so
        self.processes: list[Process] = []
        self._setting = setting
        self.baseline: Merged = merge([record for record in records if _is_comparable(record, setting)])
        self._process_of: dict[str, Process] = {}
        try:
            self.processes = list(self._read_processes(checkout))
        except (EverythingAffected, HarnessError) as why:
            self.everything = str(why)
        except MALFORMED as error:
            self.everything = f"the baseline's notes on what its tests reached make no sense ({error!r})"
        for process in self.processes:
            standing = self.baseline.standing[process.record]
            self._process_of.update(dict.fromkeys(process.reach.tests.keys() & standing.keys(), process))

    def why_selected(self, node: str) -> str | None:
        """Why a test must run. None if it is unaffected."""
        if self.everything:
            return self.everything
        case = self.baseline.packages[self._setting.package].get(node)
        if case is None or not case.results:
            return NEW
        if (
            any(result.outcome is not Outcome.PASSED for result in case.results)
            or case in self.baseline.flakes
        ):
            return NOT_PASSED
        if process := self._process_of.get(node):
            return process.why_affected(node)
        return UNKNOWN

    def process_of(self, node: str) -> Process:
        """The process whose pass answers for an unaffected test."""
        return self._process_of[node]

    def _read_processes(self, checkout: Checkout) -> Iterator[Process]:
        setting = self._setting
        tree = WorkingTree(checkout)
        if not tree.is_readable:
            raise EverythingAffected("git knows no checkout here")
        if not self.baseline.records:
            versions = ", with this Python, torch, options and variables" if setting.head else ""
            raise EverythingAffected(f"the baseline has no finished run of {setting.backend}{versions}")
        files = tree.objects_now()
        paths = [(record, path) for record in self.baseline.records for path in reach_files(record.path)]
        if not paths:
            raise EverythingAffected("the baseline did not record what its tests reached")
        for record, path in paths:
            reach = read_reach(path)
            _check_dependencies(reach.dependencies, setting.dependencies)
            yield Process(
                record, reach, Impact(reach, files, lambda name: (checkout.root / name).read_bytes())
            )


def read_baseline(folder: Path, checkout: Checkout) -> list[Record]:
    """The records of the commit that is nearest to the checkout. Raises `HarnessError` if there are none."""
    _, records = choose_for_base(read_records(find_records([folder])).records, checkout, "HEAD")
    return records


def _is_comparable(record: Record, setting: Setting) -> bool:
    if record.package != setting.package or record.sole_backend != setting.backend:
        return False
    if not record.is_whole or record.disturbed_file:
        return False
    head = setting.head
    return head is None or (
        has_same_versions(head, record.head) and head.invocation == record.head.invocation
    )


def _check_dependencies(before: Mapping[str, str], now: Mapping[str, str] | None) -> None:
    if now is None:
        return
    for name in sorted({*before, *now}):
        if before.get(name) != now.get(name):
            versions = f"{before.get(name, 'absent')} in the baseline, and is {now.get(name, 'absent')} now"
            raise EverythingAffected(f"the dependency {name} was {versions}")
