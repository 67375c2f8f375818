"""Find the jobs and the backends that ended well, but show no use of their device.

The rules are the same for a real accelerator and a simulated one.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from accel_harness.ci.plan import Expected
from accel_harness.gate.evidence import BackendEvidence
from accel_harness.gate.expectations import Expectations, kind_of
from accel_harness.gate.job_rules import how_it_broke
from accel_harness.gate.runners import named_backends
from accel_harness.records.lines import BAD, Outcome
from accel_harness.records.merge import Merged, MergedCase
from accel_harness.records.record import Record, Result


class IdleBackend(NamedTuple):
    """An accelerator backend on which no case used the device."""

    name: str
    why: str
    is_excused: bool  # its user narrowed every run of it, so this does not fail the gate


class IdleJob(NamedTuple):
    """A job that shows no use of its backend."""

    backend: str
    problem: str


class IdleCheck:
    """Looks through one merge for evidence that backends were used."""

    def __init__(self, merged: Merged, expected: Expectations) -> None:
        self._merged = merged
        self._required = expected.require
        self._plan: Sequence[Expected] = expected.plan or ()
        self._is_gpu_case = functools.cache(_is_gpu_case)  # every job of a backend asks it of the same cases

    def idle_backends(self, evidence: Mapping[str, BackendEvidence]) -> Iterator[IdleBackend]:
        """Yield each accelerator that was planned, was named or executed cases, and was never used."""
        planned = {job.backend for job in self._plan}
        jobs = {record.job for record in self._merged.records}
        planned_and_ran = {job.backend for job in self._plan if job.name in jobs}
        for backend in sorted(planned | evidence.keys()):
            counts = evidence.get(backend, BackendEvidence())
            if counts.allocated or True in counts.carried or not kind_of(backend).is_accelerator:
                continue
            runs = self._runs_of(backend)
            if not runs and backend not in planned_and_ran:
                continue
            if not counts.has_run and self._fails_anyway(runs):
                continue
            may_have_used = counts.uncounted or None in counts.carried
            if may_have_used and (backend not in planned or self._executed_a_gpu_case(backend)):
                continue
            was_promised = backend in planned or backend in self._required
            is_excused = not was_promised and all(run.was_narrowed for run in runs)
            yield IdleBackend(backend, _why_unused(backend, counts), is_excused)

    def idle_jobs(self) -> Iterator[IdleJob]:
        """Yield each job that did not use the backend that it was planned or named for."""
        jobs: dict[str, list[Record]] = {}
        for record in self._merged.records:
            jobs.setdefault(record.label, []).append(record)
        planned = {job.name: job.backend for job in self._plan}
        for name, runs in jobs.items():
            backends = [planned[name]] if name in planned else _named_accelerators(self._latest(runs))
            for backend in backends:
                why = self._why_job_is_idle(runs, backend)
                is_excused = name not in planned and all(run.was_narrowed for run in runs)
                if why is None and not is_excused:
                    why = self._why_its_gpu_cases_are_idle(runs, backend)
                if why and not self._fails_anyway(runs):
                    yield IdleJob(backend, f"{name} {why}")

    def _runs_of(self, backend: str) -> list[Record]:
        """The runs that still count, and that named this backend or executed a case on it."""
        runs = []
        for record in self._merged.records:
            is_named = backend in named_backends(record) and not self._merged.reruns[record]
            if is_named or any(result.executed for _, result in self._results_on([record], backend)):
                runs.append(record)
        return runs

    def _executed_a_gpu_case(self, backend: str) -> bool:
        """Where allocations are not counted, the evidence is a case that cpu cannot run, or skips."""
        results = self._results_on(self._merged.records, backend)
        for case in {case for case, result in results if _may_have_used_its_device(result)}:
            if case.planned.backends is None:
                if _was_skipped_on_cpu(case):
                    return True
            elif "cpu" not in case.planned.backends:
                return True
        return False

    def _why_job_is_idle(self, runs: Sequence[Record], backend: str) -> str | None:
        results = [result for _, result in self._results_on(runs, backend)]
        if not results:
            return _why_empty(self._latest(runs), backend)
        if any(result.executed for result in results):
            return None
        if any(result.at_limit for result in results):
            return f"executed no case on {backend}: each met a limit of the simulator, or skipped itself"
        return f"skipped every case on {backend}"

    def _why_its_gpu_cases_are_idle(self, runs: Sequence[Record], backend: str) -> str | None:
        """A job need not use its GPU if it has no case that is there for the GPU, as one suite may not."""
        if not kind_of(backend).gpu:
            return None
        results = list(self._results_on(runs, backend))
        if any(result.executed and result.allocated for _, result in results):
            return None
        gpu_results = [result for case, result in results if self._is_gpu_case(case, backend)]
        if not gpu_results or any(map(_may_have_used_its_device, gpu_results)):
            return None
        if any(result.executed for result in gpu_results):
            return f"never used its {backend} device: no case allocated anything there"
        return f"skipped every case that needs {backend}"

    def _fails_anyway(self, runs: Sequence[Record]) -> bool:
        """A job that failed says why by itself, and need not be called idle too."""
        for record in runs:
            if any(result.outcome in BAD for result in self._merged.standing[record].values()):
                return True
        if any(record.damage or how_it_broke(record) for record in self._latest(runs)):
            return True
        return any(error.record in runs for error in self._merged.collection_errors)

    def _results_on(self, runs: Sequence[Record], backend: str) -> Iterator[tuple[MergedCase, Result]]:
        for record in runs:
            cases = self._merged.packages[record.package]
            for node, result in self._merged.standing[record].items():
                if result.backend == backend and result.outcome is not Outcome.SUPPRESSED:
                    yield cases[node], result

    def _latest(self, runs: Sequence[Record]) -> list[Record]:
        return [record for record in runs if not self._merged.reruns[record]]


def _why_unused(backend: str, counts: BackendEvidence) -> str:
    if counts.uncounted:
        return f"{backend} is planned, but executed no case that needs it"
    if counts.executed:
        return f"no case used the device on {backend}: {counts.executed} executed, and none allocated there"
    if counts.at_limit:
        return f"no case used the device on {backend}: none executed, and {counts.at_limit} met a limit"
    return f"no case used the device on {backend}: none executed"


def _is_gpu_case(case: MergedCase, backend: str) -> bool:
    """Whether it is there for the GPU. Of a plain test, only its results in other jobs can show that."""
    if case.planned.backends is not None:
        return True
    executed = [result for result in case.results if result.backend == backend and result.executed]
    return any(result.allocated for result in executed) or (bool(executed) and _was_skipped_on_cpu(case))


def _was_skipped_on_cpu(case: MergedCase) -> bool:
    """As it is under `skipif(not torch.cuda.is_available())`."""
    return any(result.outcome is Outcome.SKIPPED and result.backend == "cpu" for result in case.results)


def _may_have_used_its_device(result: Result) -> bool:
    return result.executed and result.allocated is not False


def _named_accelerators(runs: Sequence[Record]) -> list[str]:
    """Naming cpu promises nothing, since it is what a run gets anyway."""
    named: set[str] = set()
    for record in runs:
        named |= named_backends(record)
    return sorted(named - {"cpu"})


def _why_empty(runs: Sequence[Record], backend: str) -> str | None:
    """For a job with no result on its backend, which is fine only if the harness left it none."""
    asked = [record for record in runs if _was_asked_for(record, backend)]
    if not asked:
        others: set[str] = set()
        for record in runs:
            others.update(record.named or record.backends_that_ran())
        return f"is a {backend} job, but ran {' and '.join(sorted(others)) or 'nothing'}"
    for record in asked:
        has_skipped_modules = record.uncollected and record.shard is None
        if record.exit_status == 0 and record.cases and not has_skipped_modules:
            return None
    return f"executed no case on {backend}: it selected none, or their modules skipped themselves"


def _was_asked_for(record: Record, backend: str) -> bool:
    if record.named:
        return backend in record.named
    found = record.hardware.get(backend)
    return backend == record.home or (found is not None and found.usable)
