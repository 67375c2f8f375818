"""Which backends had a job, and so could have run a case."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from accel_harness.ci.plan import Expected
from accel_harness.gate.expectations import Expectations, kind_of
from accel_harness.hardware.facts import Reason, ReasonCode
from accel_harness.records.record import Record


class Runners:
    """The backends that have a runner, each for one package or for all."""

    def __init__(self, places: Iterable[tuple[str, str | None]]) -> None:
        self._places = set(places)  # None stands for every package
        self.backends = {backend for backend, _ in self._places}

    @classmethod
    def of_jobs(cls, jobs: Iterable[Expected]) -> Runners:
        """Those of some declared jobs."""
        return cls((job.backend, job.package) for job in jobs)

    @classmethod
    def of_run(cls, records: Sequence[Record], expected: Expectations) -> Runners:
        """Those of the plan. With no plan, the backends that some run named or found usable."""
        if expected.plan is not None:
            return cls.of_jobs(expected.plan)
        places = []
        for record in records:
            for backend in usable_backends(record):
                places.append((backend, None))
        return cls(places)

    def has(self, backend: str, package: str) -> bool:
        """Whether this backend has a runner for this package."""
        return (backend, package) in self._places or (backend, None) in self._places


def usable_backends(record: Record) -> set[str]:
    """The backends that a run could have used, or that it promised to."""
    usable = set(record.named)
    for name, found in record.hardware.items():
        if found.usable:
            usable.add(name)
    if not record.named:
        # A run detects hardware only once a selected case asks for it, and some backends need none.
        for name in set(record.head.backends) - record.hardware.keys():
            if kind_of(name).real and not kind_of(name).needs_runner:
                usable.add(name)
    return usable - _backends_in_conflict(record)


def named_backends(record: Record) -> set[str]:
    """The backends that a run promised to use."""
    return set(record.named) - _backends_in_conflict(record)


def is_simulators_conflict(backend: str | None, reason: Reason) -> bool:
    """Whether a simulator was passed over as it needs a process of its own. Hardware has no such excuse."""
    return reason.code == ReasonCode.CONFLICT and backend is not None and not kind_of(backend).real


def _backends_in_conflict(record: Record) -> set[str]:
    found = set()
    for result in record.results.values():
        for name, reason in result.reasons:
            if name and is_simulators_conflict(name, reason):
                found.add(name)
    return found
