"""What a user should know of a declaration that works: jobs that it lacks, and tables that do nothing."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from accel_harness.ci import jobs as expansion
from accel_harness.ci.axes import MatrixPoint, fits, matches, packages, spellings
from accel_harness.ci.github.event import WorkflowEvent
from accel_harness.ci.github.payload import PullRequest
from accel_harness.ci.jobs import Job
from accel_harness.ci.plan import why_deferred
from accel_harness.ci.runners import is_standard, with_pinned_image
from accel_harness.config.ci_table import JobSelector
from accel_harness.config.declaration import Config
from accel_harness.errors import quoted, spelling_hint
from accel_harness.hardware.registry import lookup_backend

_LONGEST_HOSTED_JOB = 360  # minutes


def remarks(config: Config, event: WorkflowEvent | None = None) -> list[str]:
    """List them, each once."""
    jobs = expansion.every_job(config)
    matrix = [axes for package in packages(config) for axes in expansion.matrix_points(config, package)]
    included = [axes for each in config.ci.include for axes in expansion.included_points(config, each)]
    found = [
        *_about_runners(config, [*matrix, *included]),
        *_unsupported(config, matrix),
        *_deferred(config, jobs, event),
        *_missing_paths(config, jobs),
        *_missing_filter_paths(config),
        *_time_limits(config, jobs),
        *_selection_without_baseline(config, jobs),
        *_undeclared_backends(config),
        *_idle_selectors(config, matrix, included),
    ]
    if event is None:
        found += _events_without_tests(config, jobs)
    return list(dict.fromkeys(found))


def _about_runners(config: Config, points: Sequence[MatrixPoint]) -> Iterator[str]:
    for backend in config.backends:
        runners = {expansion.runner_for(config, axes) for axes in points if axes.backend == backend}
        image = lookup_backend(backend).hosted_image
        if runners == {None}:
            advice = f"set runs-on in [tool.harness.backend.{backend}]"
            if image:
                advice += f' ("{image}" is hosted)'
            yield f"{backend} has no runner, and so no job; {advice}"
        for runner in {*runners, config.of(backend).runs_on}:
            if runner is not None and with_pinned_image(backend, runner) != runner:
                [latest] = runner.labels
                yield f"{backend} runs on {image} in place of {latest}, whose GPU changes with the image"


def _unsupported(config: Config, matrix: Sequence[MatrixPoint]) -> Iterator[str]:
    for axes in matrix:
        runner = expansion.runner_for(config, axes)
        if runner is None or expansion.is_excluded(config, axes):
            continue
        if why := expansion.why_unsupported(axes, runner):
            yield f"{axes.backend} is left out of part of the matrix: {why}"


def _deferred(config: Config, jobs: Sequence[Job], event: WorkflowEvent | None) -> Iterator[str]:
    """Name the backend where all its jobs are deferred, and otherwise each job."""
    reasons = {job.name: why_deferred(config, job, event) for job in jobs}
    running = {job.backend for job in jobs if not reasons[job.name]}
    for job in jobs:
        if reasons[job.name]:
            subject = job.name if job.backend in running else job.backend or "lint"
            yield f"{subject} is deferred: {reasons[job.name]}"


def _events_without_tests(config: Config, jobs: Sequence[Job]) -> Iterator[str]:
    """The plan refuses such an event, and it is better to hear of that before it happens."""
    required = [job for job in jobs if job.is_required_test]
    pull_request = PullRequest()
    events = {
        "a pull request": WorkflowEvent(pull_request),
        "a fork's pull request": WorkflowEvent(pull_request, from_fork=True),
        "a push to the default branch": WorkflowEvent(pushed=True, pushed_to_default=True),
    }
    for name, event in events.items():
        reasons = [why_deferred(config, job, event) for job in required]
        if reasons and all(reasons):
            cause = f"{name} would fail, since it has no test job that must pass"
            yield f"warning: {config.place('ci')}: {cause} ({required[0].name}: {reasons[0]})"


def _missing_paths(config: Config, jobs: Sequence[Job]) -> Iterator[str]:
    for job in jobs:
        paths = [("ci.packages", "."), ("ci", job.settings.working_directory)]
        if job.suite is not None:
            paths += [(f"ci.suites.{job.suite}", path) for path in config.ci.suite_paths(job.suite)]
        for key, path in paths:
            place = config.root / job.package / path.partition("::")[0]
            if not os.access(place, os.F_OK):
                advice = "correct the path, or use `exclude`"
                yield f"warning: {config.place(key)}: {place} does not exist, so its jobs will fail; {advice}"
                if key == "ci.packages":
                    break  # and so nothing inside it exists


def _missing_filter_paths(config: Config) -> Iterator[str]:
    """A misspelt folder in `if-changed` would keep a job from pull requests for good."""
    for key, settings in config.ci.settings_tables():
        for pattern in settings.if_changed:
            folders = itertools.takewhile(lambda part: not re.search(r"[*?\[]", part), pattern.split("/"))
            if not pattern.startswith("!") and not os.access(config.root.joinpath(*folders), os.F_OK):
                yield f"warning: {config.place(key)}.if-changed: {quoted(pattern)} matches no file"


def _time_limits(config: Config, jobs: Sequence[Job]) -> Iterator[str]:
    if any(is_standard(job.runner) and job.settings.timeout_minutes > _LONGEST_HOSTED_JOB for job in jobs):
        cause = f"GitHub's own runners cancel a job after {_LONGEST_HOSTED_JOB} minutes"
        yield f"warning: {config.place('ci')}: {cause}, whatever `timeout-minutes` says"


def _selection_without_baseline(config: Config, jobs: Sequence[Job]) -> Iterator[str]:
    push = WorkflowEvent(pushed=True, pushed_to_default=True)
    for name, table in config.backend.items():
        own = [job for job in jobs if job.backend == name]
        if table.select == "changed" and own and all(why_deferred(config, job, push) for job in own):
            cause = f"no push runs {name}, so pull requests have no baseline and run every test"
            yield f"warning: {config.place(f'backend.{name}.select')}: {cause}; add default-branch to `when`"


def _undeclared_backends(config: Config) -> Iterator[str]:
    """A backend's other keys also serve `--harness-backends`, which can name one that is not declared."""
    for name, table in config.backend.items():
        if name not in config.backends and (table.runs_on or table.when or table.forks or table.torch_index):
            place = config.place(f"backend.{name}")
            yield f"warning: {place}: {name} has no job and no session, because it is not in `backends`"


