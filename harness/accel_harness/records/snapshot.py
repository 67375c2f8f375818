"""Turn one run's raw coverage into what a record keeps.

That is coverage.py's own data file, with paths relative to the checkout and one context for each
backend. The empty context holds what ran at import, which counts for every backend.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from accel_harness.records import coverage_compat
from accel_harness.records.checkout import Checkout, digest
from coverage import Coverage, CoverageData

SHARED = ""
_TAG = "harness:"

Hit = int | tuple[int, int]  # a line, or an arc from one line to another
Hits = dict[str, set[Hit]]  # by file


def tag(backends: Iterable[str]) -> str:
    """The raw context of code that runs on behalf of these backends."""
    return _TAG + "+".join(sorted(backends))


@dataclass
class Snapshot:
    """One run's coverage, with nothing in it of the machine that it ran on."""

    branch: bool
    folder: str  # where coverage started, which its relative patterns depend on
    config: str | None
    roots: list[str] = field(default_factory=list)  # the folders that it was told to measure
    sources: dict[str, str] = field(default_factory=dict)  # each measured file's digest
    hits: dict[str, Hits] = field(default_factory=dict)  # by context
    tracers: dict[str, str] = field(default_factory=dict)  # coverage plugins, such as Cython's
    foreign: list[str] = field(default_factory=list)  # measured files that are not in the checkout

    def save(self, path: Path) -> None:
        """Write it as one of coverage.py's data files."""
        data = CoverageData(str(path))
        try:
            for context, hits in {SHARED: {}, **self.hits}.items():
                data.set_context(context)
                add_hits(data, hits, branch=self.branch)
            data.touch_files(self.sources)
            data.add_file_tracers(self.tracers)
        finally:
            data.close()


def add_hits(data: CoverageData, hits: Hits, *, branch: bool) -> None:
    """Add hits to a data file: arcs if it measures branches, and lines if not."""
    if branch:
        data.add_arcs(cast("dict[str, set[tuple[int, int]]]", hits))
    else:
        data.add_lines(cast("dict[str, set[int]]", hits))


def snapshot(coverage: Coverage, checkout: Checkout, start: Path, package: Path) -> Snapshot:
    """Take the finished measurement of a pytest that started in `start`, with `package` as its rootdir."""
    data = coverage.get_data()
    config = coverage_compat.config_file(coverage)
    taken = Snapshot(
        branch=data.has_arcs(),
        folder=checkout.relative(start) or checkout.relative(package) or ".",
        config=checkout.relative(start / config) if config else None,
        roots=_roots(coverage, checkout, start),
    )
    names = {}
    function_lines = {}
    for measured in sorted(data.measured_files()):
        path = start / measured
        name = name_in_checkout(path, checkout, package)
        fingerprint = digest(path)
        if name is None or fingerprint is None:
            taken.foreign.append(measured)
            continue
        names[measured] = name
        function_lines[measured] = _function_lines(path)
        taken.sources[name] = fingerprint
        if tracer := data.file_tracer(measured):
            taken.tracers[name] = tracer
    for measured, prefix, hit in coverage_compat.hits_by_prefix(data):
        if measured in names:
            for context in _contexts(prefix, hit, function_lines[measured]):
                taken.hits.setdefault(context, {}).setdefault(names[measured], set()).add(hit)
    return taken


def _roots(coverage: Coverage, checkout: Checkout, start: Path) -> list[str]:
    roots = []
    for option in ("run:source", "run:source_dirs"):
        for source in coverage_compat.list_option(coverage, option):
            name = checkout.relative(start / source)
            if name and (start / source).is_dir():  # or else it names a module
                roots.append(name)
    return roots


def _contexts(prefix: str, hit: Hit, function_lines: set[int] | None) -> list[str]:
    if not prefix.startswith(_TAG):
        return [SHARED]
    # A module that a test imports runs once too, though inside the first backend's case.
    lines = hit if isinstance(hit, tuple) else (hit,)
    if function_lines is not None and function_lines.isdisjoint(lines):
        return [SHARED]
    return prefix.removeprefix(_TAG).split("+")


def _function_lines(path: Path) -> set[int] | None:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # not Python
        return None
    lines: set[int] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = max(node.body[0].lineno, node.lineno + 1)  # a one-line function's line runs at import
            lines.update(range(first, (node.end_lineno or 0) + 1))
    return lines


def name_in_checkout(path: Path, checkout: Checkout, package: Path) -> str | None:
    """A measured file's name. For an installed copy, that of the file that it was installed from."""
    installed = next((each for each in path.parents if each.name in ("site-packages", "dist-packages")), None)
    if installed is None:
        return checkout.relative(path)
    tail = path.relative_to(installed)
    folders = [package, package / "src", *_subfolders(package)]
    originals = [folder / tail for folder in folders if (folder / tail).is_file()]
    same = [original for original in originals if digest(original) == digest(path)]
    return checkout.relative((same or originals)[0]) if originals else None


@functools.lru_cache(maxsize=8)
def _subfolders(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if each.is_dir() and not each.name.startswith("."))
