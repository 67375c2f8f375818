"""A project's settings for uv, and copies of them without the keys that no option of uv can switch off."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from accel_harness.config.locate import read_toml
from accel_harness.errors import HarnessError
from accel_harness.sessions.project import Project

_ABOUT_THE_PROJECT = ("workspace", "sources", "conflicts")
_LIMITING_VERSIONS = ("constraint-dependencies", "override-dependencies", "exclude-dependencies")
_ADDING_INDEXES = ("extra-index-url", "find-links")
_LOCATIONS = ("url", "index-url", "extra-index-url", "find-links", "cache-dir")


@dataclass(frozen=True)
class UvSettings:
    """The contents of uv.toml, or else of [tool.uv], in the root of the project's workspace."""

    folder: Path
    values: Mapping[str, Any]

    @property
    def required_version(self) -> SpecifierSet:
        """The versions of uv that agree to run."""
        written = str(self.values.get("required-version", "")).strip()
        try:
            return SpecifierSet(f"=={written}" if written[:1].isdigit() else written)
        except InvalidSpecifier:
            raise HarnessError(f"{self.folder}: uv's required-version {written!r} is not valid") from None

    @property
    def has_torch_backend(self) -> bool:
        """Whether they send torch to one of PyTorch's indexes, whichever others uv is given."""
        return "torch-backend" in self.values or "torch-backend" in self.values.get("pip", {})

    @property
    def general_indexes(self) -> list[str]:
        """The indexes that any package may come from, besides or in place of the default one."""
        urls = [index.get("url", "") for index in self.values.get("index", ()) if not index.get("explicit")]
        for table in (self.values, self.values.get("pip", {})):
            urls += [*table.get("extra-index-url", ()), table.get("index-url")]
        return list(filter(None, urls))

    def without_torch_backend(self) -> dict[str, Any]:
        """A pyproject.toml that holds all the other settings."""
        return {"tool": {"uv": self._copy(self.values, ["torch-backend", *_ABOUT_THE_PROJECT])}}

    def for_queries(self, index: str | None) -> dict[str, Any]:
        """A pyproject.toml under which uv says what an index has. It keeps certificates and credentials."""
        dropped = ["torch-backend", *_ABOUT_THE_PROJECT, *_LIMITING_VERSIONS]
        if index:
            dropped += _ADDING_INDEXES
        values = self._copy(self.values, dropped)
        if index and "index" in values:
            values["index"] = [{**each, "explicit": True, "default": False} for each in values["index"]]
        return {"tool": {"uv": values}}

    def _copy(self, value: Any, dropped: Collection[str], key: str = "") -> Any:
        """Leave out these keys at any depth, and make paths absolute, as the copy is in another folder."""
        if isinstance(value, Mapping):
            return {name: self._copy(value[name], dropped, name) for name in value if name not in dropped}
        if isinstance(value, list):
            return [self._copy(each, dropped, key) for each in value]
        if key in _LOCATIONS and isinstance(value, str) and "://" not in value:
            return str(self.folder / value)
        return value


def read(project: Project) -> UvSettings:
    """The settings that uv finds for this project."""
    root = project.uv_workspace()[0]
    if (root / "uv.toml").is_file():
        return UvSettings(root, read_toml(root / "uv.toml"))
    return UvSettings(root, Project.at(root).table("tool", "uv"))


def write(pyproject: Mapping[str, Any], folder: Path) -> str:
    """Write a pyproject.toml in this folder, and return the folder, for `--project`."""
    folder.mkdir(exist_ok=True)
    (folder / "pyproject.toml").write_text(tomlkit.dumps(pyproject), encoding="utf-8")
    return str(folder)
