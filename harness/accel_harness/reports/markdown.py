"""The report as Markdown that fits a step summary."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from accel_harness.reports import cause_lines, tally, wording
from accel_harness.reports.contents import Report
from accel_harness.reports.wording import Tone
from accel_harness.text import counted, one_line, printable
from accel_harness.triage.causes import Cause

_LONGEST_OUTPUT = 4000
_MOST_CAUSES = 30
_MOST_CASES = 200  # of a cause, or of a list that passes the gate


def code(text: str) -> str:
    """Users' text, inline. It is safe in a table, and takes no markup of any kind."""
    text = one_line(text)
    if text.strip() and not re.search(r"[`|<>&\\]", text):
        return f"`{text}`"
    return "<code>" + re.sub(r"[^\w ]|_", _entity, text) + "</code>"


def plain(text: str) -> str:
    """Our own sentence, which may hold the names of backends and versions from a record."""
    return re.sub(r"[\\`*_\[\]<>&|~@]", _entity, one_line(text))


def block(text: str) -> str:
    """Users' text, as a block."""
    escaped = html.escape(printable(text), quote=False).replace("`", "&#96;")
    return f"\n<pre>{escaped}</pre>\n"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """The lines of a table whose cells are Markdown already."""
    yield ""
    for row in (headings, ["---"] * len(headings), *rows):
        yield f"| {' | '.join(row)} |"


def remarks(problems: Iterable[str], notices: Iterable[str]) -> Iterator[str]:
    """A list of what is wrong with the records, and of what was left out."""
    for problem in problems:
        yield f"- **Problem:** {code(problem)}"
    for notice in notices:
        yield f"- Notice: {code(notice)}"


def render(report: Report) -> Iterator[str]:
    """The report in parts that each stand alone. The most important come first, since the end may be cut."""
    sign = "✅" if report.ok else "❌"
    yield f"## {sign} Tests on all backends\n\n{plain(report.verdict_line)}\n"
    yield from remarks(report.problems, report.notices)
    yield from map(block, report.advice)
    yield from _causes(report.causes, "failure")
    yield from _totals(report)
    yield from _causes(report.tolerated, "allowed failure")
    yield from _causes(report.known, "known failure")
    yield from _lists(report)


def _causes(causes: Sequence[Cause], noun: str) -> Iterator[str]:
    if not causes:
        return
    yield f"\n### {cause_lines.heading(causes, noun)}"
    for number, cause in enumerate(causes[:_MOST_CAUSES], start=1):
        yield _cause(number, cause)
    if len(causes) > _MOST_CAUSES:
        yield _rest(len(causes) - _MOST_CAUSES, "more cause")


def _cause(number: int, cause: Cause) -> str:
    example = cause.example
    parts = [f"\n**{number}.** {code(cause_lines.title(cause))}: {plain(cause_lines.extent(cause))}\n"]
    if message := cause_lines.gist(cause):
        parts.append(code(message))
    parts.append(block(example.command))
    output = f"\n{code(example.trial.case)} in {code(example.job)}\n{block(example.text[-_LONGEST_OUTPUT:])}"
    parts.append(_folded("Output", output))
    if cause.count > 1:
        parts.append(_folded(counted(cause.count, "case"), _names(cause.cases, _MOST_CASES)))
    return "\n".join(parts)


def _totals(report: Report) -> Iterator[str]:
    headings, rows = tally.by_backend(report.verdict)
    if rows:
        yield "\n### Totals"
        yield "\n".join(table(headings, ([code(backend), *counts] for backend, *counts in rows)))
    if line := wording.coverage_line(report.coverage):
        yield f"\n{plain(line)}"


def _lists(report: Report) -> Iterator[str]:
    for total in report.list_totals():
        yield f"\n### {total.count} {plain(total.label)}"
        groups = report.unrun_on(total.key)
        for group in groups[:_MOST_CAUSES]:
            yield f"\n{plain(wording.unrun_extent(group))}: {code(wording.reason(group))}\n"
            if total.tone is Tone.BAD:  # each must be seen to, so all are in the open
                yield from (f"- {code(name)}" for name in group.cases)
            else:
                yield _folded("Which", _names(group.cases, _MOST_CASES))
        if len(groups) > _MOST_CAUSES:
            yield _rest(len(groups) - _MOST_CAUSES, "more reason")


def _names(names: Sequence[str], most: int) -> str:
    lines = [f"- {code(name)}" for name in names[:most]]
    if len(names) > most:
        lines.append(f"- and {len(names) - most} more")
    return "\n" + "\n".join(lines) + "\n"


def _rest(count: int, noun: str) -> str:
    return f"\n*And {counted(count, noun)}. `--json` and `--html` list all.*"


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n{body}\n</details>\n"


def _entity(match: re.Match[str]) -> str:
    return f"&#{ord(match[0])};"
