"""Expand the declaration into every job that it holds, whatever the event."""

from __future__ import annotations

import itertools
import math
import posixpath
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from accel_harness.ci.axes import MatrixPoint, matches, overrides_for, packages, settings_for
from accel_harness.ci.runners import system_of, with_pinned_image
from accel_harness.config.ci_table import Include, torch_release
from accel_harness.config.declaration import Config
from accel_harness.config.job_settings import JobSettings, Runner
from accel_harness.errors import HarnessError, quoted, unknown
from accel_harness.hardware.registry import lookup_backend

MOST_JOBS = 256  # GitHub's limit for one matrix
_MOST_COMBINATIONS = 4096  # before `exclude`
_LINT_RUNNER = Runner(("ubuntu-latest",))  # if all tests run outside: lint has no record to push


@dataclass(frozen=True)
class Job:
    """One named run, which `command` repeats on any machine. A lint job has no backend."""

    name: str
    backend: str | None
    python: str
    runner: Runner
    package: str  # its folder, relative to the declaration
    command: str
    settings: JobSettings
    torch: str | None = None  # a release, "latest" or "nightly"; None for what the project asks for
    suite: str | None = None

    @property
    def is_required_test(self) -> bool:
        """Whether it runs tests and has to pass. Every run of the workflow needs one such job."""
        return self.backend is not None and not self.settings.allow_failure

    @property
    def arguments(self) -> tuple[str, ...]:
        """What its command passes to pytest."""
        if self.backend is None:
            return ()
        words = shlex.split(self.command)
        return tuple(words[words.index("--") + 1 :])

    def command_with(self, session: str) -> str:
        """Its command, with one more session after its own."""
        nox, option, own, *rest = shlex.split(self.command)
        return shlex.join([nox, option, own, session, *rest])


def every_job(config: Config) -> list[Job]:
    """List the lint jobs and the matrix of each package, and then the jobs of `include`."""
    _check_size(config)
    jobs = []
    for package in packages(config):
        if config.ci.lint:
            jobs.append(_lint_job(config, package))
        for axes in matrix_points(config, package):
            jobs.extend(_matrix_jobs(config, axes))
    for index, include in enumerate(config.ci.include):
        try:
            jobs.extend(_included_jobs(config, include))
        except HarnessError as error:
            raise HarnessError(f"{config.place(f'ci.include[{index}]')}: {error}") from None
    _check_names(config, jobs)
    return jobs


def find_job(config: Config, name: str) -> Job | None:
    """The declared job of this name, if there is one."""
    for job in every_job(config):
        if job.name == name:
            return job
    return None


def jobs_that_may_fail(config: Config) -> frozenset[str]:
    """The names of the jobs with `allow-failure`."""
    return frozenset(job.name for job in every_job(config) if job.settings.allow_failure)


def matrix_points(config: Config, package: str) -> Iterator[MatrixPoint]:
    """Yield every combination of the axes, also those that have no runner or are excluded."""
    ci = config.ci
    for python, backend, torch, suite in itertools.product(
        ci.python, config.backends, _or_none(ci.torch), _or_none(list(ci.suites))
    ):
        for runner in _runners(config, backend):
            yield MatrixPoint(backend, package, python, runner, torch, suite)


def included_points(config: Config, include: Include) -> Iterator[MatrixPoint]:
    """Yield the points of one `include`. An axis that it does not name takes its first value."""
    ci, named = config.ci, include.axes
    for package, python, backend, torch, suite in itertools.product(
        [_declared_package(config, each) for each in named.package] or ci.packages[:1],
        named.python or ci.python[:1],
        [_declared("backend", each, config.backends) for each in named.backend] or config.backends[:1],
        named.torch or _or_none(ci.torch)[:1],
        [_declared("suite", each, list(ci.suites)) for each in named.suite] or _or_none(list(ci.suites))[:1],
    ):
        runners: list[Runner | None] = [Runner((label,)) for label in named.os]
        if not runners:
            runners.append(include.settings.runs_on or _runners(config, backend)[0])
        for runner in runners:
            yield MatrixPoint(backend, package, python, runner, torch, suite)


