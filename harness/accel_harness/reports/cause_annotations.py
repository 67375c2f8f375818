"""The report as GitHub Actions annotations: one for each cause, on its line."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from accel_harness.ci.github import runner as actions
from accel_harness.reports import cause_lines, wording
from accel_harness.reports.contents import Report
from accel_harness.reports.wording import Tone
from accel_harness.text import one_line
from accel_harness.triage.causes import Cause


def render(report: Report) -> Iterator[str]:
    """Workflow commands, as many of each level as Actions shows."""
    for commands in (_errors(report), _warnings(report), _notices(report)):
        yield from islice(commands, actions.MOST_ANNOTATIONS)


def _errors(report: Report) -> Iterator[str]:
    for cause in report.causes:
        yield _annotate("error", cause, cause.error)
    for problem in report.problems:
        yield actions.command("error", one_line(problem), title="Problem")
    for total in report.list_totals():
        if total.tone is Tone.BAD:
            largest = report.unrun_on(total.key)[0]
            message = one_line(f"Such as {largest.cases[0]}: {wording.reason(largest)}")
            yield actions.command("error", message, title=one_line(f"{total.count} {total.label}"))


def _warnings(report: Report) -> Iterator[str]:
    for cause in report.tolerated:
        yield _annotate("warning", cause, f"Allowed failure: {cause.error}")
    for cause in report.flaky:
        yield _annotate("warning", cause, f"Flaky: {cause.error}")
    for notice in report.notices:
        yield actions.command("warning", one_line(notice), title="Notice")


def _notices(report: Report) -> Iterator[str]:
    for cause in report.known:
        yield _annotate("notice", cause, f"Known failure: {cause.error}")


def _annotate(level: str, cause: Cause, title: str) -> str:
    lines = [cause_lines.gist(cause), cause.example.command]
    message = "\n".join(one_line(line) for line in lines if line)
    title = one_line(f"{title}, {cause_lines.extent(cause)}")
    if cause.location is None:
        return actions.command(level, message, title=title)
    path, _, line = one_line(cause.location).rpartition(":")
    return actions.command(level, message, file=path, line=line, title=title)
