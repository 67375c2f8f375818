"""Watch the ranks of a distributed case, and make one outcome of theirs."""

from __future__ import annotations

import time
from collections.abc import Sequence

import pytest

from accel_harness.plugin import pytest_compat, report_notes
from accel_harness.plugin.isolation.child_process import ChildProcess, Progress, notes_of
from accel_harness.plugin.rank import TIME_TO_START

_GRACE = 0.3  # seconds for a rank's death to show, since its peers notice it first


def supervise(ranks: Sequence[ChildProcess], timeout: float) -> Progress:
    """Return as soon as one rank has failed or the deadline has passed, and otherwise when all are done."""
    started = time.monotonic()
    while True:
        states = [rank.poll() for rank in ranks]
        if any(state.lost or _first_failure(state) for state in states):
            time.sleep(_GRACE)
            return _blame([rank.poll() for rank in ranks])
        if all(state.done for state in states):
            return _agree(states)
        unfinished = [state for state in states if not state.done]
        ready_times = [state.ready_at for state in unfinished if state.ready_at is not None]
        if len(ready_times) < len(unfinished):
            if time.monotonic() > started + TIME_TO_START:
                return Progress(lost=f"The ranks did not all start within {TIME_TO_START} s.")
        elif time.monotonic() > max(ready_times) + timeout + _GRACE:
            return Progress(
                lost=f"The ranks did not finish within {timeout:g} s.{describe_stacks(ranks)}",
                error="Timeout",
            )
        time.sleep(0.02)


def _first_failure(state: Progress) -> pytest.TestReport | None:
    """An expected failure leaves the peers just as stuck. So does a limit. An unexpected pass does not."""
    for report in state.reports:
        if report.failed and not pytest_compat.is_unexpected_pass(report):
            return report
        if report.skipped and (hasattr(report, "wasxfail") or report_notes.is_at_limit(report)):
            return report
    return None


def _blame(states: Sequence[Progress]) -> Progress:
    """The progress of the rank that died, or else of the one that failed first."""
    failures = {}
    for number, state in enumerate(states):
        if state.lost:
            return Progress(lost=f"Rank {number} {state.lost}")
        if report := _first_failure(state):
            failures[number] = report
    first = min(failures, key=lambda number: failures[number].stop)
    title = f"rank {first} of {len(states)} failed first"
    report_notes.add_section(failures[first], title, "Its peers were stopped.")
    return states[first]


def _agree(states: Sequence[Progress]) -> Progress:
    """With no failure, a skip on any rank is a skip. The notes of all ranks are merged."""
    chosen = max(states, key=lambda state: sum(not report.passed for report in state.reports))
    for state in states:
        for report, peers in zip(chosen.reports, state.reports, strict=False):
            if (report.when, report.outcome) == (peers.when, peers.outcome):
                for name, value in notes_of(peers).items():
                    setattr(report, name, getattr(report, name, None) or value)
    return chosen


def describe_stacks(ranks: Sequence[ChildProcess]) -> str:
    """Say where each rank is, as paragraphs to follow a failure's first line."""
    text = ""
    for number, rank in enumerate(ranks):
        if rank.progress.done:
            text += f"\n\nRank {number} had finished."
        else:
            text += f"\n\nRank {number}:\n{rank.stacks()}"
    return text
