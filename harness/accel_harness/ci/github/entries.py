"""The plan as a matrix of GitHub Actions: one entry for each job, with what the workflow reads of it."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence

from accel_harness.ci.github.event import WorkflowEvent
from accel_harness.ci.github.preparation import fragments_of
from accel_harness.ci.github.selection import selects_tests
from accel_harness.ci.jobs import Job, every_job
from accel_harness.ci.runners import system_of
from accel_harness.config.declaration import Config
from accel_harness.config.job_settings import RUN_VALUE, Container, Runner
from accel_harness.hardware.registry import lookup_backend
from accel_harness.text import without_credentials

_MINUTES_FOR_OTHER_STEPS = 300


def matrix_entries(
    config: Config, jobs: Sequence[Job], event: WorkflowEvent | None, push_session: str = "push"
) -> list[dict[str, object]]:
    """Describe each job. The first job with a cache key is its one writer, on the default branch only."""
    may_save = event is None or event.pushed_to_default
    may_save_kernels = may_save or bool(event and event.scheduled)
    large_download = _large_download_key(config)
    keys_taken = {""}
    entries: list[dict[str, object]] = []
    for job in jobs:
        is_outside = job.runner.is_outside
        cache_key = _download_key(config, job)
        if not _has_small_torch(config, job) and cache_key != large_download:
            cache_key = ""
        build_key = build_cache_key(job)
        entries.append(
            {
                "name": job.name,
                "backend": job.backend,
                "python": job.python,
                "runs-on": _runs_on(job.runner),
                "runs-on-format": _runs_on_format(job.runner),
                "outside": is_outside,
                "package": job.package,
                "torch": job.torch,
                "suite": job.suite,
                "command": job.command_with(push_session) if is_outside else job.command,
                "selects": selects_tests(config, job, event),
                "container": _container(job.settings.container),
                "timeout-minutes": job.settings.timeout_minutes,
                "job-timeout-minutes": _job_timeout(job),
                "allow-failure": job.settings.allow_failure,
                "prepare": [fragment.digest for fragment in fragments_of(config, job)],
                "cache-key": cache_key,
                "save-cache": may_save and cache_key not in keys_taken,
                "build-cache-key": build_key,
                "save-build-cache": may_save and build_key not in keys_taken,
                "kernel-cache-key": _kernel_cache_key(job),
                "save-kernel-cache": may_save_kernels and bool(_kernel_cache_key(job)),
            }
        )
        keys_taken.update((cache_key, build_key))
    return entries


def build_cache_key(job: Job) -> str:
    """Name the cache of what the job's backend compiles on first use. Empty if it compiles nothing."""
    if job.backend is None or job.torch == "nightly":
        return ""
    if not lookup_backend(job.backend).builds_code:
        return ""
    return _key("built", job, job.backend, ())


def compiles_kernels(job: Job) -> bool:
    """Whether the workflow runs it on a real GPU, for which Triton and inductor compile."""
    return job.backend is not None and lookup_backend(job.backend).needs_runner and not job.runner.is_outside


def _kernel_cache_key(job: Job) -> str:
    """Each job compiles other kernels, and so has its own. Empty if no run could save it for the others."""
    when = job.settings.when
    has_writer = not when or any(each in when for each in ("default-branch", "push", "schedule"))
    if not compiles_kernels(job) or not has_writer or job.torch == "nightly":
        return ""
    return _key("kernels", job, str(job.backend), (job.name,))


def _job_timeout(job: Job) -> int:
    """When Actions cancels the job, which fails the run. One that may fail meets its own limit first."""
    if job.settings.allow_failure:
        return job.settings.timeout_minutes + _MINUTES_FOR_OTHER_STEPS
    return job.settings.timeout_minutes


def _runs_on(runner: Runner) -> object:
    if runner.group is not None and runner.labels:
        return {"group": runner.group, "labels": list(runner.labels)}
    if runner.group is not None:
        return {"group": runner.group}
    if len(runner.labels) == 1:
        return runner.labels[0]
    return list(runner.labels)


def _runs_on_format(runner: Runner) -> str:
    """`runs-on` as JSON, for Actions' `format` to fill in the run's id as {0} and its attempt as {1}.

    The test job does that itself, since Plan does not run again when only the failed jobs do.
    """
    text = ""
    for place, part in enumerate(RUN_VALUE.split(json.dumps(_runs_on(runner)))):
        if place % 2:
            text += {"run_id": "{0}", "run_attempt": "{1}"}[part]
        else:
            text += part.replace("{", "{{").replace("}", "}}")
    return text


def _container(container: Container | None) -> dict[str, object] | None:
    if container is None:
        return None
    keys = {"image": container.image, "options": container.options, "volumes": list(container.volumes)}
    return {key: value for key, value in keys.items() if value}


def _download_key(config: Config, job: Job) -> str:
    """Name the cache of the job's downloads. Jobs that install the same things share one.

    Empty for a nightly torch, which the next run would not use again.
    """
    if job.backend is None or job.torch == "nightly":
        return ""
    index = config.of(job.backend).torch_index
    return _key(config.ci.installer, job, "downloads", (index and without_credentials(index),))


def _has_small_torch(config: Config, job: Job) -> bool:
    """False wherever torch might be a GPU build, since a few of those would fill the repository's cache."""
    if job.backend is None:
        return False
    system = system_of(job.runner)
    needs_runner = lookup_backend(job.backend).needs_runner
    index = config.of(job.backend).torch_index
    if index:
        return without_credentials(index).rstrip("/").endswith("/cpu")
    if system == "linux":
        # The default index has only the CUDA build. Unless it is asked for, a session takes the CPU build.
        return index is None and not needs_runner
    return system == "macos" or not needs_runner


def _large_download_key(config: Config) -> str:
    """There is room for one GPU build. It goes to the first job whose machine does not outlast its run."""
    for job in every_job(config):
        key = _download_key(config, job)
        if key and job.runner.is_for_one_run and not _has_small_torch(config, job):
            return key
    return ""


def _key(kind: str, job: Job, content: str, inputs: tuple[object, ...]) -> str:
    """Words for people to read, and a digest of everything that decides which packages the job gets."""
    settings = job.settings
    inputs += (job.runner, job.package, job.torch, settings.container)
    inputs += (settings.extras, settings.groups, settings.requirements, settings.resolution)
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:8]
    words = [kind, *job.runner.words, f"py{job.python}", job.torch, content, digest]
    return re.sub(r"[^\w.-]", "_", "-".join(filter(None, words)))
