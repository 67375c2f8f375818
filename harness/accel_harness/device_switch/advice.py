"""Tell a user how to point their suite at a backend's device, with the lines to add."""

from __future__ import annotations

import json
import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path

from accel_harness.config.declaration import Config
from accel_harness.config.locate import parse_toml
from accel_harness.config.names import BACKENDS
from accel_harness.device_switch.search import DeviceSwitch, SwitchKind, find_switches
from accel_harness.errors import HarnessError
from accel_harness.text import one_line

_OVERRIDE_HEADER = "[[tool.harness.ci.override]]"
_MOST_OTHERS = 3

_GENERAL = """\
No switch for the device was found in the suite's conftests and test helpers.
If it has one, set it with `args` or `env`, in a [[tool.harness.ci.override]] that matches {backend}.
If it has none, let tests take the harness's `device` fixture.
If they need no accelerator, take {backend} out of `backends` in [tool.harness]."""

_FIXTURE_ONLY = """\
{backend} runs only the tests that take the harness's `device` fixture.
Let some take it, or pass --harness-takeover if the suite has a `device` of its own.
Otherwise, take {backend} out of `backends` in [tool.harness]."""

_ALREADY_SET = "If this run had it set already, these tests do not use it: take {backend} out of `backends`."

# `specname` lets the hook stand beside a `pytest_configure` that the conftest has already.
_RECIPE = """\
import os

import pytest


@pytest.hookimpl(specname="pytest_configure")
def pytest_configure_device(config):
    backend = config.getoption("--harness-backends", None) or os.getenv("HARNESS_BACKENDS")
    if backend in {backends}:
{imports}

        {attribute} = {value}"""


def advice(config: Config, backend: str, package: str = ".") -> str:
    """What to tell a user whose run did not use this backend's device. Print it without wrapping.

    `package` is the suite's folder, relative to `config.root`.
    """
    if not _class_attribute(backend, "gpu", True):
        return _FIXTURE_ONLY.format(backend=backend)
    steps = steps_to_set(config, find_switches(config.root / package), backend, package)
    if not steps:
        return _GENERAL.format(backend=backend)
    return f"{steps}\n{_ALREADY_SET.format(backend=backend)}"


def steps_to_set(config: Config, switches: Sequence[DeviceSwitch], backend: str, package: str = ".") -> str:
    """How to set the likeliest of the switches for this backend. Empty if none can name its device."""
    usable = [switch for switch in switches if switch.value_for(_device_type(backend))]
    if not usable:
        return ""
    switch, *others = usable
    if switch.sure or switch.kind is SwitchKind.ATTRIBUTE:
        lines = [f"The suite takes its device from {_described(config, switch)}."]
    else:
        lines = [f"The suite may take its device from {_described(config, switch)}."]
    if switch.kind is SwitchKind.ATTRIBUTE:
        lines += _conftest_steps(config, switch, backend, package)
    else:
        lines += _declaration_steps(config, switch, backend, package)
    for other in others[:_MOST_OTHERS]:
        lines.append(f"It also has {_described(config, other)}.")
    return "\n".join(lines)


def override_for(config: Config, switch: DeviceSwitch, backend: str, package: str = ".") -> str:
    """The TOML of an override that sets an option, a flag or a variable for this backend and its like."""
    return "\n".join([_OVERRIDE_HEADER, *_override_keys(config, switch, backend, package)])


def _declaration_steps(config: Config, switch: DeviceSwitch, backend: str, package: str) -> list[str]:
    setting = _setting(switch, backend)
    words = ["pytest", "--harness-backends", backend]
    if switch.kind is SwitchKind.VARIABLE:
        words.insert(0, setting)
    else:
        words.append(setting)
    by_hand = f"When you run pytest yourself: {shlex.join(words)}"
    if not config.declared:
        return [by_hand]
    if _is_declared(config, switch, backend, package):
        return ["The declaration sets it, for the nox sessions and CI only.", by_hand]
    if _has_inline_overrides(config):
        place = "the list `override` in pyproject.toml"
        toml = "{ " + ", ".join(_override_keys(config, switch, backend, package)) + " },"
    else:
        place = "the end of pyproject.toml"
        toml = override_for(config, switch, backend, package)
    return [f"For nox and CI, add this to {place}, and run `harness init`:", _block(toml), by_hand]


