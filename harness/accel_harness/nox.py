"""The nox sessions. A whole noxfile is `import accel_harness.nox; accel_harness.nox.register()`.

Every call of nox loads this module, so each session imports its own code only when it runs.
"""

from __future__ import annotations

import functools
import inspect
import os
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import nox
import nox.registry

from accel_harness.ci.axes import packages
from accel_harness.config.declaration import Config, load_config
from accel_harness.errors import HarnessError
from accel_harness.sessions import nox_compat
from accel_harness.sessions.session_names import (
    PUSH_TAG,
    RESULTS_FOLDER,
    TESTS_TAG,
    WORKFLOW_VARIABLE,
    free_name,
)

__all__ = ["register"]

_SessionBody = Callable[[nox.Session, Path], None]


def register(*, default: bool = True) -> None:
    """Add `tests-BACKEND` for each declared backend, `report`, `upload`, `push`, and any `lint`.

    Where the noxfile already has a session of one of these names, the harness's is `harness-NAME`.
    With `default=False`, a bare `nox` runs none of them.
    """
    noxfile = inspect.stack(0)[1].frame.f_globals.get("__file__")
    here = Path(noxfile).resolve().parent if noxfile else Path.cwd()
    try:
        config = load_config(here)
    except HarnessError as error:
        sys.exit(f"harness: error: {error}")
    folders = _package_folders(config, here)
    results = here / RESULTS_FOLDER

    if config.ci.lint:
        summary = "Run the declared lint command."
        _add("lint", summary, functools.partial(_lint, config), folders, default=default)
    for backend in config.backends:
        _add(
            f"tests-{backend}",
            f"Run the tests on {backend}. Arguments after -- go to pytest.",
            functools.partial(_tests, config, backend, results),
            folders,
            default=default,
            tags=[TESTS_TAG, backend],
            reuse_venv=False,  # nox could reuse one of another Python. The shared environments are kept.
        )
    summary = "Merge the records of all sessions, apply the gate, and write the explorer."
    _add("report", summary, _report, {"": results}, default=default, venv_backend="none")
    summary = "Upload coverage to Codecov, one flag per backend."
    venv_backend = "none" if shutil.which("codecovcli") else None
    _add("upload", summary, _upload, {"": results}, default=False, venv_backend=venv_backend)
    summary = "Store this commit's records in the repository, for jobs that run outside the workflow."
    name = free_name("push", nox_compat.session_names())  # also in the workflow, which never runs it
    _add(name, summary, _push, {"": results}, default=False, tags=[PUSH_TAG], venv_backend="none")


def _package_folders(config: Config, here: Path) -> dict[str, Path]:
    """The folder of each package, by its short name."""
    if here != config.root:  # A package with its own noxfile, and the declaration at the repository's root.
        return {"": here}
    return {name: here / folder for folder, name in packages(config).items()}


def _add(
    name: str,
    summary: str,
    body: _SessionBody,
    folders: Mapping[str, Path],
    *,
    default: bool,
    tags: Sequence[str] = (),
    reuse_venv: bool | None = None,
    venv_backend: str | None = None,
) -> None:
    """Register one session or, for several packages, one for each, named `name(package)`."""

    def run(session: nox.Session, package: str = "") -> None:
        try:
            body(session, folders[package])
        except HarnessError as error:
            session.error(str(error))

    run.__doc__ = summary
    function = run
    if "" not in folders:
        function = nox.parametrize("package", [nox.param(package, id=package) for package in folders])(run)
    # The workflow's `nox -s upload` must never reach a session that publishes the project.
    if WORKFLOW_VARIABLE not in os.environ:
        name = free_name(name, nox_compat.session_names())
    nox.session(name=name, default=default, tags=tags, reuse_venv=reuse_venv, venv_backend=venv_backend)(
        function
    )


def _own_arguments(session: nox.Session) -> list[str]:
    """nox gives the arguments after `--` to every session. Beside a tests session they are pytest's."""
    if nox_compat.is_any_selected(session, TESTS_TAG):
        return []
    return session.posargs


def _tests(config: Config, backend: str, results: Path, session: nox.Session, folder: Path) -> None:
    from accel_harness.sessions.testing import run_tests

    run_tests(session, config, backend, folder, results)


def _lint(config: Config, session: nox.Session, folder: Path) -> None:
    from accel_harness.sessions.linting import run_lint

    run_lint(session, config, folder, _own_arguments(session))


def _report(session: nox.Session, results: Path) -> None:
    from accel_harness.sessions.reporting import run_report

    run_report(session, results, _own_arguments(session))


def _push(session: nox.Session, results: Path) -> None:
    from accel_harness.sessions.reporting import run_push

    run_push(session, results, _own_arguments(session))


def _upload(session: nox.Session, results: Path) -> None:
    from accel_harness.sessions.reporting import run_upload

    run_upload(session, results, _own_arguments(session))
