"""Work out the new contents of a `known-failures` file from records."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from accel_harness.records.lines import Outcome
from accel_harness.records.merge import Merged
from accel_harness.records.record import Result
from accel_harness.text import one_line, shortened
from accel_harness.triage.causes import Cause, Failure, find_causes
from accel_harness.triage.failures import failure_of
from accel_harness.triage.known_failures import (
    FIXED,
    FLAKY,
    GENERATED_COMMENT,
    KnownFailures,
    listed_name,
    spell,
)

WORKER_CRASH = "WorkerCrash"  # stands as the error of a case whose xdist worker died


@dataclass
class Evidence:
    """What the records show of one backend's cases, under the names that the file gives them."""

    failures: list[Failure] = field(default_factory=list)
    passed: set[str] = field(default_factory=set)  # in at least one job
    unfinished: set[str] = field(default_factory=set)  # or it took its process down
    in_teardown: set[str] = field(default_factory=set)  # it failed there, and only there
    collected: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Revision:
    """The file's new text, and how it differs from the old."""

    text: str
    causes: list[Cause]
    added: list[str]
    removed: list[str]  # they pass, or no longer exist
    kept: list[str]  # listed before, and not tried in these records
    unsteady: list[str]  # newly marked with `?`, since they also passed on the backend
    unfinished: list[str]  # not listed, since a case that ends its run cannot be expected to
    in_teardown: list[str]  # not listed, since pytest has reported a pass by the time that they fail


def revise(old: KnownFailures, merged: Merged, backend: str, folders: Mapping[str, str]) -> Revision:
    """List what failed on the backend. `folders` gives each package's folder, from the declaration's.

    A line is dropped only on evidence, so the records of a part of the suite leave the rest as it is.
    """
    evidence = _gather(merged, backend, folders)
    failing = {failure.trial.case for failure in evidence.failures}
    was_flaky = {case for case, entry in old.entries.items() if entry.is_flaky}
    unsteady = (failing & evidence.passed) - was_flaky
    mended = evidence.passed - was_flaky  # a pass does not show that a flake is mended
    untried = [case for case in old.entries if case not in failing and case not in mended]
    kept = [case for case in untried if not _is_gone(case, old, merged, evidence, folders)]
    causes = find_causes(evidence.failures)
    return Revision(
        text="\n".join(_lines(old, backend, causes, kept, was_flaky | unsteady)) + "\n",
        causes=causes,
        added=sorted(failing - old.entries.keys()),
        removed=sorted(old.entries.keys() - failing - set(kept)),
        kept=kept,
        unsteady=sorted(unsteady),
        unfinished=sorted(evidence.unfinished),
        in_teardown=sorted(evidence.in_teardown),
    )


def _gather(merged: Merged, backend: str, folders: Mapping[str, str]) -> Evidence:
    evidence = Evidence()
    for case in merged.cases():
        name = listed_name(case.id, folders[case.package])
        evidence.collected.add(name)
        for result in case.results:
            if case.backend_of(result) != backend:
                continue
            if result.outcome is Outcome.UNFINISHED or _raised(result, WORKER_CRASH):
                evidence.unfinished.add(name)
            elif result.outcome is Outcome.ERROR and result.executed:
                evidence.in_teardown.add(name)
                evidence.passed.add(name)
            elif result.outcome is Outcome.PASSED or _raised(result, FIXED):
                evidence.passed.add(name)
            elif result.outcome in (Outcome.FAILED, Outcome.ERROR) or _is_known(result):
                failure = failure_of(merged, case, result)
                evidence.failures.append(replace(failure, trial=failure.trial._replace(case=name)))
    return evidence


def _raised(result: Result, error: str) -> bool:
    return result.raised is not None and result.raised.type == error


def _is_known(result: Result) -> bool:
    return result.known_failure and result.outcome is Outcome.XFAILED


def _is_gone(
    case: str, old: KnownFailures, merged: Merged, evidence: Evidence, folders: Mapping[str, str]
) -> bool:
    """Whether no case has this id any more: its file is gone, or was collected whole without it."""
    if case in evidence.collected:
        return False
    path = case.partition("::")[0]
    if path == case or not os.path.isfile(old.root / path):  # noqa: PTH113
        return True
    for record in merged.records:
        in_package = posixpath.relpath(path, folders[record.package])
        if record.collected_whole(in_package + case.removeprefix(path)):
            return True
    return False


def _lines(
    old: KnownFailures, backend: str, causes: list[Cause], kept: list[str], flaky: set[str]
) -> Iterator[str]:
    yield _comment(f"These cases are expected to fail on {backend}. Remove a line once its case passes.")
    yield _comment(
        f"`harness known-failures DIR --backend {backend}` rewrites this file and its ## comments."
    )
    yield from old.loose_comments
    written: set[str] = set()  # a case may have failed in two ways
    for cause in causes:
        cases = [case for case in cause.cases if case not in written]
        written.update(cases)
        if cases:
            yield ""
            yield _comment(f"{cause.error} at {cause.location}" if cause.location else cause.error)
            if message := cause.example.message.strip():
                yield _comment(shortened(message.partition("\n")[0], 200))
            yield from _entries(old, cases, flaky)
    if kept:
        yield ""
        yield _comment("Listed earlier, and has not failed in these runs")
        yield from _entries(old, kept, flaky)


def _entries(old: KnownFailures, cases: list[str], flaky: set[str]) -> Iterator[str]:
    """Each case's line, with the comments that a person gave it."""
    for case in cases:
        entry = old.entries.get(case)
        line = f"{FLAKY} {spell(case)}" if case in flaky else spell(case)
        if entry is None:
            yield line
        else:
            yield from entry.comments_above
            yield f"{line}  {entry.comment}".rstrip()


def _comment(text: str) -> str:
    return f"{GENERATED_COMMENT} {one_line(text)}"
