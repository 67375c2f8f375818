"""How two runs of one job relate: which came later, and how much of the earlier one it did again."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from accel_harness.records.identity import Code
from accel_harness.records.lines import Deselection, Head
from accel_harness.records.node_ids import ROOT, enclosing_nodes, file_of
from accel_harness.records.record import Planned, Record, Result


def find_reruns(records: Iterable[Record]) -> dict[Record, list[Record]]:
    """For each record, those that are known to be later runs of its job."""
    reruns: dict[Record, list[Record]] = {}
    jobs: dict[tuple[str, str], list[Record]] = {}
    for record in records:
        reruns[record] = []
        if record.job is not None:
            jobs.setdefault((record.job, record.package), []).append(record)
    for runs in jobs.values():
        for earlier in runs:
            reruns[earlier] = [later for later in runs if _is_rerun(later, earlier)]
    return reruns


def _is_rerun(later: Record, earlier: Record) -> bool:
    if later.attempt != earlier.attempt:
        return later.attempt > earlier.attempt
    # Two machines' clocks say nothing about which run came first.
    is_ordered = earlier.path.name in later.head.follows or later.head.host == earlier.head.host
    return is_ordered and later.age > earlier.age and has_versions_of(later.head, earlier.head)


def has_versions_of(later: Head, earlier: Head) -> bool:
    """Whether a run was on an earlier one's Python and torch. If not, it says nothing about that run."""
    if later.platform != earlier.platform or later.python.split(".")[:2] != earlier.python.split(".")[:2]:
        return False
    return earlier.torch is None or _release(later.torch or "") == _release(earlier.torch)


def has_same_versions(one: Head, other: Head) -> bool:
    """Whether a pass in one run can answer for the other: their Python, torch and platform are the same."""
    return has_versions_of(one, other) and one.torch == other.torch


def ran_the_same_code(later: Head, earlier: Head) -> bool:
    """Whether it is known that no edit lies between two runs that count together."""
    if later.sources is not None and earlier.sources is not None:
        return later.sources == earlier.sources
    if later.changes is None or earlier.changes is None:
        return False
    if later.commit != earlier.commit:
        return True  # since both count, the changes of one were committed before the other ran
    return (
        Code(later.commit, later.changes).changed_source
        == Code(earlier.commit, earlier.changes).changed_source
    )


def is_on_same_backend(later: Result, earlier: Result, planned: Planned) -> bool:
    """Whether a case ran again where it ran before. A plain test, for one, can run on any backend."""
    if earlier.backend is None:
        return True  # it never began
    # The report of a crashed worker does not say which of its backends a case had.
    is_unknown = planned.backends is not None and earlier.backend not in planned.backends
    return is_unknown or later.backend == earlier.backend


def _release(version: str) -> str:
    """A version less its build and its nightly's date: 2.9.0 for 2.9.0.dev20250801+cu128."""
    return re.split(r"\.?[^\d.]", version, maxsplit=1)[0]


def was_repeated(record: Record, reruns: Sequence[Record]) -> bool:
    """Whether one of its reruns did, to the end, all that this run set out to do."""
    return any(later.is_whole and _selects_all_of(later, record) for later in reruns)


def is_full_run(record: Record) -> bool:
    """Whether it ran to the end, and was asked for all of its package's tests."""
    selection = record.head.selection
    if selection is None or not selection.paths or selection.filters or not record.is_whole:
        return False
    return selection.by_default or ROOT in selection.paths


def _selects_all_of(later: Record, earlier: Record) -> bool:
    if set(later.named) != set(earlier.named) or set(later.named_modes) != set(earlier.named_modes):
        return False
    if later.shard and (earlier.shard is None or later.shard[:2] != earlier.shard[:2]):
        return False
    now, then = later.head.selection, earlier.head.selection
    if now is None or then is None:
        return _selects_the_same_cases(later, earlier)
    if now.collection != then.collection or not set(now.filters) <= set(then.filters):
        return False
    if not then.paths:
        return _selects_the_same_cases(later, earlier)
    return all(not enclosing_nodes(path).isdisjoint(now.paths) for path in then.paths)


def _selects_the_same_cases(later: Record, earlier: Record) -> bool:
    """For when a run could not note its paths, as under --pyargs, or is from an older harness."""
    if is_full_run(later):
        return True
    for node, planned in later.cases.items():
        before = earlier.cases.get(node)
        if planned.deselected is Deselection.USER and not (before and before.deselected):
            return False
    if not all(later.mentions(node) for node in earlier.uncollected):
        return False
    return earlier.cases.keys() <= later.cases.keys()


def shows_deleted(node: str, later: Record, earlier: Record) -> bool:
    """Whether a later run shows that a case or a module of an earlier one no longer exists."""
    if node in later.cases or not later.collected_whole(node) or later.collected_from(node):
        return False
    # Options make cases too, and a run without them has not lost those.
    if not set(earlier.head.backends) <= set(later.head.backends) or earlier.takeover != later.takeover:
        return False
    if not set(earlier.named_modes) <= set(later.named_modes):
        return False
    now, then = later.head.selection, earlier.head.selection
    if now is None or then is None:
        return True
    if now.collection != then.collection:
        return False
    # pytest collects a file that it is given by name, even one that it would not find by itself.
    came_the_same_way = not enclosing_nodes(node).isdisjoint(set(now.paths) & set(then.paths))
    return came_the_same_way or later.collected_from(file_of(node))
