"""Run any command on simcuda, or as another backend's tests are run."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
import sysconfig
from pathlib import Path

from accel_harness.ci.axes import MatrixPoint, packages
from accel_harness.ci.jobs import Job, every_job
from accel_harness.commands import foreground
from accel_harness.commands.incident_summary import summarize
from accel_harness.commands.output import say
from accel_harness.config import schema
from accel_harness.config.declaration import Config, load_config
from accel_harness.config.job_settings import JobSettings
from accel_harness.config.names import BACKENDS
from accel_harness.errors import HarnessError, unknown
from accel_harness.hardware import whole_process
from accel_harness.hardware.backend import Backend, UnavailableError
from accel_harness.hardware.detect import detect, rule_out
from accel_harness.hardware.facts import Reason
from accel_harness.hardware.machine import Machine
from accel_harness.hardware.registry import load_backend
from accel_harness.incidents import Journal, Kind
from accel_harness.sessions import selection

_DEFAULT_BACKEND = "simcuda"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `harness run`."""
    parser.usage = "%(prog)s [-h] [--backend NAME] [--job NAME] -- COMMAND..."
    parser.add_argument("--backend", metavar="NAME", help=f"default: the job's, or else {_DEFAULT_BACKEND}")
    parser.add_argument("--job", metavar="NAME", help="a job of `harness matrix`, whose `env` is set")
    parser.add_argument(
        "words", nargs=argparse.REMAINDER, metavar="COMMAND", help="the command and its arguments"
    )


def run(args: argparse.Namespace) -> int:
    """Return the command's exit status, or 1 if it succeeded in spite of a finding."""
    command = args.words[1:] if args.words[:1] == ["--"] else args.words
    if not command:
        raise HarnessError("there is no command to run; write it as in `harness run -- python train.py`")
    config = load_config(Path.cwd())
    job = _find_job(config, args.job)
    name = _backend_name(args.backend, job)
    backend = load_backend(name, config.of(name).options)
    settings = job.settings if job else _settings_without_a_job(config, name)
    os.environ.update(selection.variables(settings, os.environ))
    _put_environment_on_path()

    if backend.whole_process:
        return _run_simulated(backend, command)
    if not backend.real:
        raise HarnessError(f"{name} exists only inside a test case; run a command on {_DEFAULT_BACKEND}")
    _require_usable(name, detect([name], config)[name].reason)
    return foreground.become(command)


def _find_job(config: Config, name: str | None) -> Job | None:
    if name is None:
        return None
    jobs = {job.name: job for job in every_job(config) if job.backend}
    if name not in jobs:
        raise unknown("job", name, jobs)
    return jobs[name]


def _backend_name(written: str | None, job: Job | None) -> str:
    if written is None:
        return job.backend if job and job.backend else _DEFAULT_BACKEND
    with schema.under("--backend"):
        return BACKENDS.name(written)


def _settings_without_a_job(config: Config, backend: str) -> JobSettings:
    """Those that `nox -s tests-BACKEND` would have, with this Python and for the package that we are in."""
    here = Path.cwd()
    around = [folder for folder in packages(config) if here.is_relative_to((config.root / folder).resolve())]
    package = max(around, key=lambda folder: len(Path(folder).parts), default=".")
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return selection.select(config, MatrixPoint(backend, package, python), ()).settings


def _put_environment_on_path() -> None:
    """`python` must be the one that has the harness, also if its environment was never activated."""
    scripts = sysconfig.get_path("scripts")
    if scripts not in os.get_exec_path():
        os.environ["PATH"] = os.pathsep.join([scripts, *os.get_exec_path()])


def _require_usable(name: str, reason: Reason | None) -> None:
    if reason:
        raise HarnessError(f"{name} is not usable ({reason.code}): {reason.detail}")


def _run_simulated(backend: Backend, command: list[str]) -> int:
    _require_usable(backend.name, rule_out(backend, Machine()))
    try:
        whole_process.take_over(backend)
    except UnavailableError as error:
        raise HarnessError(str(error)) from error

    with contextlib.closing(Journal()) as journal:
        status = foreground.run(command)
        incidents = journal.take()

    kinds = {incident.kind for incident in incidents}
    with contextlib.suppress(OSError):  # the terminal may have gone, and the status still counts
        say(*summarize(backend.name, incidents))
        if status == 0 and Kind.FINDING in kinds:
            status = 1
            say("the command exited with 0; the status is 1 because of what was found")
        elif status == 0 and not kinds:
            say(f"note: the command allocated nothing on {backend.name}")
    return foreground.end_like(status)
