"""Find and parse a project's Python files without running them. What cannot be read is passed over."""

from __future__ import annotations

import ast
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from accel_harness.text import MIB, read_bounded

_SET_ASIDE = frozenset(
    {
        *("benchmark", "benchmarks", "doc", "docs", "examples", "recipes", "scripts", "tutorials"),
        *("build", "dist", "node_modules", "site-packages", "third_party", "vendor"),
    }
)
_ABOUT_TESTS = re.compile(r"(^|_)(unit)?test(s|ing)?(_|$)|^conftest$")


def python_files(folder: Path) -> Iterator[Path]:
    """Yield the project's own source and tests, without examples, documents and other people's code."""
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = sorted(name for name in subfolders if _is_own(Path(parent, name)))
        for name in sorted(names):
            if name.endswith(".py"):
                yield Path(parent, name)


def suite_files(folder: Path) -> Iterator[Path]:
    """Yield each Python file whose own name, or a folder's above it, says that it is for tests."""
    for path in python_files(folder):
        if any(map(_ABOUT_TESTS.search, path.relative_to(folder).with_suffix("").parts)):
            yield path


def source_of(path: Path) -> bytes:
    """A file's content. Empty if it is no plain file, or too large to be written by hand."""
    try:
        if path.is_file():
            return read_bounded(path, MIB)
    except OSError:
        pass
    return b""


def parse(source: bytes) -> ast.Module:
    """The syntax tree. It is empty if this Python cannot parse the source."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # such as for an invalid escape in a string
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module(body=[], type_ignores=[])


def strings_in(*nodes: ast.AST | None) -> list[str]:
    """Every string literal in these nodes, at any depth."""
    found = []
    for node in filter(None, nodes):
        for inner in ast.walk(node):
            if isinstance(inner, ast.Constant) and isinstance(inner.value, str):
                found.append(inner.value)
    return found


def _is_own(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _SET_ASIDE:
        return False
    # Neither a virtual environment, a conda environment nor another repository.
    return not any(os.access(folder / name, os.F_OK) for name in ("pyvenv.cfg", "conda-meta", ".git"))
