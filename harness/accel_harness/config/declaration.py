"""Read and check `[tool.harness]`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from accel_harness.config import ci_table, job_settings, schema
from accel_harness.config.ci_table import CiConfig
from accel_harness.config.job_settings import Runner
from accel_harness.config.locate import find_declaration, parse_toml
from accel_harness.config.names import BACKENDS, MODES
from accel_harness.errors import HarnessError

REQUIREMENTS = ("devices", "memory", "capability", "arch", "dtype")


@dataclass(frozen=True)
class BackendConfig:
    """One `[tool.harness.backend.NAME]`. `options` holds the keys that the backend itself defines."""

    paths: tuple[str, ...] = ()
    runs_on: Runner | None = None
    when: tuple[str, ...] = ()
    launcher: tuple[str, ...] | None = None
    forks: bool = False
    modes: tuple[str, ...] | None = None
    torch_index: str | None = None
    select: str = "all"  # or "changed"
    known_failures: str | None = None  # a path, relative to `Config.root`
    options: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Config:
    """The declaration, or its defaults where a project has none. `root` is the folder that it is in."""

    root: Path
    declared: bool = False
    backends: tuple[str, ...] = ("cpu", "cuda", "rocm", "mps", "xpu")
    modes: tuple[str, ...] = ("eager", "compile")
    compile_backend: str = "inductor"
    install: str | None = None
    source: tuple[str, ...] = ()
    plain_tests: str = "every-backend"
    measure_backward: bool = True
    allow_unrun: tuple[str | Mapping[str, str], ...] = ()
    backend: Mapping[str, BackendConfig] = field(default_factory=dict)
    ci: CiConfig = field(default_factory=CiConfig)

    def of(self, backend: str) -> BackendConfig:
        """The table of one backend, or its defaults."""
        return self.backend.get(backend) or BackendConfig()

    def place(self, key: str) -> str:
        """Name the file and a key below `tool.harness`, for the start of a message."""
        return f"{self.root / 'pyproject.toml'}: tool.harness.{key}"


def load_config(start: Path) -> Config:
    """Read the nearest declaration at or above `start`, or else return the defaults."""
    found = find_declaration(start)
    if found is None:
        return Config(root=start)
    return _parse(*found)


def parse_config(path: Path, text: str) -> Config:
    """Read the declaration in a file's text, before the file is written."""
    return _parse(path, parse_toml(path, text)["tool"]["harness"])


def _parse(path: Path, value: object) -> Config:
    try:
        with schema.under("tool.harness"):
            keys = schema.table(_HARNESS, dict.fromkeys(_CI_KEYS, "[tool.harness.ci]"))(value)
            config = Config(root=path.parent, declared=True, **keys)
            _check_resolution(config.ci)
    except HarnessError as error:
        raise HarnessError(f"{path}: {error}") from None
    return config


def _check_resolution(ci: CiConfig) -> None:
    for key, settings in ci.settings_tables():
        if settings.resolution not in (None, "highest") and ci.installer != "uv":
            cause = 'pip cannot choose the lowest versions; set installer = "uv" in [tool.harness.ci]'
            raise schema.KeyedError(f"{key}.resolution", cause)


def _allowance(value: object) -> str | dict[str, str]:
    if not isinstance(value, dict):
        return schema.word(value)
    return schema.table({"backend": BACKENDS.name, "unmet": schema.choice(*REQUIREMENTS)})(value)


def _compile_backend(value: object) -> str:
    return schema.word(value).lower()


def _backend_names(value: object) -> tuple[str, ...]:
    if isinstance(value, dict):
        raise HarnessError("expected a list of names; a backend's own table is [tool.harness.backend.NAME]")
    return BACKENDS.names(value)


def _backends(value: object) -> dict[str, BackendConfig]:
    found = {}
    for written, entry in schema.entries(value).items():
        name = BACKENDS.name(written)
        if name in found:
            raise HarnessError(f"the backend {name!r} is given twice, in two spellings")
        with schema.under(name):
            found[name] = _backend(name, entry)
    return found


def _backend(name: str, value: object) -> BackendConfig:
    option_readers = getattr(BACKENDS.load_class(name), "option_readers", {})
    override = f'[[tool.harness.ci.override]], with match = {{ backend = "{name}" }}'
    keys = schema.table({**_BACKEND, **option_readers}, dict.fromkeys(job_settings.READERS, override))(value)
    options = {}
    for key in list(keys):
        if key.replace("_", "-") in option_readers:
            options[key] = keys.pop(key)
    return BackendConfig(**keys, options=options)


_CI_KEYS = (*ci_table.KEYS, *job_settings.READERS)
_BACKEND: dict[str, schema.Reader] = {
    "paths": schema.list_of(schema.path),
    "runs-on": job_settings.READERS["runs-on"],
    "when": job_settings.READERS["when"],
    "launcher": job_settings.READERS["launcher"],
    "forks": schema.flag,
    "modes": MODES.names,
    "torch-index": schema.text,
    "select": schema.choice("all", "changed"),
    "known-failures": schema.path,
}
_HARNESS: dict[str, schema.Reader] = {
    "backends": _backend_names,
    "modes": MODES.names,
    "compile-backend": _compile_backend,
    "install": schema.word,
    "source": schema.list_of(schema.path),
    "plain-tests": schema.choice("every-backend", "cpu"),
    "measure-backward": schema.flag,
    "allow-unrun": schema.list_of(_allowance),
    "backend": _backends,
    "ci": ci_table.read_ci,
}
