"""A user's CI in small: jobs that record, and a gate over their records."""

import pytest

from support.machine import T4
from support.plans import plan_text


class Pipeline:
    """A project whose jobs are real pytest runs on a faked machine, and whose gate is the real command."""

    DECLARED = 'backends = ["cpu", "cuda"]\nmodes = "eager"\n'

    def __init__(self, project):
        self.project = project

    def job(self, backend, *options, name=None, **more):
        """Run pytest as a job, which is named after its backend unless it has a name."""
        if backend:
            options += ("--harness-backends", backend)
        return self.project.pytest("--harness-out=out", f"--harness-job={name or backend}", *options, **more)

    def gate(self, *options, plan=None):
        """The report as JSON. A planned job is its backend's name, or `JOB:BACKEND`."""
        if plan:
            options += ("--plan", self.project.write("../plan.json", plan_text(*plan)))
        ran = self.project.harness("report", "out", "--check", "--json", *options)
        assert ran.status == (0 if ran.json["ok"] else 1)
        return ran.json


@pytest.fixture
def ci(faked):
    """One faked GPU, a test that uses it, and a plain test."""
    faked.machine.nvidia(T4)
    faked.declare(Pipeline.DECLARED)
    faked.tests(
        """
        import torch
        @requires_gpu
        def test_gpu(device): torch.tensor([[1.0]], device)
        def test_plain(): pass
        """,
        "test_base.py",
    )
    return Pipeline(faked)
