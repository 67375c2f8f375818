"""Leave out the tests that the change since the baseline cannot reach."""

from __future__ import annotations

import dataclasses
import functools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pytest
from coverage.exceptions import CoverageException

from accel_harness.errors import HarnessError
from accel_harness.plugin.output.command_line import CommandLine
from accel_harness.records.checkout import Checkout
from accel_harness.records.lines import BaselineLine, CaseLine, Deselection
from accel_harness.records.snapshot import Snapshot
from accel_harness.records.writer import new_head
from accel_harness.selection.baseline import Selection, Setting, read_baseline
from accel_harness.selection.carry_over import carry_coverage
from accel_harness.selection.reach import installed_versions
from accel_harness.text import counted

_MOST_REASONS = 3


class ChangeSelector:
    """Answers the hooks about unaffected tests. Each process that asks comes to the same answer by itself."""

    def __init__(
        self, config: pytest.Config, command_line: CommandLine, backend: str, baseline: Path
    ) -> None:
        self._config = config
        self._command_line = command_line
        self._backend = backend
        self._baseline = baseline
        self._checkout = Checkout.around(config.rootpath)
        self._selection = functools.cache(self._compare)
        self._unaffected: list[str] = []

    def pytest_harness_find_unaffected(self, items: Sequence[pytest.Item]) -> list[pytest.Item]:
        """Choose, and say what was left out and why the rest runs."""
        reasons = {item: self._selection().why_selected(item.nodeid) for item in items}
        unaffected = [item for item in items if reasons[item] is None]
        lines = [f"{len(unaffected)} of {counted(len(items), 'test')} left out as unaffected by the change"]
        counts = Counter(filter(None, reasons.values()))
        lines += [f"  {count} selected: {why}" for why, count in counts.most_common(_MOST_REASONS)]
        if len(counts) > _MOST_REASONS:
            lines.append(
                f"  `harness select` gives the other {counted(len(counts) - _MOST_REASONS, 'reason')}"
            )
        for line in lines:
            self._config.hook.pytest_harness_notice(text=line)
        return unaffected

    def pytest_harness_baseline_line(self, lines: Sequence[CaseLine]) -> BaselineLine | None:
        """Name the records that answer for the unaffected cases among these."""
        self._unaffected = [line.id for line in lines if line.deselected is Deselection.UNAFFECTED]
        if not self._unaffected:
            return None
        records = {self._selection().process_of(node).record.id for node in self._unaffected}
        return BaselineLine(tuple(sorted(records)))

    def pytest_harness_coverage_taken(self, taken: Snapshot) -> None:
        """Add the coverage of the unaffected cases."""
        if not self._unaffected:
            return
        try:
            carry_coverage(taken, self._selection(), self._unaffected, self._checkout)
        except (CoverageException, OSError) as error:
            self._config.hook.pytest_harness_notice(
                text=f"the baseline's coverage could not be read: {error}"
            )

    def _compare(self) -> Selection:
        checkout = self._checkout
        head = new_head(checkout, self._config.rootpath, None)
        head = dataclasses.replace(head, invocation=self._command_line.invocation(checkout))
        setting = Setting(self._backend, head.package, head, installed_versions(checkout))
        try:
            return Selection(read_baseline(self._baseline, checkout), checkout, setting)
        except HarnessError:  # there is none, so everything runs
            return Selection([], checkout, setting)
