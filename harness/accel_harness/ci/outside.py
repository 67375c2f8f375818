"""Jobs with `runs-on = "outside"`: the gate waits for them, and somebody else starts them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from accel_harness.ci.jobs import Job, every_job
from accel_harness.ci.plan import Expected
from accel_harness.config.declaration import Config


def outside_jobs(config: Config) -> list[Job]:
    """The declared ones, whatever the event."""
    return [job for job in every_job(config) if job.runner.is_outside]


def how_to_supply(plan: Iterable[Expected], missing: Collection[str], env: Mapping[str, str]) -> list[str]:
    """For each outside job among the missing: what to run, and how to have the gate judge again."""
    again = "then pull the records and report again"
    if run := env.get("GITHUB_RUN_ID"):
        again = f"then re-run the failed jobs of this run (`gh run rerun {run} --failed`)"
    messages = []
    for job in plan:
        if job.outside and job.name in missing:
            messages.append(
                f"{job.name} runs outside the workflow: check out this commit where it can run, "
                f"and run `{job.command}`; {again}"
            )
    return messages
