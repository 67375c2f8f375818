"""Which job a test session stands for: a planned one that its arguments name, or else this machine's."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from accel_harness.ci.axes import MatrixPoint, settings_for
from accel_harness.ci.jobs import Job, every_job, find_job, is_excluded
from accel_harness.config.ci_table import NAMED_TORCH, torch_release
from accel_harness.config.declaration import Config
from accel_harness.config.job_settings import EXPRESSION, JobSettings
from accel_harness.errors import HarnessError
from accel_harness.hardware.registry import lookup_backend

_JOB_OPTION = "--harness-job"
BASELINE_OPTION = "--harness-baseline"
_TORCH_OPTION = "--harness-torch"  # The session's own, which pytest never sees.


@dataclass(frozen=True)
class SessionJob:
    """The torch and the settings of one session, and what is left of its arguments for pytest."""

    torch: str | None
    settings: JobSettings
    arguments: tuple[str, ...]
    is_named: bool = False  # the arguments name a planned job
    job: Job | None = None  # the planned job, if the arguments are exactly its own
    baseline: str | None = None  # the value of --harness-baseline, which is not among `arguments`


def select(config: Config, axes: MatrixPoint, arguments: Sequence[str]) -> SessionJob:
    """`axes` holds the session's backend, package and Python."""
    name, _ = _take_option(arguments, _JOB_OPTION)
    torch, others = _take_option(arguments, _TORCH_OPTION)
    baseline, for_pytest = _take_option(others, BASELINE_OPTION)
    job = find_job(config, name) if name else None
    if job is None:
        axes = replace(axes, torch=_usual_torch(config, axes) if torch is None else _checked(torch))
        return SessionJob(axes.torch, settings_for(config, axes), for_pytest, baseline=baseline)
    if (job.backend, job.package) != (axes.backend, axes.package) or torch is not None:
        # Its record would stand for a job that did not run.
        raise HarnessError(f"the job {job.name!r} is another run than this; its command is: {job.command}")
    is_as_planned = for_pytest == job.arguments and _has_python(job, axes)
    return SessionJob(job.torch, job.settings, for_pytest, True, job if is_as_planned else None, baseline)


def as_outside_jobs(
    config: Config, axes: MatrixPoint, selected: SessionJob, *, will_push: bool
) -> list[SessionJob]:
    """The outside jobs that a session with no arguments stands for: those with its Python and its torch.

    Where the backend has jobs in the workflow too, it stands for them only beside `push`.
    """
    jobs = [job for job in every_job(config) if (job.backend, job.package) == (axes.backend, axes.package)]
    if selected.arguments or not (will_push or all(job.runner.is_outside for job in jobs)):
        return []
    found = []
    for job in jobs:
        if job.runner.is_outside and job.torch == selected.torch and _has_python(job, axes):
            found.append(SessionJob(job.torch, job.settings, job.arguments, True, job, selected.baseline))
    return found


def variables(settings: JobSettings, environ: Mapping[str, str]) -> dict[str, str]:
    """The value that each declared variable has in the session. One that is already set stays."""
    values = {}
    for name, declared in settings.env.items():
        if EXPRESSION in declared:  # Only the workflow can fill it in.
            continue
        values[name] = environ.get(name, declared)
    return values


def _has_python(job: Job, axes: MatrixPoint) -> bool:
    return re.sub(r"^(\d+\.\d+)\.\d+", r"\1", job.python) == axes.python


def _usual_torch(config: Config, axes: MatrixPoint) -> str | None:
    """The first value of the torch axis that the backend supports and `exclude` leaves in."""
    oldest = lookup_backend(axes.backend).oldest_torch
    for torch in config.ci.torch:
        release = torch_release(torch)
        if release and release < oldest:
            continue
        if not is_excluded(config, replace(axes, torch=torch)):
            return torch
    return None


def _checked(torch: str) -> str:
    if torch not in NAMED_TORCH and torch_release(torch) is None:
        raise HarnessError(
            f"{_TORCH_OPTION}: expected a release such as 2.6, latest or nightly, found {torch!r}"
        )
    return torch


def _take_option(arguments: Sequence[str], option: str) -> tuple[str | None, tuple[str, ...]]:
    """The option's last value, and the other arguments."""
    value = None
    others = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument == option:
            value = next(remaining, "")
        elif argument.startswith(f"{option}="):
            value = argument.removeprefix(f"{option}=")
        else:
            others.append(argument)
    return value, tuple(others)
