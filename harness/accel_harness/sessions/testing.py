"""The `tests-BACKEND` sessions."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from pathlib import Path

import nox
import nox.command

from accel_harness.ci.axes import MatrixPoint, packages
from accel_harness.ci.outside import outside_jobs
from accel_harness.config.declaration import Config
from accel_harness.errors import HarnessError
from accel_harness.hardware.backend import Backend
from accel_harness.hardware.machine import Machine
from accel_harness.hardware.registry import load_backend
from accel_harness.records.checkout import Checkout
from accel_harness.records.pushed import clean_commit
from accel_harness.sessions import launcher as launchers
from accel_harness.sessions import nox_compat, selection
from accel_harness.sessions.absence import end_as_absent, require_hardware
from accel_harness.sessions.activation import activated, python_in, run_command
from accel_harness.sessions.baseline import record_without_running, workflows_baseline
from accel_harness.sessions.dependencies import Dependencies
from accel_harness.sessions.environment import SharedEnvironment
from accel_harness.sessions.indexes import torch_indexes
from accel_harness.sessions.interpreter import Interpreter, python_without_venv
from accel_harness.sessions.missing_records import expecting_record
from accel_harness.sessions.origin import DISTRIBUTION, find_origin
from accel_harness.sessions.project import Project
from accel_harness.sessions.recipe import Recipe
from accel_harness.sessions.selection import SessionJob
from accel_harness.sessions.session_names import PUSH_TAG
from accel_harness.sessions.source import coverage_options
from accel_harness.sessions.torch_builds import wanted_versions

_DURATIONS = "harness-durations"
# The key of that cache does not hold a custom op's backward, so a test could pass on an earlier commit's.
_AUTOGRAD_CACHE = "TORCHINDUCTOR_AUTOGRAD_CACHE"


def run_tests(session: nox.Session, config: Config, backend_name: str, folder: Path, results: Path) -> None:
    """Run the tests of the package in `folder` on one backend, and leave a record in `results`."""
    backend = load_backend(backend_name, config.of(backend_name).options)
    for library in ("build", "filelock"):  # nox would print their every debug message.
        logging.getLogger(library).setLevel(logging.WARNING)
    with expecting_record(session.name, results):
        tests = _TestSession(session, config, backend, folder, results)
        failure = None
        for selected in tests.jobs():
            try:
                tests.run(selected)
            except nox.command.CommandFailed as error:
                failure = error  # The other suites and shards still run.
        if failure:
            raise failure


class _TestSession:
    """One session. It runs pytest once, or else once for each outside job that it stands for."""

    def __init__(
        self, session: nox.Session, config: Config, backend: Backend, folder: Path, results: Path
    ) -> None:
        self._session = session
        self._config = config
        self._backend = backend
        self._folder = folder
        self._results = results
        self._nox_folder = None  # under --no-venv
        if session.venv_backend == "none":
            self._python = Interpreter.ask(python_without_venv())
        else:
            # nox has found the Python, and made an empty environment from it. The tests run in a shared one.
            self._python = Interpreter.ask(python_in(Path(session.virtualenv.location)))
            self._nox_folder = session.cache_dir.absolute().parent

    def jobs(self) -> list[SessionJob]:
        """Beside `push`, refuse at once a run whose record Verdict could not use."""
        config = self._config
        package = Path(os.path.relpath(self._folder, config.root)).as_posix()
        axes = MatrixPoint(self._backend.name, package, self._python.version)
        selected = selection.select(config, axes, self._session.posargs)
        will_push = nox_compat.is_any_selected(self._session, PUSH_TAG)
        outside = selection.as_outside_jobs(config, axes, selected, will_push=will_push)
        if will_push:
            self._check_before_push(axes, is_planned=bool(outside) or selected.is_named)
        return outside or [selected]

    def _check_before_push(self, axes: MatrixPoint, *, is_planned: bool) -> None:
        try:
            clean_commit(Checkout.around(self._config.root))
        except HarnessError as error:
            self._session.error(str(error))
        if is_planned:
            return
        for job in outside_jobs(self._config):
            if (job.backend, job.package) == (axes.backend, axes.package):
                cause = f"this run, on Python {axes.python}, would be none of the jobs that Verdict waits for"
                self._session.error(f"{cause}; one of those is `{job.command}`")

    def run(self, selected: SessionJob) -> None:
        """Install what the job needs, and run its tests."""
        session = self._session
        variables = selection.variables(selected.settings, os.environ)
        working_directory = self._folder / selected.settings.working_directory
        launcher = launchers.launcher_for(selected.settings, os.environ)
        if not launcher:
            require_hardware(session, self._backend)
        elif not launchers.is_installed(launcher, working_directory, variables):
            advice = f"to run the tests on this machine, set {launchers.VARIABLE} to the empty string"
            end_as_absent(session, f"the launcher {launcher[0]} was not found; {advice}")
        if not working_directory.is_dir():
            cause = f"the working-directory {working_directory} does not exist"
            raise HarnessError(f"{self._config.place('ci')}: {cause}")

        baseline = self._baseline(selected, working_directory)
        install_only = nox_compat.wants_install_only(session)
        job = None if install_only else selected.job
        if job and baseline and record_without_running(self._config, job, baseline, self._results):
            session.log("The change can reach none of this job's tests, so nothing is installed or run.")
            return
        project = Project.at(self._folder)
        python, variables = self._install(project, selected, variables)
        if install_only:
            session.log("Skipping pytest, as --install-only is set.")
            return

        variables.setdefault(_AUTOGRAD_CACHE, os.environ.get(_AUTOGRAD_CACHE, "0"))
        options = self._options(project, python, baseline)
        command = [str(python.path), "-m", "pytest", *options, *selected.settings.args, *selected.arguments]
        session.chdir(working_directory)
        if launcher:
            launchers.launch(session, [*launcher, *command], variables, self._results)
        else:
            run_command(session, command, variables)

    def _baseline(self, selected: SessionJob, working_directory: Path) -> Path | None:
        if selected.baseline:
            return working_directory / Path(selected.baseline).expanduser()  # as pytest would read it
        if selected.job:
            return workflows_baseline(self._config, selected.job, self._results)
        return None

    def _install(
        self, project: Project, selected: SessionJob, variables: dict[str, str]
    ) -> tuple[Interpreter, dict[str, str]]:
        """The Python that runs the tests, and its variables."""
        session, python = self._session, self._python
        if self._nox_folder is None:
            wanted = wanted_versions(selected.torch)
            if python.torch and not wanted.contains(python.torch.version, True):
                session.warn(f"--no-venv runs on {python.torch}, and not on torch{wanted}.")
            return python, variables
        recipe = _recipe(session, self._config, self._backend, project, selected, variables)
        environment = SharedEnvironment(session, self._nox_folder, python, recipe)
        os.chdir(self._folder)  # The paths in `requirements` start here.
        return environment.prepare(self._backend), activated(environment.folder, variables)

    def _options(self, project: Project, python: Interpreter, baseline: Path | None) -> list[str]:
        options = [
            f"--rootdir={self._folder}",
            *coverage_options(project, self._config.root, self._config.source),
            "--cov-report=",
            "--cov-fail-under=0",
            f"--harness-backends={self._backend.name}",
            f"--harness-out={self._results}",
            f"--harness-job={local_job_name(self._backend.name, python)}",  # A later one wins.
        ]
        durations = self._results.with_name(_DURATIONS)
        if any(durations.glob("*.jsonl")):
            options.append(f"--harness-durations={durations}")
        if baseline:
            options.append(f"{selection.BASELINE_OPTION}={baseline}")
        return options


def local_job_name(backend_name: str, python: Interpreter) -> str:
    """A later record replaces one of the same job, so each Python and each torch has a name of its own."""
    name = f"tests-{backend_name}-py{python.version}"
    if python.torch:
        name += "-torch" + ".".join(map(str, python.torch.release))
        if "dev" in python.torch.version:
            name += "-nightly"
    return name


def _recipe(
    session: nox.Session,
    config: Config,
    backend: Backend,
    project: Project,
    selected: SessionJob,
    variables: Mapping[str, str],
) -> Recipe:
    settings = selected.settings
    declared = None
    if (settings.extras, settings.groups, settings.requirements) != (None, None, None):
        declared = Dependencies(settings.extras or (), settings.groups or (), settings.requirements or ())
    folders = {config.root / package for package in packages(config)}.union(project.uv_workspace())
    declared_index = config.of(backend.name).torch_index
    return Recipe(
        project=project,
        siblings=tuple(Project.at(folder) for folder in sorted(folders - {project.folder})),
        declared=declared,
        torch=selected.torch,
        indexes=torch_indexes(backend, declared_index, selected.torch, Machine()),
        installer="uv" if session.venv_backend == "uv" else config.ci.installer,
        resolution=settings.resolution,
        variables=variables,
        harness=None if project.name == DISTRIBUTION else find_origin(config),
    )
