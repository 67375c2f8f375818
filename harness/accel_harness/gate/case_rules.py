"""Which of the gate's lists a case goes on, if any. docs/gate.md says what each list means."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Sequence

from accel_harness.gate.allowances import Allowances
from accel_harness.gate.expectations import Expectations, kind_of
from accel_harness.gate.host_ids import HostIds
from accel_harness.gate.lists import GateList
from accel_harness.gate.runners import Runners, is_simulators_conflict
from accel_harness.hardware.facts import ReasonCode
from accel_harness.records.lines import Outcome
from accel_harness.records.merge import Merged, MergedCase
from accel_harness.records.node_ids import without_backend
from accel_harness.records.record import Result


class CaseSorter:
    """Sorts the cases of one merge.

    There are three kinds: those that executed on a real backend or on `sim`, those that executed only on
    a simulator of a real backend, such as simcuda, and those that executed nowhere.
    """

    def __init__(
        self,
        merged: Merged,
        expected: Expectations,
        allowances: Allowances,
        host_ids: HostIds,
        runners: Runners,
    ) -> None:
        self._merged = merged
        self._allowances = allowances
        self._host_ids = host_ids
        self._required = frozenset(expected.require)
        self._runners = runners
        self._deferred = Runners.of_jobs(expected.deferred)

    def list_for(self, case: MergedCase) -> GateList | None:
        """The list for a case that did not fail. None if it ran and there is nothing more to say."""
        simulators = set()
        has_real_result = False
        for result in case.results:
            if not result.executed:
                continue
            if result.backend and kind_of(result.backend).simulates:
                simulators.add(result.backend)
            else:
                has_real_result = True

        if has_real_result and not (simulators and self._is_another_case_on_cpu(case)):
            return _list_for_executed(case)
        if simulators:
            return self._list_for_simulated(case, simulators)
        if _failed_in_setup_as_expected(case) or self._exists_on_no_runner(case):
            return None
        return self._list_for_unrun(case, case.results)

    def _is_another_case_on_cpu(self, case: MergedCase) -> bool:
        """Whether the id means a GPU case on a simulator, and ran on no GPU but only as some CPU case."""
        if case.planned.backends is not None or not any(result.allocated for result in case.results):
            return False
        for result in case.results:
            if result.executed and result.backend:
                kind = kind_of(result.backend)
                if kind.real and kind.gpu:
                    return False
        return self._host_ids.is_renumbered(case)

    def _exists_on_no_runner(self, case: MergedCase) -> bool:
        """Whether only a machine that could not run it has an id like this."""
        if self._host_ids.is_stray_placeholder(case):
            return True
        backends = case.planned.backends
        return bool(backends) and all(self._host_ids.does_not_exist_on(case, name) for name in backends or ())

    def _list_for_simulated(self, case: MergedCase, simulators: set[str]) -> GateList | None:
        backends = case.planned.backends
        if backends is None and self._is_renumbered_cpu_case(case):
            return None
        hardware = {str(kind_of(name).simulates) for name in simulators}
        has_real_runner = any(self._runners.has(name, case.package) for name in hardware)

        if backends is not None and simulators.issuperset(backends):
            # The hardware has a case with an id of its own, which is judged by itself.
            if has_real_runner or self._executed_on_a_real_backend(case):
                return _list_for_executed(case)
            return GateList.SIMULATED_ONLY

        # The hardware shares this id. If it ran or is required, the simulator's result excuses nothing.
        is_required = not hardware.isdisjoint(self._required)
        if not (has_real_runner or is_required):
            return GateList.SIMULATED_ONLY
        if all(self._host_ids.does_not_exist_on(case, name) for name in hardware):
            return GateList.SIMULATED_ONLY
        others = [result for result in case.results if result.backend not in simulators]
        return self._list_for_unrun(case, others, simulators, is_required=is_required)

    def _is_renumbered_cpu_case(self, case: MergedCase) -> bool:
        """Whether it never touched the simulated device, and cpu has it under some other id."""
        if any(result.executed and result.allocated is not False for result in case.results):
            return False
        return self._host_ids.does_not_exist_on(case, "cpu")

    def _list_for_unrun(
        self,
        case: MergedCase,
        results: Sequence[Result],
        ignored: Collection[str] = (),
        *,
        is_required: bool = False,
    ) -> GateList:
        """The list for a case that executed nowhere, unless on the `ignored` backends."""
        backends = [name for name in self._backends_of(case) if name not in ignored]
        limited = backends_at_limit(results) | _backends_with_known_failure(results)
        able = [name for name in backends if self._runners.has(name, case.package) and name not in limited]
        results = [result for result in results if not _is_conflict(result)]

        if self._allowances.allow(case.package, case.id, case) or _is_suppressed_on_purpose(results, able):
            return GateList.ALLOWED

        is_plain = case.planned.backends is None
        if is_required or not self._required.isdisjoint(["cpu"] if is_plain else backends):
            return GateList.RAN_NOWHERE

        for name in backends:
            if name not in able and self._deferred.has(name, case.package):
                return GateList.DEFERRED  # that backend may be the one that meets its needs

        if backends and limited.issuperset(backends):
            # simcuda's case has a twin on cuda. A case of sim passes only if its test ran on a real backend.
            has_twin = all(kind_of(name).simulates for name in backends)
            if has_twin or self._executed_on_a_real_backend(case):
                return GateList.AT_LIMIT
            return GateList.SKIPPED_EVERYWHERE

        if backends and not able:
            return GateList.NO_RUNNER
        return _list_for_unrun_with_a_runner(case, results)

    def _backends_of(self, case: MergedCase) -> Sequence[str]:
        """The backends of which a case needs one. A plain test needs none, once any run could take it."""
        if case.planned.backends is not None:
            return case.planned.backends
        if case.results or case.in_other_shard or case.deselected_by_user:
            return ()
        if any(kind_of(name).runs_plain_tests for name in self._runners.backends):
            return ()
        return ("cpu",)

    def _executed_on_a_real_backend(self, case: MergedCase) -> bool:
        """Whether another case of the same test did."""
        for name in case.planned.backends or ():
            if (case.package, without_backend(case.id, name)) in self._tests_on_real_backends:
                return True
        return False

    @functools.cached_property
    def _tests_on_real_backends(self) -> set[tuple[str, str]]:
        tests = set()
        for case in self._merged.cases():
            if case.planned.backends is None:
                continue
            for result in case.results:
                if result.executed and result.backend and kind_of(result.backend).real:
                    tests.add((case.package, without_backend(case.id, result.backend)))
        return tests


def backends_at_limit(results: Sequence[Result]) -> set[str]:
    """The simulators that met a limit in these results of a case, and executed it in none."""
    limited = set()
    for result in results:
        if result.at_limit and result.backend:
            limited.add(result.backend)
        for name, reason in result.reasons:
            if name and reason.code == ReasonCode.UNMET and kind_of(name).simulates:
                limited.add(name)  # it simulates a smaller GPU than the test asks for
    if limited:
        limited -= {result.backend for result in results if result.executed}
    return limited


def _list_for_executed(case: MergedCase) -> GateList | None:
    """A case that asked for a GPU is listed if it passed, and is known never to have allocated there."""
    if case.planned.backends is None:
        return None
    listed = None
    for result in case.results:
        if result.outcome is Outcome.PASSED and result.backend and kind_of(result.backend).gpu:
            if result.allocated is not False:
                return None
            listed = GateList.UNUSED_DEVICE
    return listed


def _list_for_unrun_with_a_runner(case: MergedCase, results: Sequence[Result]) -> GateList:
    if any(result.reasons for result in results):
        return GateList.RAN_NOWHERE  # suppressed by a job that had its backend
    if results:
        return GateList.SKIPPED_EVERYWHERE
    if case.in_other_shard:
        return GateList.RAN_NOWHERE  # every shard left it to another
    return GateList.DESELECTED_EVERYWHERE


def _failed_in_setup_as_expected(case: MergedCase) -> bool:
    """Such a case is shown as a known failure. A simulator's does not excuse the hardware's."""
    for name in _backends_with_known_failure(case.results):
        if case.planned.backends == (name,) or not kind_of(name).simulates:
            return True
    return False


def _backends_with_known_failure(results: Iterable[Result]) -> set[str]:
    return {result.backend for result in results if result.known_failure and result.backend}


def _is_conflict(result: Result) -> bool:
    return bool(result.reasons) and all(is_simulators_conflict(*each) for each in result.reasons)


def _is_suppressed_on_purpose(results: Iterable[Result], able: Sequence[str]) -> bool:
    """Whether `suppress_on` keeps the case off every backend that could have run it."""
    declared = backends_with_suppress_on(results)
    return bool(declared) and declared.issuperset(able)


def backends_with_suppress_on(results: Iterable[Result]) -> set[str]:
    """The backends from which a mark keeps the case that has these results."""
    declared = set()
    for result in results:
        for name, reason in result.reasons:
            if name and reason.code == ReasonCode.DECLARED:
                declared.add(name)
    return declared
