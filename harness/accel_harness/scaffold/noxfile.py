"""Write noxfile.py, or add the harness's sessions to the project's own."""

from __future__ import annotations

import ast
import hashlib
import json

from accel_harness.config.declaration import Config
from accel_harness.scaffold.change import Change, appended, is_ours, read, regenerate
from accel_harness.sessions.origin import DISTRIBUTION
from accel_harness.sessions.session_names import free_name
from accel_harness.text import without_credentials

_PLAIN = """\
import accel_harness.nox

accel_harness.nox.register()
"""

# A script header (PEP 723) would be shorter, but nox installs one that holds a URL again on every call.
_SELF_INSTALLING = """\
import importlib.util
import subprocess
import sys
from pathlib import Path

HARNESS = {requirement}

# A nox from pipx or uvx lacks the harness, so it is installed once, under .nox/.
if importlib.util.find_spec("accel_harness") is None:
    tools = Path(__file__).parent / ".nox" / f"harness-{digest}-{{sys.implementation.cache_tag}}"
    if not (tools / "packages").is_dir():
        subprocess.run([sys.executable, "-m", "virtualenv", "--quiet", tools], check=True)
        pip = tools / ("Scripts" if sys.platform == "win32" else "bin") / "pip"
        subprocess.run([pip, "install", "--quiet", "--target", tools / "packages", HARNESS], check=True)
    sys.path.append(str(tools / "packages"))

import accel_harness.nox

accel_harness.nox.register()
"""

_ADDITION = """
try:
    import accel_harness.nox
except ModuleNotFoundError:
    pass  # The sessions above work without pytest-accel-harness.
else:
    accel_harness.nox.register(default=False)
"""


def change(config: Config) -> Change | None:
    """A noxfile that a person wrote, or has added sessions to, only ever gains the lines that register."""
    path = config.root / "noxfile.py"
    old = read(path)
    if old is None or is_ours(old):
        return regenerate(path, _whole_file(config))
    if "accel_harness" in old:
        return None
    return Change(path, appended(old, _ADDITION))


def own_sessions(config: Config) -> set[str]:
    """The names of the sessions that the noxfile defines with a decorator. The file is not run."""
    try:
        module = ast.parse((read(config.root / "noxfile.py") or "").removeprefix("\ufeff"))
    except SyntaxError:
        return set()
    names = set()
    for node in ast.walk(module):
        if not isinstance(node, ast.FunctionDef):
            continue
        for decorator in node.decorator_list:
            if "session" in ast.unparse(decorator).partition("(")[0]:
                names.add(_given_name(decorator) or node.name)
    return names


def push_session(config: Config) -> str:
    """The name of the harness's `push`. A command that we give must not run the project's own."""
    return free_name("push", own_sessions(config))


def _given_name(decorator: ast.expr) -> str | None:
    if isinstance(decorator, ast.Call):
        for keyword in decorator.keywords:
            if keyword.arg == "name" and isinstance(keyword.value, ast.Constant):
                return str(keyword.value.value)
    return None


def _whole_file(config: Config) -> str:
    if config.install is None or "://" not in config.install:
        return _PLAIN
    requirement = f"{DISTRIBUTION} @ {without_credentials(config.install)}"
    digest = hashlib.sha256(requirement.encode()).hexdigest()[:8]
    return _SELF_INSTALLING.format(requirement=json.dumps(requirement), digest=digest)