def _conftest_steps(config: Config, switch: DeviceSwitch, backend: str, package: str) -> list[str]:
    import_root = switch.path.parent
    while (import_root / "__init__.py").exists() and import_root != config.root / package:
        import_root = import_root.parent
    module = ".".join(switch.path.relative_to(import_root).with_suffix("").parts).removesuffix(".__init__")
    # pytest puts a conftest's folder on sys.path, which a helper among the tests needs.
    conftest = import_root / "conftest.py"
    if import_root.name == "src":
        conftest = config.root / package / "conftest.py"

    imports = []
    value = json.dumps(_device_type(backend))
    if not switch.holds_string:
        imports.append("import torch")
        value = f"torch.device({value})"
    if switch.path != conftest:
        imports.append(f"from {module} import {switch.name.partition('.')[0]}")
    recipe = _RECIPE.format(
        backends=json.dumps(_backends_like(config, backend)),
        imports=textwrap.indent("\n".join(imports), " " * 8),
        attribute=switch.name,
        value=value,
    )
    action = "add this to" if conftest.exists() else "save this as"
    return [f"To set it for {backend}, {action} {_relative(config, conftest)}:", _block(recipe)]


def _override_keys(config: Config, switch: DeviceSwitch, backend: str, package: str) -> list[str]:
    match = f"backend = {json.dumps(_backends_like(config, backend))}"
    if package != ".":
        match += f", package = {json.dumps(package, ensure_ascii=False)}"
    if switch.kind is SwitchKind.VARIABLE:
        setting = f"env = {{ {switch.name} = {json.dumps(switch.value_for(_device_type(backend)))} }}"
    else:
        # An override's `args` replaces the earlier ones.
        args = [*_declared(config, backend, package)[0], _setting(switch, backend)]
        setting = f"args = {json.dumps(args, ensure_ascii=False)}"
    return [f"match = {{ {match} }}", setting]


def _setting(switch: DeviceSwitch, backend: str) -> str:
    """The switch as a word of a command line."""
    if switch.kind is SwitchKind.FLAG:
        return switch.name
    return f"{switch.name}={switch.value_for(_device_type(backend))}"


def _declared(config: Config, backend: str, package: str) -> tuple[Sequence[str], dict[str, str]]:
    """The `args` and `env` that all of a backend's jobs have, in one package."""
    settings = config.ci.settings
    for override in config.ci.override:
        axes = override.match.named_axes()
        is_selected = backend in axes.pop("backend", [backend]) and package in axes.pop("package", [package])
        if is_selected and not axes:
            settings = settings.updated(override.settings)
    return settings.args, dict(settings.env)


def _is_declared(config: Config, switch: DeviceSwitch, backend: str, package: str) -> bool:
    args, env = _declared(config, backend, package)
    if switch.kind is SwitchKind.VARIABLE:
        return env.get(switch.name) == switch.value_for(_device_type(backend))
    setting = _setting(switch, backend)
    return setting in args or setting.replace("=", " ") in " ".join(args)


def _has_inline_overrides(config: Config) -> bool:
    """Whether `override` is written as a list, to which TOML lets no table with a header be added."""
    path = config.root / "pyproject.toml"
    try:
        parse_toml(path, f"{path.read_text(encoding='utf-8')}\n{_OVERRIDE_HEADER}")
    except HarnessError:
        return True
    return False


def _backends_like(config: Config, backend: str) -> list[str]:
    """The backend, and the declared ones that have its type of device, as cuda has simcuda's."""
    names = dict.fromkeys([*config.backends, backend])
    return [name for name in names if _device_type(name) == _device_type(backend)]


def _device_type(backend: str) -> str:
    return str(_class_attribute(backend, "device_type", backend))


def _class_attribute(backend: str, name: str, default: object) -> object:
    try:
        return getattr(BACKENDS.load_class(backend), name, default)
    except HarnessError:  # A record may name a backend whose plugin is not installed here.
        return default


def _described(config: Config, switch: DeviceSwitch) -> str:
    return f"the {switch.kind.value} {switch.name} ({_relative(config, switch.path)}:{switch.line})"


def _relative(config: Config, path: Path) -> str:
    return one_line(path.relative_to(config.root).as_posix())


def _block(code: str) -> str:
    """Not indented, so that it can be pasted into a Python file as it is."""
    return f"\n{code}\n"
