"""Which build of torch is installed, read from `torch/version.py` in place of importing it."""

from __future__ import annotations

import ast
import importlib.util
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version


@dataclass(frozen=True)
class TorchBuild:
    """torch's version, and the version of the toolkit that it was built with, if any."""

    version: str
    cuda: str | None = None
    hip: str | None = None
    xpu: str | None = None

    @property
    def release(self) -> tuple[int, ...]:
        """The first two numbers of the version, such as (2, 6). Empty if it has none."""
        try:
            return Version(self.version).release[:2]
        except InvalidVersion:
            return ()

    def is_before(self, release: tuple[int, ...]) -> bool:
        """Whether it is known to be older than this release."""
        return bool(self.release) and self.release < release

    def __str__(self) -> str:
        for toolkit, version in (("ROCm", self.hip), ("CUDA", self.cuda), ("XPU", self.xpu)):
            if version:
                return f"torch {self.version} ({toolkit} {version} build)"
        return f"torch {self.version} (CPU build)"


def installed_build() -> TorchBuild | None:
    """The torch that this process would import, or None if there is none."""
    try:
        spec = importlib.util.find_spec("torch")
        if spec is None or spec.origin is None:
            return None
        return parse_build(Path(spec.origin).with_name("version.py").read_text(encoding="utf-8"))
    except (ImportError, OSError, SyntaxError, ValueError):
        return None


def installed_release_is_before(release: tuple[int, ...]) -> bool:
    """Whether a torch is installed that is known to be older than this release."""
    build = installed_build()
    return build is not None and build.is_before(release)


def parse_build(source: str) -> TorchBuild:
    """Read the text of a `torch/version.py`, without running it."""
    fields: dict[str, str] = {}
    for node in ast.parse(source).body:
        match node:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=value))
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.Constant(value=value))
            ) if value:
                fields[name] = str(value)
    version = fields.get("__version__", "unknown")
    return TorchBuild(version, fields.get("cuda"), fields.get("hip"), fields.get("xpu"))
