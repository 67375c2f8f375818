"""Find the test files that no job collects. No record lists their cases, so only the checkout shows them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from accel_harness.config.declaration import Config
from accel_harness.records.checkout import Checkout
from accel_harness.records.file_search import find_test_files, is_ignored
from accel_harness.records.node_ids import enclosing_nodes, file_of
from accel_harness.records.record import Record
from accel_harness.records.reruns import is_full_run


def files_in_no_suite(config: Config) -> Iterator[tuple[Path, str]]:
    """Yield each file that no declared package or suite holds: a folder, and its path from there."""
    folders = [config.root / package for package in config.ci.packages]
    if config.root not in folders:
        yield from _files_outside(config.root, folders)

    suite_paths: list[str] = []
    for nodes in config.ci.suites.values():
        suite_paths += map(file_of, nodes)
    if not suite_paths:
        return
    for folder in folders:
        suites = [folder / path for path in suite_paths]
        yield from _files_outside(folder, [*suites, *_inside(folder, folders)])


def files_in_no_run(
    records: Sequence[Record], checkout: Checkout, declared_packages: Iterable[str]
) -> Iterator[tuple[str, str]]:
    """Yield each file that no run was asked to collect in full: its package, and its path from there."""
    runs_by_package: dict[str, list[Record]] = {package: [] for package in declared_packages}
    for record in records:
        runs_by_package.setdefault(record.package, []).append(record)
    folders = {}
    for package in runs_by_package:
        if folder := checkout.inside(package):
            folders[package] = folder

    for package, folder in sorted(folders.items()):
        runs = runs_by_package[package]
        if any(map(_may_have_collected_all, runs)):
            continue
        if runs and not _holds_tests_of(folder, runs):
            continue
        for _, node in _files_outside(folder, _inside(folder, folders.values())):
            if not any(_was_asked_for(run, node, folder) for run in runs):
                yield package, node


def _inside(folder: Path, packages: Iterable[Path]) -> list[Path]:
    """The packages within another's folder, which have jobs of their own."""
    return [other for other in packages if folder in other.parents]


def _files_outside(folder: Path, places: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    for path in find_test_files(folder):
        if not any(path.is_relative_to(place) for place in places):
            yield folder, path.relative_to(folder).as_posix()


def _may_have_collected_all(run: Record) -> bool:
    selection = run.head.selection
    if selection is None:
        return True  # the record does not say what the run was asked for
    return is_full_run(run) and not selection.collection


def _holds_tests_of(folder: Path, runs: Iterable[Record]) -> bool:
    """It does not if the records come from elsewhere, or if they ran installed tests with --pyargs."""
    for run in runs:
        files = {file_of(node) for node in (*run.cases, *run.uncollected)}
        if any((folder / name).is_file() for name in files):
            return True
    return False


def _was_asked_for(run: Record, node: str, folder: Path) -> bool:
    """Being asked is enough, since a file may hold no test, or a conftest may pass over it."""
    selection = run.head.selection
    if selection is None or not selection.paths:
        # Under --lf, for one, a run lists only some tests of each file that it mentions.
        return node in run.uncollected or (run.head.whole_files and run.mentions(node))
    if enclosing_nodes(node).isdisjoint(selection.paths):
        return False
    return run.mentions(node) or not is_ignored(folder / node, selection.collection, folder)
