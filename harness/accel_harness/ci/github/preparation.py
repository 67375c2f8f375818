"""What the workflow does for only some of its jobs, around their command.

Actions evaluates `uses:` and `${{ ... }}` only in a workflow's own text, and never in a matrix. So
the workflow holds each distinct value of `env`, `steps`, `setup` and `steps-after` once, as a fragment,
and a job's entry in the matrix lists the fragments that are its own. A fragment is known by a digest of
its content, which does not change when other tables of the declaration come and go.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from accel_harness.ci.jobs import Job
from accel_harness.config.declaration import Config
from accel_harness.config.job_settings import EXPRESSION

# What an expression can use in a step's `env`, and not in a job's. GitHub refuses a workflow that tries.
_STEP_CONTEXTS = ("runner", "env", "job")


@dataclass(frozen=True)
class WorkflowFragment:
    """One of these settings, as a job has it. The other fields are empty."""

    env: Mapping[str, str] = field(default_factory=dict)
    steps: tuple[Mapping[str, object], ...] = ()
    setup: tuple[str, ...] = ()
    steps_after: tuple[Mapping[str, object], ...] = ()

    @property
    def digest(self) -> str:
        """The name by which a job's entry refers to it."""
        content = json.dumps([self.env, self.steps, self.setup, *self.steps_after], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:8]


def fragments_of(config: Config, job: Job) -> list[WorkflowFragment]:
    """The job's fragments. The `common_variables` are in none, since every job has them."""
    settings = job.settings
    common = common_variables(config)
    own_variables = {name: value for name, value in settings.env.items() if common.get(name) != value}
    fragments = [
        WorkflowFragment(env=own_variables),
        WorkflowFragment(steps=settings.steps),
        WorkflowFragment(setup=settings.setup),
        WorkflowFragment(steps_after=settings.steps_after),
    ]
    return [fragment for fragment in fragments if fragment != WorkflowFragment()]


def common_variables(config: Config) -> dict[str, str]:
    """The variables of `[tool.harness.ci]` that can stand in the `env` of the workflow's test job."""
    env = config.ci.settings.env
    return {name: value for name, value in env.items() if names_used_by(value).isdisjoint(_STEP_CONTEXTS)}


def names_used_by(value: str) -> set[str]:
    """The contexts and functions in a value's expressions, in lower case, such as "runner" or "format"."""
    names = set()
    for rest in value.split(EXPRESSION)[1:]:
        expression = re.sub(r"'[^']*'", "", rest).partition("}}")[0]
        names.update(re.findall(r"(?<![\w.-])[a-z_][\w-]*", expression.lower()))
    return names
