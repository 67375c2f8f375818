"""What the gate holds the records to."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from accel_harness.cases.rules import is_accelerator
from accel_harness.ci.plan import Expected
from accel_harness.gate.allowances import Entry
from accel_harness.hardware.registry import lookup_backend
from accel_harness.records.record import Record


@dataclass(frozen=True)
class Expectations:
    """What should have happened. `plan` is None when there is no plan to hold the records to."""

    plan: Sequence[Expected] | None = None
    deferred: Sequence[Expected] = ()  # the declared jobs that this run's plan left out
    backends: Sequence[str] = ()  # the declared ones
    packages: Sequence[str] = ()  # the declared ones, if there are several
    allow_unrun: Sequence[Entry] = ()
    files_in_no_suite: Sequence[tuple[str, str]] = ()  # each with its package
    strict: bool = False
    require: Collection[str] = ()  # backends whose every case must execute, with or without a runner
    may_fail: Collection[str] = ()  # the names of the jobs with `allow-failure`
    baseline: Sequence[Record] | None = None  # the records of an earlier commit


@dataclass(frozen=True)
class BackendKind:
    """What the gate asks of a backend, kept as data because it asks for every case."""

    real: bool
    gpu: bool
    needs_runner: bool
    simulates: str | None
    runs_plain_tests: bool
    is_accelerator: bool


@functools.cache
def kind_of(name: str) -> BackendKind:
    """Describe the backend that a record or a plan names."""
    backend = lookup_backend(name)
    return BackendKind(
        real=backend.real,
        gpu=backend.gpu,
        needs_runner=backend.needs_runner,
        simulates=backend.simulates,
        runs_plain_tests=backend.real or backend.whole_process,
        is_accelerator=is_accelerator(backend),
    )
