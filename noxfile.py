# /// script
# dependencies = [
#     "nox>=2025.11.12", "build", "coverage>=7.13", "dependency-groups", "filelock", "iniconfig", "jinja2",
#     "packaging", "poetry-core", "pygments", "rich", "tomli; python_version < '3.11'", "tomlkit", "unidiff",
# ]
# ///
"""The harness's own sessions, and the checks that `ci/test` runs."""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent / "harness"))  # this checkout's copy, installed or not

import accel_harness.nox

accel_harness.nox.register()

PROJECT = nox.project.load_toml(Path(__file__).with_name("pyproject.toml"))
PARALLEL = ("-n", "logical", "--dist", "worksteal")
# Only the cases that are meant for cuda. Its cache would overwrite the main run's list of failures.
ON_SIMCUDA = (
    *("--harness-backends=simcuda", "-m", "harness_simcuda and not stand_in"),
    *("-o", "cache_dir=.pytest_cache/simcuda", "tests/gpu", "tests/sim"),
)


def install(session: nox.Session, *groups: str, pins: Sequence[str] = ()) -> None:
    """Install this checkout and some dependency groups. Bytecode is left to the modules that get used."""
    session.env["PYTHONDONTWRITEBYTECODE"] = None
    requirements = nox.project.dependency_groups(PROJECT, *groups)
    session.install("--no-compile", "-e", ".", *requirements, *pins)


@nox.session(default=False, reuse_venv=True)
def check(session: nox.Session) -> None:
    """Run the static checks and the tests. Arguments after -- go to pytest."""
    install(session, "lint")
    session.run("ci/lint", external=True)
    if session.posargs or sys.platform != "linux":
        session.run("pytest", *PARALLEL, *session.posargs)
        return
    # simcuda needs a process of its own. It runs beside the others, and uses the time in which they wait.
    with ThreadPoolExecutor() as threads:
        on_simcuda = threads.submit(session.run, "pytest", *ON_SIMCUDA, silent=True)
        try:
            session.run("pytest", *PARALLEL)
        finally:
            print(on_simcuda.result() or "", end="")  # None under --install-only


@nox.session(default=False, reuse_venv=True, python="3.10", download_python="never")
def oldest(session: nox.Session) -> None:
    """Run tests that need no real torch on the oldest Python and the oldest pytest that are supported."""
    install(session, "test-tools", pins=["pytest==8.0.0"])
    session.run("python", "-m", "compileall", "-q", "harness")
    session.run("pytest", *PARALLEL, "-m", "stand_in", "tests/plugin", "tests/test_public_surface.py")
    session.run("pytest", "tests/cases", "tests/config", "tests/triage", "tests/gate/test_case_rules.py")


@nox.session(default=False, reuse_venv=True, python="3.14", download_python="never")
def newest(session: nox.Session) -> None:
    """Split coverage and record reach on Python 3.14, which has another tracer and another profiler."""
    install(session, "test-tools")
    session.run(
        "pytest", *PARALLEL, "-m", "stand_in", "tests/coverage/test_coverage.py", "-k", "splits or child"
    )
    session.run("pytest", "tests/selection/test_impact.py")
