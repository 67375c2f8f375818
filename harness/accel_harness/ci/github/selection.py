"""Which jobs of a run may leave out the tests that the change cannot reach."""

from __future__ import annotations

from accel_harness.ci.github.event import WorkflowEvent
from accel_harness.ci.jobs import Job
from accel_harness.config.declaration import Config


def selects_tests(config: Config, job: Job, event: WorkflowEvent | None) -> bool:
    """Only a pull request's do. Nor does a job that may fail, for which the gate reads no baseline."""
    if event is None or event.pull_request is None or event.meets("label:full-tests"):
        return False
    return job.is_required_test and config.of(str(job.backend)).select == "changed"
