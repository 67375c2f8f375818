"""`[tool.harness.ci]`: the axes of the matrix, and the tables that take out, change and add jobs."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from accel_harness.config import job_settings, schema
from accel_harness.config.cron import read_cron
from accel_harness.config.job_settings import JobSettings, take_settings
from accel_harness.config.names import BACKENDS
from accel_harness.errors import HarnessError, unknown, wrong_type

OLDEST_PYTHON = (3, 10)
OLDEST_TORCH = (2, 2)
NAMED_TORCH = ("latest", "nightly")


@dataclass(frozen=True)
class JobSelector:
    """Values for some of the axes. An empty axis is one that the table does not name."""

    package: tuple[str, ...] = ()
    python: tuple[str, ...] = ()
    os: tuple[str, ...] = ()
    backend: tuple[str, ...] = ()
    torch: tuple[str, ...] = ()
    suite: tuple[str, ...] = ()

    def named_axes(self) -> dict[str, tuple[str, ...]]:
        """The axes that it names, with their values."""
        return {axis: values for axis, values in vars(self).items() if values}


@dataclass(frozen=True)
class Override:
    """Settings for the jobs that `match` selects."""

    match: JobSelector
    settings: JobSettings


@dataclass(frozen=True)
class Include:
    """One more job, or one for each combination where an axis has several values."""

    axes: JobSelector
    settings: JobSettings
    name: str | None = None
    shards: int = 1


@dataclass(frozen=True)
class CiConfig:
    """The whole table. Its own job settings are in `settings`."""

    packages: tuple[str, ...] = (".",)
    python: tuple[str, ...] = ("3.11",)
    os: tuple[str, ...] = ("ubuntu-latest",)
    torch: tuple[str, ...] = ()  # empty: whatever the project asks for
    suites: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    shards: int = 1
    exclude: tuple[JobSelector, ...] = ()
    override: tuple[Override, ...] = ()
    include: tuple[Include, ...] = ()
    settings: JobSettings = field(default_factory=JobSettings)
    installer: str = "pip"
    lint: str | None = None
    strict: bool = False
    default_branch: str = "main"
    branches: tuple[str, ...] = ()  # empty: the default branch alone
    schedule: tuple[str, ...] = ()  # cron expressions. Empty: daily, if some job waits for a schedule

    def suite_paths(self, suite: str) -> tuple[str, ...]:
        """The paths that a suite starts with. From its first option on, it holds arguments for pytest."""
        return _before_options(self.suites[suite])

    def settings_tables(self) -> Iterator[tuple[str, JobSettings]]:
        """Yield every table of job settings, after its key below `tool.harness`."""
        yield "ci", self.settings
        for index, override in enumerate(self.override):
            yield f"ci.override[{index}]", override.settings
        for index, include in enumerate(self.include):
            yield f"ci.include[{index}]", include.settings


def read_ci(value: object) -> CiConfig:
    """Check the table, and return it."""
    keys = schema.table({**KEYS, **job_settings.READERS}, _BELONGS_ELSEWHERE)(value)
    for axis in ("packages", "python", "os"):
        if not keys.get(axis):
            keys.pop(axis, None)  # an empty list means the default
    settings = take_settings(keys)
    if "os" in keys and settings.runs_on:
        raise schema.KeyedError("runs-on", "it takes the place of `os`; give only one of the two")
    return CiConfig(**keys, settings=settings)


def torch_release(version: str | None) -> tuple[int, int] | None:
    """The first two numbers of a value of the torch axis. None if the value holds no number."""
    match = re.fullmatch(r"(\d+)\.(\d+)(\.\d+)?", version or "")
    if match is None:
        return None
    return int(match[1]), int(match[2])


def _before_options(words: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(itertools.takewhile(lambda word: not word.startswith("-"), words))


def _suite(value: object) -> tuple[str, ...]:
    """Only its paths get forward slashes. In a test's id or in an option, a backslash means itself."""
    words = schema.list_of(schema.word)(value)
    paths = []
    for written in _before_options(words):
        path, separator, node = written.partition("::")
        paths.append(schema.path(path) + separator + node)
    return (*paths, *words[len(paths) :])


def _version_text(value: object, of: str) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        raise HarnessError(f"write the {of} version {value} as a string: as a number, x.10 would read as x.1")
    return schema.text(value)


def _python(value: object) -> str:
    version = _version_text(value, "Python")
    match = re.fullmatch(r"(\d+)\.(\d+)(\.\d+)?t?", version)
    if not match or (int(match[1]), int(match[2])) < OLDEST_PYTHON:
        raise wrong_type('a Python version from "{}.{}" up'.format(*OLDEST_PYTHON), value)
    return version


def _torch(value: object) -> str:
    version = _version_text(value, "torch").lower()
    if version in NAMED_TORCH:
        return version
    if version.isalpha():
        raise unknown("torch version", value, (*NAMED_TORCH, 'a release such as "2.6"'))
    release = torch_release(version)
    if release is None or release < OLDEST_TORCH:
        expected = 'a torch release from "{}.{}" up, "latest" or "nightly"'.format(*OLDEST_TORCH)
        raise wrong_type(expected, value)
    return version


def _package(value: object) -> str:
    return PurePosixPath(schema.path(value)).as_posix()


def _one_or_more(item: schema.Reader) -> schema.Reader:
    def read(value: object) -> object:
        found = schema.distinct(item)(value)
        if not found:
            raise wrong_type("one or more values", value)
        return found

    return read


def _selector(value: object) -> JobSelector:
    return JobSelector(**schema.table(_AXES)(value))


def _override(value: object) -> Override:
    keys = schema.table({"match": _selector, **job_settings.READERS}, dict.fromkeys(_AXES, "`match`"))(value)
    if "match" not in keys:
        raise HarnessError("the key 'match' is missing; settings for every job go in [tool.harness.ci]")
    return Override(keys["match"], take_settings(keys))


def _include(value: object) -> Include:
    keys = schema.table({"name": schema.word, **_AXES, "shards": schema.count, **job_settings.READERS})(value)
    settings = take_settings(keys)
    if "os" in keys and settings.runs_on:
        raise schema.KeyedError("runs-on", "it takes the place of `os`; give only one of the two")
    name = keys.pop("name", None)
    shards = keys.pop("shards", 1)
    return Include(JobSelector(**keys), settings, name, shards)


_AXES: dict[str, schema.Reader] = {
    "backend": _one_or_more(BACKENDS.name),
    "python": _one_or_more(_python),
    "os": _one_or_more(job_settings.read_label),
    "package": _one_or_more(_package),
    "torch": _one_or_more(_torch),
    "suite": _one_or_more(schema.word),
}
KEYS: dict[str, schema.Reader] = {
    "python": schema.distinct(_python),
    "os": schema.distinct(job_settings.read_label),
    "torch": schema.distinct(_torch),
    "packages": schema.distinct(_package),
    "suites": schema.table_of(_suite),
    "shards": schema.count,
    "exclude": schema.numbered(_selector),
    "override": schema.numbered(_override),
    "include": schema.numbered(_include),
    "installer": schema.choice("pip", "uv"),
    "lint": schema.word,
    "strict": schema.flag,
    "default-branch": schema.word,
    "branches": schema.distinct(schema.word),
    "schedule": schema.distinct(read_cron),
}
_BELONGS_ELSEWHERE = {
    **dict.fromkeys(("backends", "modes", "source", "install", "allow-unrun"), "[tool.harness]"),
    **dict.fromkeys(("forks", "torch-index", "known-failures"), "[tool.harness.backend.NAME]"),
}
