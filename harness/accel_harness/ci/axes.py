"""One point of the matrix, the selectors that match it, and the settings that it comes to."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from accel_harness.config.ci_table import JobSelector, Override
from accel_harness.config.declaration import Config
from accel_harness.config.job_settings import JobSettings, Runner
from accel_harness.text import matches_wildcards


@dataclass(frozen=True)
class MatrixPoint:
    """A job's value on each axis. No selector matches an axis that is None."""

    backend: str
    package: str = "."  # its folder, as in `packages`
    python: str | None = None
    runner: Runner | None = None
    torch: str | None = None
    suite: str | None = None


def packages(config: Config) -> Mapping[str, str]:
    """Each package's folder, with its short name. The root alone has none."""
    return _short_names(config.ci.packages)


@functools.cache  # Each point of the matrix asks several times.
def _short_names(folders: tuple[str, ...]) -> Mapping[str, str]:
    if folders == (".",):
        return {".": ""}
    names = {folder: PurePosixPath(folder).name or "root" for folder in folders}
    uses = Counter(names.values())
    for folder in folders:
        if uses[names[folder]] > 1:
            names[folder] = folder
    return names


def settings_for(config: Config, axes: MatrixPoint) -> JobSettings:
    """Resolve the settings: `[tool.harness.ci]`, then the backend's table, then each matching override."""
    table = config.of(axes.backend)
    settings = replace(config.ci.settings, runs_on=axes.runner, when=table.when or config.ci.settings.when)
    if table.launcher is not None:
        settings = replace(settings, launcher=table.launcher)
    for override in overrides_for(config, axes):
        settings = settings.updated(override.settings)
    return settings


def overrides_for(config: Config, axes: MatrixPoint) -> list[Override]:
    """The overrides that apply, in order. `os` also selects a runner that an earlier one has set."""
    found = []
    moved = axes
    for override in config.ci.override:
        if matches(config, override.match, axes) or matches(config, override.match, moved):
            found.append(override)
            moved = replace(moved, runner=override.settings.runs_on or moved.runner)
    return found


def matches(config: Config, selector: JobSelector, axes: MatrixPoint) -> bool:
    """Whether every axis that the selector names has one of the values that it gives."""
    for axis, patterns in selector.named_axes().items():
        values = spellings(config, axes, axis)
        if not any(fits(pattern, values) for pattern in patterns):
            return False
    return True


def spellings(config: Config, axes: MatrixPoint, axis: str) -> Sequence[str]:
    """The words by which a selector can name this point's value on one axis."""
    if axis == "package":
        return (axes.package, packages(config).get(axes.package) or axes.package)
    if axis == "os":
        return axes.runner.words if axes.runner else ()
    value = getattr(axes, axis)
    return () if value is None else (value,)


def fits(pattern: str, values: Sequence[str]) -> bool:
    """Whether one of the values is the pattern, in any case. `*` in it stands for any text."""
    return any(matches_wildcards(pattern.lower(), value.lower()) for value in values)