def runner_for(config: Config, axes: MatrixPoint) -> Runner | None:
    """Where this point runs, once the overrides have applied. None if it has nowhere to run."""
    if axes.runner is None:
        # An override for a suite or a Python says nothing about where a GPU is.
        overrides = overrides_for(config, axes)
        if not any(each.match.backend and each.settings.runs_on for each in overrides):
            return None
    return settings_for(config, axes).runs_on


def is_excluded(config: Config, axes: MatrixPoint) -> bool:
    """Whether `exclude` takes this point out. `os` also selects a runner that an override has set."""
    moved = replace(axes, runner=runner_for(config, axes))
    return any(matches(config, each, axes) or matches(config, each, moved) for each in config.ci.exclude)


def why_unsupported(axes: MatrixPoint, runner: Runner) -> str | None:
    """Say why the backend cannot work with this torch or on this runner, if that is known beforehand."""
    backend = lookup_backend(axes.backend)
    release = torch_release(axes.torch)
    if release is not None and release < backend.oldest_torch:
        return "it needs torch {}.{} or newer".format(*backend.oldest_torch)
    if backend.systems and system_of(runner) not in backend.systems:
        return f"it runs only on {' and '.join(backend.systems)}"
    return None


def _runners(config: Config, backend: str) -> Sequence[Runner | None]:
    """The values of the runner axis for one backend. A GPU backend's may be None alone."""
    declared = config.of(backend).runs_on
    if declared is not None:
        return [with_pinned_image(backend, declared)]
    if lookup_backend(backend).needs_runner:
        return [None]
    return _general_runners(config)


def _general_runners(config: Config) -> list[Runner]:
    if config.ci.settings.runs_on:
        return [config.ci.settings.runs_on]
    return [Runner((label,)) for label in config.ci.os]


def _or_none(values: Sequence[str]) -> Sequence[str | None]:
    """An axis that is not declared still has one value."""
    return values or [None]


def _declared(kind: str, written: str, declared: Sequence[str]) -> str:
    for name in declared:
        if name.lower() == written.lower():
            return name
    if kind == "backend":
        raise HarnessError(f"the backend {written!r} has no session; add it to `backends` in [tool.harness]")
    raise unknown(kind, written, declared)


def _declared_package(config: Config, written: str) -> str:
    for folder, short_name in packages(config).items():
        if short_name.lower() == written.lower():
            return folder
    return _declared("package", written, config.ci.packages)


def _lint_job(config: Config, package: str) -> Job:
    ci = config.ci
    runners = (runner for runner in _general_runners(config) if not runner.is_outside)
    return Job(
        name=_in_package(config, package, "lint"),
        backend=None,
        python=ci.python[-1],
        runner=next(runners, _LINT_RUNNER),
        package=package,
        command=shlex.join(["nox", "-s", _session(config, package, "lint")]),
        settings=JobSettings(env=ci.settings.env, timeout_minutes=ci.settings.timeout_minutes),
    )


def _matrix_jobs(config: Config, axes: MatrixPoint) -> list[Job]:
    runner = runner_for(config, axes)
    if runner is None or is_excluded(config, axes) or why_unsupported(axes, runner):
        return []
    runner = with_pinned_image(axes.backend, runner)
    name = _usual_name(config, axes, runner)
    return _shards(config, name, axes, runner, settings_for(config, axes), config.ci.shards)


def _included_jobs(config: Config, include: Include) -> Iterator[Job]:
    for axes in included_points(config, include):
        runner = runner_for(config, axes)
        if include.axes.os or include.settings.runs_on:
            runner = axes.runner  # no override moves a job that says where it runs
        if runner is None:
            raise HarnessError(f"{axes.backend} has no runner; give this job `runs-on`")
        if why := why_unsupported(axes, runner):
            raise HarnessError(f"{axes.backend} cannot run this job: {why}")
        runner = with_pinned_image(axes.backend, runner)
        settings = settings_for(config, axes).updated(include.settings)
        name = _included_name(config, include, axes, runner)
        yield from _shards(config, name, axes, runner, settings, include.shards)