def _idle_selectors(
    config: Config, matrix: Sequence[MatrixPoint], included: Sequence[MatrixPoint]
) -> Iterator[str]:
    for index, selector in enumerate(config.ci.exclude):
        for cause in _why_idle(config, selector, matrix):
            yield f"warning: {config.place(f'ci.exclude[{index}]')}: {cause}"
    remaining = [axes for axes in matrix if not expansion.is_excluded(config, axes)]
    for index, override in enumerate(config.ci.override):
        for cause in _why_idle(config, override.match, [*remaining, *included]):
            yield f"warning: {config.place(f'ci.override[{index}].match')}: {cause}"


def _why_idle(config: Config, selector: JobSelector, points: Sequence[MatrixPoint]) -> list[str]:
    """Name each value that no job has; or else say that no job has them all together."""
    points = [*points, *(replace(axes, runner=expansion.runner_for(config, axes)) for axes in points)]
    causes = []
    for axis, patterns in selector.named_axes().items():
        values = list(dict.fromkeys(value for axes in points for value in spellings(config, axes, axis)))
        for pattern in patterns:
            if not fits(pattern, values):
                hint = spelling_hint(pattern, values) if axis in ("os", "package", "suite") else ""
                present = ", ".join(values) or "none"
                causes.append(f"{axis} = {quoted(pattern)} matches no job; {hint}(the jobs have: {present})")
    if not causes and not any(matches(config, selector, axes) for axes in points):
        causes.append("it matches no job, since none has all of these values")
    return causes
