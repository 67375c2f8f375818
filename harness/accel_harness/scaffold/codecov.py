"""codecov.yml."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from accel_harness.ci.jobs import Job, every_job
from accel_harness.ci.plan import is_kept_from_forks
from accel_harness.config.declaration import Config
from accel_harness.hardware.registry import lookup_backend
from accel_harness.scaffold.change import Change, is_ours, read, regenerate
from accel_harness.scaffold.templates import render


def change(config: Config) -> Change | None:
    """What has to happen to Codecov's settings, if they are out of step."""
    path = _find_file(config.root)
    flags = [name for name in config.backends if lookup_backend(name, config).counts_coverage]
    jobs = every_job(config)
    body = render(
        "codecov.yml.jinja",
        carryforward={name: _may_be_absent(config, name, jobs) for name in flags},
        own_paths={name: config.of(name).paths for name in flags if config.of(name).paths},
    )
    old = read(path)
    if old is None or is_ours(old):
        return regenerate(path, body)
    if re.search(r"^\s*manual_trigger:\s*(true|yes|on)\b", old, re.MULTILINE | re.IGNORECASE):
        return Change(path, advice="it has `manual_trigger`, so Codecov would wait for ever; remove that")
    # A project may have more to tell Codecov, so its own file is fine if it knows of every flag.
    if all(re.search(rf"\b{re.escape(name)}\b", old) for name in flags):
        return None
    return Change(path, advice=f"a person has written in it; add this to it:\n{body}")


def _find_file(root: Path) -> Path:
    """The file that the project has, in any place where Codecov looks; or else the usual one."""
    for folder in (".", ".github", "dev"):
        for name in ("codecov.yml", "codecov.yaml", ".codecov.yml", ".codecov.yaml"):
            if (root / folder / name).exists():
                return root / folder / name
    return root / "codecov.yml"


def _may_be_absent(config: Config, backend: str, jobs: Sequence[Job]) -> bool:
    """Whether some event can leave this backend with no upload, so that Codecov should keep its last."""
    uploading = [job for job in jobs if job.backend == backend and not job.settings.allow_failure]
    if not uploading:
        return bool(config.of(backend).when)
    return all(
        job.settings.when or job.settings.if_changed or is_kept_from_forks(config, job) for job in uploading
    )