def _name_parts(config: Config, axes: MatrixPoint, runner: Runner) -> dict[str, str | None]:
    """What each axis adds to a job's name."""
    torch = None
    if torch_release(axes.torch):
        torch = f"torch{axes.torch}"
    elif axes.torch:
        torch = f"torch-{axes.torch}"
    return {
        "package": packages(config)[axes.package],
        "python": f"py{axes.python}",
        "os": "-".join(runner.words),
        "backend": axes.backend,
        "torch": torch,
        "suite": axes.suite,
    }


def _usual_name(config: Config, axes: MatrixPoint, runner: Runner) -> str:
    parts = _name_parts(config, axes, runner)
    del parts["package"]
    return _in_package(config, axes.package, "-".join(filter(None, parts.values())))


def _included_name(config: Config, include: Include, axes: MatrixPoint, runner: Runner) -> str:
    """Its own name, followed by the values that tell its several jobs apart."""
    if include.name is None:
        return _usual_name(config, axes, runner)
    parts = _name_parts(config, axes, runner)
    varying = [parts[axis] for axis, values in include.axes.named_axes().items() if len(values) > 1]
    return "-".join(filter(None, [include.name, *varying]))


def _in_package(config: Config, package: str, name: str) -> str:
    short_name = packages(config)[package]
    return f"{short_name} / {name}" if short_name else name


def _session(config: Config, package: str, name: str) -> str:
    short_name = packages(config)[package]
    return f"{name}({short_name})" if short_name else name


def _shards(
    config: Config, name: str, axes: MatrixPoint, runner: Runner, settings: JobSettings, total: int
) -> list[Job]:
    """The job for one point, or one for each of its shards."""
    assert axes.python is not None
    session = _session(config, axes.package, f"tests-{axes.backend}")
    nox = ["nox", "-s", session, "--force-python", axes.python]
    suite = _suite_arguments(config, axes.suite, settings.working_directory)
    jobs = []
    for shard in range(1, total + 1):
        full_name, options = name, []
        if total > 1:
            full_name, options = f"{name}-{shard}of{total}", [f"--harness-shard={shard}/{total}"]
        job = Job(
            name=full_name,
            backend=axes.backend,
            python=axes.python,
            runner=runner,
            package=axes.package,
            command=shlex.join([*nox, "--", f"--harness-job={full_name}", *options, *suite]),
            settings=replace(settings, runs_on=runner),
            torch=axes.torch,
            suite=axes.suite,
        )
        jobs.append(job)
    return jobs


def _suite_arguments(config: Config, suite: str | None, working_directory: str) -> Sequence[str]:
    """A suite's paths are written from the package, and pytest takes them from the folder that it runs in."""
    if suite is None:
        return ()
    words = config.ci.suites[suite]
    if working_directory == ".":
        return words
    paths = config.ci.suite_paths(suite)
    moved = []
    for written in paths:
        path, separator, node = written.partition("::")
        moved.append(posixpath.relpath(path, working_directory) + separator + node)
    return [*moved, *words[len(paths) :]]


def _check_size(config: Config) -> None:
    """Count the combinations without listing them, which for millions would take hours."""
    ci = config.ci
    axes = (ci.packages, ci.python, ci.torch, ci.suites)
    runners = sum(len(_runners(config, backend)) for backend in config.backends)
    count = math.prod(len(values) or 1 for values in axes) * runners * ci.shards
    for include in ci.include:
        count += math.prod(map(len, include.axes.named_axes().values())) * include.shards
    if count > _MOST_COMBINATIONS:
        cause = f"its axes have more than {_MOST_COMBINATIONS} combinations, the limit before `exclude`"
        advice = f"GitHub allows {MOST_JOBS} jobs, so use fewer Pythons, torch versions, suites or shards"
        raise HarnessError(f"{config.place('ci')}: {cause}; {advice}")


def _check_names(config: Config, jobs: Sequence[Job]) -> None:
    for name, count in Counter(job.name for job in jobs).items():
        if count > 1:
            advice = "give an `include` a `name` of its own, or rename a suite or a runner"
            raise HarnessError(f"{config.place('ci')}: {count} jobs would be named {quoted(name)}; {advice}")
