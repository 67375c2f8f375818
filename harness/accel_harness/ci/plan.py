"""The plan: the jobs of one event, and what the gate reads back from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from accel_harness import plain_data
from accel_harness.ci.github.event import WorkflowEvent
from accel_harness.ci.jobs import MOST_JOBS, Job, every_job
from accel_harness.ci.json_file import read_json
from accel_harness.ci.runners import is_standard
from accel_harness.config.declaration import Config
from accel_harness.errors import HarnessError
from accel_harness.hardware.registry import lookup_backend

_UNTOUCHED = "the pull request changes no file that its `if-changed` matches"


@dataclass(frozen=True)
class Expected:
    """What the gate needs to know of a planned test job. With no package it stands for all."""

    name: str
    backend: str
    package: str | None
    python: str
    torch: str | None
    allow_failure: bool
    outside: bool  # the workflow does not start it
    command: str = field(compare=False)

    @classmethod
    def of(cls, job: Job) -> Expected:
        """Describe a declared test job as the plan does."""
        assert job.backend is not None
        return cls(
            name=job.name,
            backend=job.backend,
            package=job.package,
            python=job.python,
            torch=job.torch,
            allow_failure=job.settings.allow_failure,
            outside=job.runner.is_outside,
            command=job.command,
        )


def plan(config: Config, event: WorkflowEvent | None = None) -> list[Job]:
    """The jobs that run for this event, or all of them. Only `if-changed` may leave it with no test job."""
    declared = every_job(config)
    jobs = [job for job in declared if not why_deferred(config, job, event)]
    if not any(job.is_required_test for job in jobs):
        if any(job.is_required_test and why_deferred(config, job, event) == _UNTOUCHED for job in declared):
            return [job for job in jobs if job.backend is None]
        raise HarnessError(f"{config.place('ci')}: {_why_nothing_is_tested(config, declared, event)}")
    if len(jobs) > MOST_JOBS:
        advice = "use `exclude`, or fewer Pythons, torch versions, suites or shards"
        cause = f"the plan has {len(jobs)} jobs, and GitHub allows {MOST_JOBS}"
        raise HarnessError(f"{config.place('ci')}: {cause}; {advice}")
    return jobs


def why_deferred(config: Config, job: Job, event: WorkflowEvent | None) -> str | None:
    """Say why this event does not run the job, if it does not."""
    if event is None:
        return None
    if event.from_fork and is_kept_from_forks(config, job):
        return "its runner is kept from forks' pull requests"
    when = job.settings.when
    if when and not any(map(event.meets, when)):
        return f"it runs on {' or '.join(when)}"
    if when and event.from_fork and not is_standard(job.runner) and not any(map(event.has_just_met, when)):
        return "a label approves only the commit of a fork that it is added on; remove it and add it again"
    if event.pull_request and event.pull_request.state == "closed" and _is_costly(job):
        return "the pull request is closed"
    if job.settings.if_changed in event.untouched_filters:
        return _UNTOUCHED
    return None


def is_kept_from_forks(config: Config, job: Job) -> bool:
    """Whether a fork's pull request goes without this job. A lint job follows cpu."""
    return not is_standard(job.runner) and not config.of(job.backend or "cpu").forks


def read_plan(path: Path) -> list[Expected]:
    """Read the test jobs from what `harness matrix --json` printed."""
    return read_json(
        path, _test_jobs, name="plan", kind="a plan", advice="write one with `harness matrix --json`"
    )


@dataclass(frozen=True)
class _Entry:
    backend: str | None  # None for a lint job


@dataclass(frozen=True)
class _Matrix:
    include: Sequence[object]


def _test_jobs(document: object) -> list[Expected]:
    jobs = []
    for entry in plain_data.decode(_Matrix, document).include:
        if plain_data.decode(_Entry, entry).backend:
            jobs.append(plain_data.decode(Expected, entry))
    return jobs


def _is_costly(job: Job) -> bool:
    """Whether it takes a GPU, or any runner that is not free."""
    return not is_standard(job.runner) or (
        job.backend is not None and lookup_backend(job.backend).needs_runner
    )


def _why_nothing_is_tested(config: Config, declared: list[Job], event: WorkflowEvent | None) -> str:
    tests = [job for job in declared if job.backend]
    required = [job for job in tests if job.is_required_test]
    if not tests:
        return "the plan has no test job; declare cpu or a backend with runs-on, and check `exclude`"
    if not required:
        return "the plan has no test job that must pass; take `allow-failure` off one"
    first = required[0]
    why = why_deferred(config, first, event)
    advice = "let one job run on every event, with no `when`, and on a standard runner or with `forks = true`"
    return f"the plan has no test job that must pass for this event ({first.name}: {why}); {advice}"
