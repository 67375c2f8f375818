"""Write a project's first `[tool.harness]`, or add `install` to the one that it has."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import tomlkit

from accel_harness.config.declaration import Config
from accel_harness.config.locate import parse_toml
from accel_harness.device_switch import override_for, sure_switch
from accel_harness.errors import HarnessError
from accel_harness.scaffold.change import Change, appended, in_the_style_of, read
from accel_harness.scaffold.layout import RUNNING_PYTHON, Layout
from accel_harness.sessions.origin import find_origin, local_path
from accel_harness.text import without_credentials

_BYTE_ORDER_MARK = "\ufeff"


def first(config: Config, layout: Layout) -> Change:
    """Append a declaration to pyproject.toml, whose own text stays as it is."""
    harness = {"backends": layout.backends, "source": layout.source, "install": _install(config)}
    ci: dict[str, object] = {"python": layout.tested_pythons or [layout.python or RUNNING_PYTHON]}
    if layout.uses_uv:
        ci["installer"] = "uv"
    if layout.is_monorepo:
        # Each has dependencies of its own, which its sessions will look for.
        ci["packages"] = [package.folder for package in layout.packages]
    elif not layout.packages[0].trouble:
        found = layout.packages[0].dependencies
        ci.update(extras=found.extras, groups=found.groups, requirements=found.requirements)
    ci["default-branch"] = layout.default_branch
    text = (
        f"[tool.harness]\n{_keys(harness)}\n"
        "[tool.harness.backend.cuda]\n"
        '# runs-on = ["self-hosted", "gpu"]  # without a runner, cuda has no CI job\n\n'
        f"[tool.harness.ci]\n{_keys(ci)}"
    )
    for package in layout.packages:
        if switch := sure_switch(package.switches):
            planned = replace(config, backends=tuple(layout.backends))
            text += f"\n{override_for(planned, switch, 'cuda', package.folder)}\n"
    return _checked(config, appended(read(config.root / "pyproject.toml") or "", text))


def with_install(config: Config) -> Change | None:
    """Add `install` to a declaration that lacks it, since the workflow must know where the harness is."""
    if config.install:
        return None
    old = read(config.root / "pyproject.toml") or ""
    document: Any = tomlkit.parse(old.removeprefix(_BYTE_ORDER_MARK))
    document["tool"]["harness"]["install"] = _install(config)
    new = in_the_style_of(old, document.as_string())
    if old.startswith(_BYTE_ORDER_MARK):
        new = _BYTE_ORDER_MARK + new
    return _checked(config, new)


def is_reachable_from_ci(config: Config) -> bool:
    """Whether `install` is a remote URL, or a path inside the repository."""
    install = config.install or ""
    if "://" in install:
        return local_path(install.removeprefix("git+")) is None
    return (config.root / install).resolve().is_relative_to(config.root)


def _checked(config: Config, text: str) -> Change:
    path = config.root / "pyproject.toml"
    try:
        parse_toml(path, text)
    except HarnessError as error:
        cause = str(error).removeprefix(f"{path}: ")
        raise HarnessError(
            f"{path}: cannot add [tool.harness] to it ({cause}); add the table yourself"
        ) from None
    return Change(path, text)


def _install(config: Config) -> str:
    origin = without_credentials(find_origin(config))
    path = local_path(origin)
    if path and path.is_relative_to(config.root):
        return path.relative_to(config.root).as_posix()
    return origin


def _keys(values: Mapping[str, object]) -> str:
    return tomlkit.dumps({key: value for key, value in values.items() if value})
