"""What a project's existing workflows test. They are only searched as text, for a first guess."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from accel_harness.device_switch.files import source_of

_RUNS_TESTS = re.compile(r"\b(pytest|unittest|tox|nox|(make|hatch|hatch run|pixi run|just) test)\b")
# The rest of the key's line, and the items of a list below it.
_PYTHON_KEY = re.compile(r"\bpython(?:[-_]versions?)?:(.*(?:\n[ \t]*- *[\"']?3\..*)*)", re.IGNORECASE)
_UMBRELLA_EXTRAS = ("full", "all")


def testing_workflows(root: Path) -> str:
    """The text of the workflows that run tests, or are named for that, without their comments."""
    texts = []
    for path in sorted((root / ".github/workflows").glob("*.y*ml")):
        text = re.sub(r"(^|\s)#.*", "", source_of(path).decode(errors="replace"))
        if "test" in path.name or _RUNS_TESTS.search(text):
            texts.append(text)
    return "\n".join(texts)


def tested_pythons(workflows: str) -> list[str]:
    """The minor versions of Python that they name, the oldest first."""
    minors: set[int] = set()
    for value in _PYTHON_KEY.findall(workflows):
        minors.update(map(int, re.findall(r"(?<![\w.-])3\.(\d\d?)\b", value)))
    return [f"3.{minor}" for minor in sorted(minors)]


def umbrella_extra(workflows: str, extras: Sequence[str]) -> str | None:
    """The extra that holds all optional dependencies, if the project has one and they seem to install it."""
    for name in _UMBRELLA_EXTRAS:
        is_installed = re.search(rf"""["'\[,]{name}["'\],]|--extra[ =]{name}\b|--all-extras""", workflows)
        if name in extras and is_installed:
            return name
    return None
