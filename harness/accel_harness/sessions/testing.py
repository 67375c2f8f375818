"""The `tests-BACKEND` sessions."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from pathlib import Path

import nox

from accel_harness.ci.axes import MatrixPoint, packages
from accel_harness.config.declaration import Config
from accel_harness.errors import HarnessError
from accel_harness.hardware.backend import Backend
from accel_harness.hardware.machine import Machine
from accel_harness.hardware.registry import load_backend
from accel_harness.sessions import nox_compat, selection
from accel_harness.sessions.absence import require_hardware
from accel_harness.sessions.activation import activated, python_in, run_command
from accel_harness.sessions.dependencies import Dependencies
from accel_harness.sessions.environment import SharedEnvironment
from accel_harness.sessions.indexes import torch_indexes
from accel_harness.sessions.interpreter import Interpreter, python_without_venv
from accel_harness.sessions.missing_records import expecting_record
from accel_harness.sessions.origin import DISTRIBUTION, find_origin
from accel_harness.sessions.project import Project
from accel_harness.sessions.recipe import Recipe
from accel_harness.sessions.selection import SessionJob
from accel_harness.sessions.source import coverage_options
from accel_harness.sessions.torch_builds import wanted_versions

_DURATIONS = "harness-durations"


def run_tests(session: nox.Session, config: Config, backend_name: str, folder: Path, results: Path) -> None:
    """Run the tests of the package in `folder` on one backend, and leave a record in `results`."""
    backend = load_backend(backend_name, config.of(backend_name).options)
    require_hardware(session, backend)
    with expecting_record(session.name, results):
        _install_and_test(session, config, backend, folder, results)


def _install_and_test(
    session: nox.Session, config: Config, backend: Backend, folder: Path, results: Path
) -> None:
    project = Project.at(folder)
    for library in ("build", "filelock"):  # nox would print their every debug message.
        logging.getLogger(library).setLevel(logging.WARNING)

    has_venv = session.venv_backend != "none"
    if has_venv:
        # nox has found the Python, and made an empty environment from it. The tests run in a shared one.
        python = Interpreter.ask(python_in(Path(session.virtualenv.location)))
    else:
        python = Interpreter.ask(python_without_venv())
    package = Path(os.path.relpath(folder, config.root)).as_posix()
    selected = selection.select(config, MatrixPoint(backend.name, package, python.version), session.posargs)
    variables = selection.variables(selected.settings, os.environ)
    working_directory = folder / selected.settings.working_directory
    if not working_directory.is_dir():
        raise HarnessError(f"{config.place('ci')}: the working-directory {working_directory} does not exist")

    if has_venv:
        nox_folder = session.cache_dir.absolute().parent
        recipe = _recipe(session, config, backend, project, selected, variables)
        environment = SharedEnvironment(session, nox_folder, python, recipe)
        os.chdir(folder)  # The paths in `requirements` start here.
        python = environment.prepare(backend)
        variables = activated(environment.folder, variables)
    elif python.torch and not wanted_versions(selected.torch).contains(python.torch.version, True):
        session.warn(f"--no-venv runs on {python.torch}, and not on torch{wanted_versions(selected.torch)}.")

    if nox_compat.wants_install_only(session):
        session.log("Skipping pytest, as --install-only is set.")
        return
    options = [
        f"--rootdir={folder}",
        *coverage_options(project, config.root, config.source),
        "--cov-report=",
        "--cov-fail-under=0",
        f"--harness-backends={backend.name}",
        f"--harness-out={results}",
        f"--harness-job={local_job_name(backend.name, python)}",  # A later one wins.
    ]
    durations = results.with_name(_DURATIONS)
    if any(durations.glob("*.jsonl")):
        options.append(f"--harness-durations={durations}")
    session.chdir(working_directory)
    arguments = [*options, *selected.settings.args, *selected.arguments]
    run_command(session, [python.path, "-m", "pytest", *arguments], variables)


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
