"""The GitHub Actions workflow."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from accel_harness.ci.github.entries import build_cache_key, compiles_kernels
from accel_harness.ci.github.preparation import (
    WorkflowFragment,
    common_variables,
    fragments_of,
    names_used_by,
)
from accel_harness.ci.jobs import Job, every_job
from accel_harness.ci.plan import is_kept_from_forks
from accel_harness.ci.runners import is_standard
from accel_harness.config.declaration import Config
from accel_harness.config.job_settings import EXPRESSION
from accel_harness.errors import HarnessError, quoted
from accel_harness.scaffold.change import Change, is_ours, read, regenerate
from accel_harness.scaffold.templates import render
from accel_harness.sessions.origin import DISTRIBUTION
from accel_harness.text import without_credentials

PATH = ".github/workflows/harness.yml"
_ACTIONS = {
    "checkout": "actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1",
    "python": "actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0",
    "uv": "astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1",
    "upload": "actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0",
    "download": "actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1",
    "restore": "actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5",
    "save": "actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5",
}
_OWN_STEP_IDS = ("cache", "built", "harness-date", "harness-kernels")
_DAILY = "17 3 * * *"  # not on the hour, when GitHub delays and drops scheduled runs


def change(config: Config) -> Change | None:
    """What has to happen to the workflow's file, if it is out of step."""
    return regenerate(config.root / PATH, workflow_text(config))


def has_drifted(config: Config) -> bool:
    """Whether `harness init` would write the file anew. Until then, jobs may run without their settings."""
    old = read(config.root / PATH)
    return old is not None and is_ours(old) and change(config) is not None


def workflow_text(config: Config) -> str:
    """Write the workflow. It holds only the parts that some declared job needs."""
    _check_user_text(config)
    ci = config.ci
    jobs = every_job(config)
    conditions = {when for job in jobs for when in job.settings.when}
    fragments = _fragments_with_conditions(config, jobs)
    steps = _declared_steps(fragments)
    steps_after = [_only_if(condition, step) for condition, each in fragments for step in each.steps_after]
    _check_step_ids(config, [*steps, *steps_after])
    schedule = ci.schedule
    if not schedule and "schedule" in conditions:
        schedule = (_DAILY,)
    started = [job for job in jobs if not job.runner.is_outside]
    containers = any(job.settings.container for job in started)
    selects = any(job.backend and config.of(job.backend).select == "changed" for job in jobs)
    return render(
        "workflow.yml.jinja",
        action=_ACTIONS,
        requirement=_requirement(without_credentials(config.install or "")),
        python=ci.python[-1],
        branches=ci.branches or [ci.default_branch],
        labelled=selects or any(when.startswith("label:") for when in conditions),
        approves_forks=any(_runs_for_forks_by_label(config, job) for job in jobs),
        schedule=schedule,
        filtered=any(job.settings.if_changed for job in jobs),
        sharded=ci.shards > 1 or any(include.shards > 1 for include in ci.include),
        selects=selects,
        outside=len(started) < len(jobs),
        launches=any(job.settings.launcher for job in started),
        rented=any(job.runner.is_for_one_run for job in started),
        gpu=any(map(compiles_kernels, started)),
        containers=containers,
        own_machines=containers or not all(is_standard(job.runner) for job in started),
        may_fail=any(job.settings.allow_failure for job in jobs),
        builds_code=any(map(build_cache_key, started)),
        env=common_variables(config),
        variable_sets=[(condition, fragment.env) for condition, fragment in fragments if fragment.env],
        steps=steps,
        steps_after=steps_after,
    )


def _runs_for_forks_by_label(config: Config, job: Job) -> bool:
    """Whether a label lets a fork's commit onto a runner that is not a standard one."""
    has_label = any(when.startswith("label:") for when in job.settings.when)
    return has_label and not is_standard(job.runner) and not is_kept_from_forks(config, job)


def _requirement(install: str) -> str:
    if "://" in install:
        return f"{DISTRIBUTION}[nox] @ {install}"
    if install.startswith((".", "/")):
        return f"{install}[nox]"
    return f"./{install}[nox]"  # without a slash, pip would take it for a package's name


def _fragments_with_conditions(config: Config, jobs: Sequence[Job]) -> list[tuple[str, WorkflowFragment]]:
    """Each distinct fragment, after the expression that is true in the jobs that have it."""
    fragments = {}
    users: dict[str, set[str]] = {}
    for job in jobs:
        for fragment in fragments_of(config, job):
            fragments[fragment.digest] = fragment
            users.setdefault(fragment.digest, set()).add(job.name)
    test_jobs = {job.name for job in jobs if job.backend}
    found = []
    for digest, fragment in fragments.items():
        if users[digest] == test_jobs:
            found.append(("matrix.backend", fragment))
        else:
            found.append((f"contains(matrix.prepare, '{digest}')", fragment))
    return found


def _declared_steps(fragments: Sequence[tuple[str, WorkflowFragment]]) -> list[Mapping[str, object]]:
    """All of `steps`, and then all of `setup`."""
    steps: list[Mapping[str, object]] = []
    for condition, fragment in fragments:
        steps.extend(_only_if(condition, step) for step in fragment.steps)
    for condition, fragment in fragments:
        steps.extend({"name": "Set up", "if": condition, "run": command} for command in fragment.setup)
    return steps


def _only_if(condition: str, step: Mapping[str, object]) -> Mapping[str, object]:
    if "if" in step:
        own = str(step["if"]).removeprefix(EXPRESSION).removesuffix("}}").strip()
        condition = f"{condition} && ({own})"
    return {**step, "if": condition}


def _check_step_ids(config: Config, steps: Sequence[Mapping[str, object]]) -> None:
    taken = set(_OWN_STEP_IDS)
    for step in steps:
        if "id" not in step:
            continue
        name = str(step["id"]).lower()
        if name in taken:
            cause = f"the workflow would have two steps with the id {quoted(step['id'])}; rename one"
            raise HarnessError(f"{config.place('ci')}: {cause}")
        taken.add(name)


def _check_user_text(config: Config) -> None:
    for key, settings in config.ci.settings_tables():
        if any(EXPRESSION in command for command in settings.setup):
            cause = "Actions would paste ${{ ... }} into the script; put it in `env` and use $NAME"
            raise HarnessError(f"{config.place(key)}.setup: {cause}")
        for name, value in settings.env.items():
            if names_used_by(value) & {"steps", "hashfiles"}:
                cause = "variables are set before the checkout, so `steps` and `hashFiles` would give nothing"
                advice = 'append it to "$GITHUB_ENV" in one of `steps`'
                raise HarnessError(f"{config.place(key)}.env: {quoted(name)}: {cause}; {advice}")
            if name.upper() == "CODECOV_TOKEN":
                cause = "test runners must not see CODECOV_TOKEN; the final job reads that secret itself"
                raise HarnessError(f"{config.place(key)}.env: {cause}")
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise HarnessError(f"{config.place(key)}.env: {quoted(name)} is not the name of a variable")
