"""The baseline by which a session chooses its tests, for a backend with `select = "changed"`."""

from __future__ import annotations

import os
from pathlib import Path

from accel_harness.ci.github.runner import current_event
from accel_harness.ci.github.selection import selects_tests
from accel_harness.ci.jobs import Job
from accel_harness.config.declaration import Config
from accel_harness.errors import HarnessError
from accel_harness.records.checkout import Checkout

_WORKFLOWS_FOLDER = "harness-base"


def workflows_baseline(config: Config, job: Job, results: Path) -> Path | None:
    """The one that the workflow has put beside `results`, if its event lets this job leave tests out."""
    folder = results.with_name(_WORKFLOWS_FOLDER)
    if folder.is_dir() and selects_tests(config, job, current_event(os.environ)):
        return folder
    return None


def record_without_running(config: Config, job: Job, baseline: Path, results: Path) -> bool:
    """If the change can reach none of the job's tests, write its record. That needs no torch."""
    # Only here, since they load coverage.py and only a backend that selects needs them.
    from accel_harness.selection.baseline import read_baseline
    from accel_harness.selection.carry_over import write_record_if_nothing_to_run

    if job.backend is None or config.of(job.backend).select != "changed":
        return False
    checkout = Checkout.around(config.root)
    try:
        records = read_baseline(baseline, checkout)
    except HarnessError:  # there is none, so everything runs
        return False
    return write_record_if_nothing_to_run(records, job.name, checkout, results) is not None
