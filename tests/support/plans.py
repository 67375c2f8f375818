"""Planned jobs, as the gate holds them and as `harness matrix --json` prints them."""

import dataclasses
import json
import sys

from accel_harness.ci.plan import Expected

_THIS_PYTHON = "{}.{}".format(*sys.version_info)


def planned(name, backend, package=None, python="3.11", torch=None, *, allow_failure=False):
    """The default Python is that of the records in `support.records`."""
    return Expected(name, backend, package, python, torch, allow_failure, outside=False, command="")


def plan_text(*jobs):
    """A plan for runs on this Python. Each job is its backend's name, or `JOB:BACKEND`."""
    entries = []
    for job in jobs:
        expected = planned(job.partition(":")[0], job.rpartition(":")[2], ".", _THIS_PYTHON)
        entries.append({key.replace("_", "-"): value for key, value in dataclasses.asdict(expected).items()})
    return json.dumps({"include": entries})
