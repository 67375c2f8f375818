"""pytest's node ids, such as `tests/test_a.py::TestB::test_c[cuda]`, taken apart."""

from __future__ import annotations

import re
from collections.abc import Iterable

ROOT = "."  # the package's own folder


def file_of(node: str) -> str:
    """The path that a node id starts with."""
    return node.partition("::")[0]


def enclosing_nodes(node: str) -> set[str]:
    """The node itself, and every test, class, module and folder that holds it."""
    path, *names = node.split("::")
    found = {ROOT, node}
    found.update(path[: slash.start()] for slash in re.finditer("/", path))
    for name in names:
        found.add(path)
        name, has_parameters, _ = name.partition("[")
        path = f"{path}::{name}"
        if has_parameters:  # which may hold anything, even "::"
            found.add(path)
            break
    return found


def collectors_of(cases: Iterable[str]) -> set[str]:
    """Every class, module and folder that holds one of these cases."""
    parents = {case.rpartition("::")[0] for case in cases}
    found: set[str] = set()
    for parent in parents:
        found |= enclosing_nodes(parent)
    return found


def without_backend(node: str, backend: str) -> str:
    """What a case's id has in common with those of the same test on other backends."""
    # The backend is the last such word: in the parameters, or in the name of a `TestCase` subclass.
    words = list(re.finditer(rf"(?<=[\[_-]){re.escape(backend)}(?=[\]_:-])", node))
    if not words:
        return node
    return node[: words[-1].start()] + node[words[-1].end() :]


def function_of(node: str) -> str:
    """A node id less its parameters."""
    path, separator, names = node.partition("::")
    return path + separator + names.partition("[")[0]
