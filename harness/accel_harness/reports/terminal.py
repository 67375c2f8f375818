"""The report in a terminal or a log. It fits a screen, unless everything is asked for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from accel_harness.reports import cause_lines, tables, tally, wording
from accel_harness.reports.contents import Report
from accel_harness.reports.pytest_lines import first_and_rest
from accel_harness.reports.wording import Tone
from accel_harness.text import counted, one_line
from accel_harness.triage.causes import Cause
from accel_harness.triage.unrun import NO_RUNNER, NOT_PLANNED, NOT_SELECTED, UnrunGroup

_MOST_REASONS = 3  # of a list that fails the gate. Another list gets its largest one
_SAID_BY_THE_VERDICT = (NO_RUNNER, NOT_PLANNED, NOT_SELECTED)
_MOST_PROBLEMS = 10
_LONGEST_REASON = 200


def show_findings(report: Report, *, everything: bool = False) -> None:
    """Print all that comes before the verdict, with the causes first."""
    paragraphs = [
        _causes(report.causes, "failure", everything),
        _lesser_causes(report.tolerated, "allowed failure", everything),
        _lesser_causes(report.known, "known failure", everything),
        _lists(report, everything),
        _totals(report, everything),
        _problems(report.problems, everything),
        *(advice.splitlines() for advice in report.advice),
    ]
    for paragraph in paragraphs:
        if lines := list(paragraph):
            print("\n".join(map(one_line, lines)), end="\n\n")


def show_verdict(report: Report, *, everything: bool = False) -> None:
    """Print the last lines."""
    if not everything and (report.causes or report.known or report.tolerated or report.unrun):
        print("Add -v to list every case, or --html FILE to explore them.")
    print(one_line(report.verdict_line))


def _causes(causes: Sequence[Cause], noun: str, everything: bool) -> Iterator[str]:
    if not causes:
        return
    yield f"{cause_lines.heading(causes, noun)}:"
    if not everything:
        yield from cause_lines.describe(causes)
        return
    for number, cause in enumerate(causes, start=1):
        yield from cause_lines.describe_one(number, cause)
        for failure in cause.failures:
            yield f"   - {failure.trial.case} in {failure.job}"


def _lesser_causes(causes: Sequence[Cause], noun: str, everything: bool) -> Iterator[str]:
    """Those that do not fail the gate get a line each."""
    if everything:
        yield from _causes(causes, noun, everything)
    elif causes:
        yield f"{cause_lines.heading(causes, noun)}:"
        yield from cause_lines.describe_briefly(causes)


def _lists(report: Report, everything: bool) -> Iterator[str]:
    for total in report.list_totals():
        groups = report.unrun_on(total.key)
        heading = f"{total.count} {total.label}"
        if everything:
            yield f"{heading}:"
            yield from _whole_groups(groups)
        elif total.tone is Tone.BAD:
            yield f"{heading}:"
            yield from _largest_groups(groups)
        elif groups[0].reason not in _SAID_BY_THE_VERDICT:
            yield f"{heading}:"
            yield f"  {_main_reason(groups)}"


def _whole_groups(groups: Sequence[UnrunGroup]) -> Iterator[str]:
    for group in groups:
        yield f"  {wording.unrun_extent(group)}: {group.reason}"
        for name in group.cases:
            yield f"   - {name}"


def _largest_groups(groups: Sequence[UnrunGroup]) -> Iterator[str]:
    for group in groups[:_MOST_REASONS]:
        yield f"  {first_and_rest(group.cases)}: {wording.reason(group, _LONGEST_REASON)}"
    if rest := groups[_MOST_REASONS:]:
        yield f"  and {sum(group.count for group in rest)} more, for {counted(len(rest), 'other reason')}"


def _main_reason(groups: Sequence[UnrunGroup]) -> str:
    text = f"{first_and_rest(groups[0].cases)}: {wording.reason(groups[0], _LONGEST_REASON)}"
    if len(groups) > 1:
        text += f"; and {counted(len(groups) - 1, 'other reason')}"
    return text


def _totals(report: Report, everything: bool) -> Iterator[str]:
    if everything:
        yield from tables.lines(*tally.by_file(report.merged))
        yield ""
    headings, rows = tally.by_backend(report.verdict)
    if rows:
        yield from tables.lines(headings, rows, numeric=range(1, len(headings)))
    if line := wording.coverage_line(report.coverage):
        yield line


def _problems(problems: Sequence[str], everything: bool) -> Iterator[str]:
    shown = problems if everything else problems[:_MOST_PROBLEMS]
    for problem in shown:
        yield f"PROBLEM {problem}"
    if len(problems) > len(shown):
        yield f"and {counted(len(problems) - len(shown), 'more problem')}"
