"""The words, orders and figures that every form of the report shares."""

from __future__ import annotations

from collections.abc import Iterable

from coverage.results import display_covered

from accel_harness.coverage.figures import MergedCoverage
from accel_harness.enums import TextEnum
from accel_harness.gate.lists import GateList
from accel_harness.hardware.registry import lookup_backend
from accel_harness.records.lines import Outcome
from accel_harness.text import counted, shortened
from accel_harness.triage.unrun import UnrunGroup

TOTAL = "total"  # labels the coverage figure over all backends that count


class Tone(TextEnum):
    """How much something matters. `BAD` is kept for what fails the gate."""

    GOOD = "good"
    BAD = "bad"
    WARN = "warn"
    QUIET = "quiet"


TONES = {
    Outcome.FAILED: Tone.BAD,
    Outcome.ERROR: Tone.BAD,
    Outcome.UNFINISHED: Tone.BAD,
    Outcome.PASSED: Tone.GOOD,
    Outcome.UNAFFECTED: Tone.QUIET,
    Outcome.XFAILED: Tone.WARN,
    Outcome.SKIPPED: Tone.WARN,
    Outcome.SUPPRESSED: Tone.QUIET,
    Outcome.NOT_RUN: Tone.QUIET,
}

# Each follows a number of cases.
_LIST_LABELS = {
    GateList.RAN_NOWHERE: "ran nowhere",
    GateList.LOST: "lost: ran on {backends} in the baseline, and not now",
    GateList.SKIPPED_EVERYWHERE: "skipped everywhere",
    GateList.DESELECTED_EVERYWHERE: "deselected everywhere",
    GateList.DEFERRED: "did not run: this plan defers {backends}",
    GateList.NO_RUNNER: "did not run: no runner for {backends}",
    GateList.UNAFFECTED: "left out on {backends}, since the change cannot reach them",
    GateList.AT_LIMIT: "skipped at a limit of {backends}",
    GateList.ALLOWED: "allowed not to run",
    GateList.SIMULATED_ONLY: "ran only in simulation, on {backends}",
    GateList.UNUSED_DEVICE: "passed on {backends} without using the device",
    GateList.FLAKY: "flaky on {backends}",
}


def list_label(kind: GateList, backends: Iterable[str]) -> str:
    """What to say of the cases on one of the gate's lists, given their backends."""
    return _LIST_LABELS[kind].format(backends=", ".join(in_backend_order(backends)))


def absence(why: GateList | None, backends: Iterable[str]) -> str:
    """What to say of declared backends on which nothing executed, for one reason."""
    names = ", ".join(in_backend_order(backends))
    if why is GateList.NO_RUNNER:
        return f"no runner for {names}, so nothing ran there"
    if why is GateList.DEFERRED:
        return f"this plan defers {names}, so nothing ran there"
    return f"nothing ran on {names}"


def reason(group: UnrunGroup, longest: int = 300) -> str:
    """The first line of a group's reason."""
    return shortened(group.reason.strip().partition("\n")[0], longest) or "no reason was given"


def unrun_extent(group: UnrunGroup) -> str:
    """Such as "11 cases on cuda", or "2 files"."""
    if not group.backends:
        return counted(group.count, "file")
    return f"{counted(group.count, 'case')} on {', '.join(in_backend_order(group.backends))}"


def in_backend_order(names: Iterable[str]) -> list[str]:
    """cpu, then the simulated backends, then the real GPUs."""

    def place(name: str) -> tuple[bool, bool, bool, str]:
        backend = lookup_backend(name)
        return name != "cpu", backend.real, name == "no backend", name

    return sorted(set(names), key=place)


def percentage(percent: float) -> str:
    """As coverage.py rounds: it is 100.00% only if nothing is missed."""
    return f"{display_covered(percent, 2)}%"


def coverage_percentages(coverage: MergedCoverage) -> dict[str, str]:
    """The total, if any backend counts towards it, and then each backend's own figure."""
    found = {}
    if coverage.total:
        found[TOTAL] = percentage(coverage.total.totals.percent)
    for name in in_backend_order(coverage.backends):
        found[name] = percentage(coverage.backends[name].totals.percent)
    return found


def coverage_line(coverage: MergedCoverage) -> str | None:
    """Such as "Coverage: total 96.77%, cpu 90.00%, cuda 95.00%". None if nothing was measured."""
    figures = [f"{name} {percent}" for name, percent in coverage_percentages(coverage).items()]
    if not figures:
        return None
    line = f"Coverage: {', '.join(figures)}"
    if remark := uncounted_remark(coverage):
        line += f" ({remark})"
    return line


def uncounted_remark(coverage: MergedCoverage) -> str | None:
    """Such as "simcuda is simulated, and not in the total". None if every backend counts."""
    names = in_backend_order(coverage.backends.keys() - coverage.counted)
    if not names:
        return None
    verb = "is" if len(names) == 1 else "are"
    if any(lookup_backend(name).real for name in names):
        return f"{' and '.join(names)} {verb} not in the total"
    return f"{' and '.join(names)} {verb} simulated, and not in the total"
