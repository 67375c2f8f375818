"""Find the tests that executed on a backend in the baseline, still exist, and no longer execute there."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from accel_harness.gate.allowances import Allowances
from accel_harness.gate.case_rules import backends_with_suppress_on
from accel_harness.gate.evidence import results_by_backend
from accel_harness.gate.expectations import Expectations
from accel_harness.gate.host_ids import differ_by_number
from accel_harness.gate.job_rules import missing_jobs
from accel_harness.gate.runners import usable_backends
from accel_harness.gate.source_tests import SourceTests
from accel_harness.hardware.facts import describe_reasons
from accel_harness.records.checkout import Checkout
from accel_harness.records.lines import BAD, NeverRuns
from accel_harness.records.merge import Merged, MergedCase
from accel_harness.records.node_ids import enclosing_nodes, file_of, function_of
from accel_harness.records.record import Record


class Lost(NamedTuple):
    """One test on one backend."""

    package: str
    id: str
    backend: str
    why: str


class LostTests:
    """Compares one merge with its baseline. With no checkout, only records can show that a test exists."""

    def __init__(
        self, merged: Merged, baseline: Merged, expected: Expectations, checkout: Checkout | None
    ) -> None:
        self._merged = merged
        self._baseline = baseline
        self._expected = expected
        self._source = SourceTests(checkout)
        self._runs_of = functools.cache(self._find_runs)
        self._functions = functools.cache(_ids_by_function)
        self._is_renumbered = functools.cache(self._check_renumbered)

    def find(self, allowances: Allowances) -> Iterator[Lost]:
        """Yield each lost test, once for each backend that has lost it."""
        deferred = {job.name for job in self._expected.deferred}
        for before in self._baseline.cases():
            backends = set()
            for result in before.results:
                if result.executed and result.backend and result.record.job not in deferred:
                    backends.add(result.backend)
            now = self._merged.packages.get(before.package, {}).get(before.id)
            for backend in sorted(backends):
                why = self._why_lost(before, now, backend)
                if why is not None and not allowances.allow(before.package, before.id, now, backend):
                    yield Lost(before.package, before.id, backend, why)

    def _why_lost(self, before: MergedCase, now: MergedCase | None, backend: str) -> str | None:
        if now and _is_accounted_for(now, backend):
            return None
        package, node = before.package, before.id
        runs = self._runs_of(package, backend)
        if not runs or self._failed_to_collect(package, node):
            return None  # the gate has its own words for that
        if self._is_renumbered(package, function_of(node), backend) or self._source.is_skipped(package, node):
            return None

        if now and (results := results_by_backend(now).get(backend)):
            return results[0].text or describe_reasons(results[0].reasons)
        if now and any(node in run.cases for run in runs):
            return "its backend's jobs collect it, and none selects it"
        if now is None and not self._still_exists(package, node):
            return None
        for run in runs:
            for collector in enclosing_nodes(node) & run.uncollected.keys():
                return run.uncollected[collector].text
        return "it still exists, but none of its backend's jobs collects it"

    def _find_runs(self, package: str, backend: str) -> list[Record]:
        """The runs of a backend's jobs. Empty unless all of those jobs ran."""
        planned = [job for job in self._expected.plan or () if job.backend == backend]
        if missing_jobs(planned, self._merged.records):
            return []
        runs = []
        for record in self._merged.records:
            has_backend = record.home == backend or backend in usable_backends(record)
            if record.package == package and has_backend:
                runs.append(record)
        return runs

    def _failed_to_collect(self, package: str, node: str) -> bool:
        for error in self._merged.collection_errors:
            if error.record.package == package and (not error.id or error.id in enclosing_nodes(node)):
                return True
        return False

    def _check_renumbered(self, package: str, function: str, backend: str) -> bool:
        """Whether a function's numbered ids have shifted, and no more of them go unexecuted than before."""
        ids_now = self._functions(self._merged, package).get(function, set())
        ids_before = self._functions(self._baseline, package)[function]
        if not differ_by_number([ids_now, ids_before]):
            return False
        now = [self._merged.packages[package][node] for node in ids_now]
        before = [self._baseline.packages[package][node] for node in ids_before]
        return _count_unexecuted(now, backend) <= _count_unexecuted(before, backend)

    def _still_exists(self, package: str, node: str) -> bool:
        """For a test that no run lists."""
        cases = self._merged.packages[package]
        for sibling in self._functions(self._merged, package).get(function_of(node), ()):
            if cases[sibling].planned.never_runs is not NeverRuns.NO_PARAMETERS:
                return False  # its function has other parameters now
        runs = [record for record in self._merged.records if record.package == package]
        if any(run.collected_from(file_of(node)) for run in runs):
            its_class = function_of(node).rpartition("::")[0]
            is_class_empty = not any(run.collected_from(its_class) for run in runs)
            return self._source.defines(package, node) or (
                is_class_empty and self._source.may_inherit(package, node)
            )
        if self._source.is_unknown:
            return any(not enclosing_nodes(node).isdisjoint(run.uncollected) for run in runs)
        return self._source.may_define(package, node)


def _is_accounted_for(case: MergedCase, backend: str) -> bool:
    """Whether it executed on the backend, fails in plain sight, or is kept off it by a mark."""
    if _executed_on(case, backend) or case.status in BAD:
        return True
    if case.planned.never_runs is NeverRuns.SKIP_MARK:
        return True
    if case.planned.backends is not None and backend not in case.planned.backends:
        return True
    if any(result.known_failure and result.backend == backend for result in case.results):
        return True
    return backend in backends_with_suppress_on(case.results)


def _executed_on(case: MergedCase, backend: str) -> bool:
    return any(result.executed and result.backend == backend for result in case.results)


def _count_unexecuted(cases: Iterable[MergedCase], backend: str) -> int:
    count = 0
    for case in cases:
        is_of_backend = case.planned.backends is None or backend in case.planned.backends
        if is_of_backend and not _executed_on(case, backend):
            count += 1
    return count


def _ids_by_function(merged: Merged, package: str) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for node in merged.packages[package]:
        found.setdefault(function_of(node), set()).add(node)
    return found
