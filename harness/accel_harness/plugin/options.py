"""The plugin's command-line options and environment variables."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

from accel_harness.config.locate import find_declaration
from accel_harness.errors import HarnessError


class Options(NamedTuple):
    """What the user has asked of the harness. Every field is false in a suite that asks nothing."""

    declared_in: Path | None  # the folder of the declaration
    backends: tuple[str, ...]
    modes: tuple[str, ...]
    takeover: tuple[str, ...]  # the arguments that receive our device whoever else defines them
    out: Path | None
    job: str | None
    shard: tuple[int, int] | None
    durations: Path | None
    baseline: Path | None
    leaks: bool
    perturb: bool

    @property
    def in_use(self) -> bool:
        """Whether it is certain, before anything is collected, that this run uses the harness."""
        return any(self)


OPTIONS: pytest.StashKey[Options] = pytest.StashKey()


def add_to(parser: pytest.Parser) -> None:
    """Declare the options."""
    add = parser.getgroup("harness", "tests over accelerators and modes").addoption
    add(
        "--harness-backends",
        metavar="A,B",
        help="run only these backends, and stop if one does not work (env: HARNESS_BACKENDS)",
    )
    add("--harness-modes", metavar="A,B", help="run only these modes (env: HARNESS_MODES)")
    add("--harness-takeover", action="store_true", help="supply `device` even where the project defines it")
    add(
        "--harness-takeover-arg",
        action="append",
        default=[],
        metavar="NAME",
        help="supply the device as the argument NAME, even where the project defines it",
    )
    add("--harness-out", metavar="DIR", help="write the run's record into DIR, with coverage if --cov is on")
    add("--harness-job", metavar="NAME", help="name the record, so that a later run of the job replaces it")
    add(
        "--harness-shard",
        metavar="I/N",
        help="run one of N disjoint parts of what is selected; I counts from 1",
    )
    add("--harness-durations", metavar="DIR", help="balance the shards by the times in these earlier records")
    add(
        "--harness-baseline",
        metavar="DIR",
        help='with select = "changed", run only what the change since these earlier records can reach',
    )
    add("--harness-leaks", action="store_true", help="fail a case that keeps device memory")
    add(
        "--harness-perturb",
        action="store_true",
        help="have a named simcuda also do what only some GPUs or runs do, as `perturb = true` does",
    )


def read(config: pytest.Config) -> Options:
    """Read and check the options. Raises HarnessError."""
    given = config.option
    shard = None
    if given.harness_shard is not None:
        from accel_harness.cases.shard import read_shard

        shard = read_shard(given.harness_shard)
    return Options(
        declared_in=find_declaring_folder(config),
        backends=named_backends(config),
        modes=_names("modes", given.harness_modes),
        takeover=_takeover(config),
        out=_folder(config, "--harness-out", given.harness_out),
        job=given.harness_job or None,
        shard=shard,
        durations=_folder(config, "--harness-durations", given.harness_durations),
        baseline=_folder(config, "--harness-baseline", given.harness_baseline),
        leaks=given.harness_leaks,
        perturb=given.harness_perturb,
    )


def named_backends(config: pytest.Config) -> tuple[str, ...]:
    """The backends that the option or its variable names. It works before any conftest has loaded."""
    return _names("backends", getattr(config.known_args_namespace, "harness_backends", None))


def affect_the_process(config: pytest.Config) -> bool:
    """Whether an option is given that may need something done before any conftest loads."""
    given = vars(config.known_args_namespace)
    return bool(given.get("harness_out") or given.get("harness_backends") or os.getenv("HARNESS_BACKENDS"))


def find_declaring_folder(config: pytest.Config) -> Path | None:
    """The folder of the declaration nearest to the tests that pytest was given, or else to its rootdir.

    A configuration file in a parent folder can put the rootdir above the declaration.
    """
    found = set()
    for folder in _test_folders(config):
        if declaration := find_declaration(folder):
            found.add(declaration[0].parent)
    if len(found) == 1:
        return found.pop()
    if declaration := find_declaration(config.rootpath):
        return declaration[0].parent
    return None


def typed_arguments(config: pytest.Config) -> list[str]:
    """pytest's arguments, but for the `addopts` of the project's own settings."""
    return [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *map(str, config.invocation_params.args)]


def typed_paths(config: pytest.Config) -> list[str]:
    """Those of `typed_arguments` that are paths of tests. Under `--help`, pytest has not parsed any."""
    typed = set(typed_arguments(config))
    return [path for path in map(str, getattr(config.option, "file_or_dir", None) or ()) if path in typed]


def is_controller(config: pytest.Config) -> bool:
    """Whether this process hands the tests to xdist workers, and so collects nothing itself."""
    if hasattr(config, "workerinput"):
        return False
    return getattr(config.option, "dist", "no") != "no" and bool(config.option.tx)


def has_unlike_workers(config: pytest.Config) -> bool:
    """Whether this is a controller with a worker that has its own host, Python or environment."""
    return is_controller(config) and any(spec.rpartition("*")[2] != "popen" for spec in config.option.tx)


def _test_folders(config: pytest.Config) -> set[Path]:
    """The folders below the rootdir in which pytest was told to look for tests."""
    here = config.invocation_params.dir
    arguments = config.known_args_namespace.file_or_dir
    if not arguments and here == config.rootpath:
        arguments = config.getini("testpaths")
    folders = set()
    for argument in arguments or ["."]:
        path = Path(os.path.normpath(here / str(argument).partition("::")[0]))
        # Unlike pathlib, these take a name that is too long for no file. Any option's value may be here.
        if os.path.isfile(path):  # noqa: PTH113
            path = path.parent
        if os.path.isdir(path) and path != config.rootpath and path.is_relative_to(config.rootpath):  # noqa: PTH112
            folders.add(path)
    return folders


def _takeover(config: pytest.Config) -> tuple[str, ...]:
    names = list(config.option.harness_takeover_arg)
    if config.option.harness_takeover:
        names.insert(0, "device")
    for name in names:
        if not name.isidentifier() or name in ("request", "mode", "devices", "device_info"):
            raise HarnessError(f"--harness-takeover-arg: {name!r} cannot be the argument that takes a device")
    return tuple(dict.fromkeys(names))


def _folder(config: pytest.Config, option: str, written: str | None) -> Path | None:
    if written is None:
        return None
    if not written:
        raise HarnessError(f"{option}: expected a folder, found an empty string")
    return config.invocation_params.dir / Path(written).expanduser()


def _names(kind: str, written: str | None) -> tuple[str, ...]:
    """Read `--harness-backends` or `--harness-modes`, or else the variable that stands for it."""
    source = f"--harness-{kind}"
    if written is None:
        source = f"HARNESS_{kind.upper()}"
        written = os.environ.get(source, "").strip()
        if not written:
            return ()
    from accel_harness.config import names, schema

    catalog = names.BACKENDS if kind == "backends" else names.MODES
    with schema.under(source):
        return catalog.names(written)
