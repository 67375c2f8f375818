"""The measured files, with what each backend reached, for script/files.js and script/listing.js."""

from __future__ import annotations

import functools
import tokenize
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, String, is_token_subtype

from accel_harness.cases.rules import is_real_gpu
from accel_harness.coverage.cobertura import Figure, Line
from accel_harness.coverage.figures import MergedCoverage
from accel_harness.hardware.registry import lookup_backend
from accel_harness.reports import wording
from accel_harness.reports.contents import Report
from accel_harness.text import printable

_TOKEN_CLASSES = {  # those of style/source.css
    Comment: "comment",
    String: "string",
    Number: "literal",
    Keyword: "keyword",
    Name.Function: "definition",
    Name.Class: "definition",
    Name.Decorator: "definition",
}


class Gap(NamedTuple):
    """A kind of line that needs a look."""

    key: str
    heading: str  # of its column in the list of files
    phrase: str  # follows "3 lines"


NO_GPU = Gap("no-gpu", "No GPU", "that no GPU reached")
NO_SIMULATOR = Gap("no-simulator", "No simulator", "that no simulator reached")
SIMULATED = Gap("simulated", "Simulated only", "reached only in simulation")
MISSED = Gap("missed", "Missed", "missed everywhere")
UNMEASURED = Gap("unmeasured", "Unmeasured", "unmeasured")
PARTIAL = Gap("partial", "Partial", "with a branch untaken")
_GAPS = (NO_GPU, NO_SIMULATOR, SIMULATED, MISSED, UNMEASURED, PARTIAL)


class Remark(NamedTuple):
    """What is said beside one line."""

    gap: Gap
    text: str


def source_data(coverage: MergedCoverage) -> dict[str, object]:
    """The part of the page's data that is source code."""
    backends = wording.in_backend_order(coverage.backends)
    figures = {wording.TOTAL: coverage.total} if coverage.total else {}
    figures.update((name, coverage.backends[name]) for name in backends)
    names = set(coverage.unmeasured)
    for figure in figures.values():
        names.update(name for name, lines in figure.files.items() if lines)

    line_remarks = _LineRemarks(coverage, backends)
    all_gaps: Counter[str] = Counter()
    files = []
    for name in sorted(names):
        remarks = line_remarks.of_file(name)
        gaps = Counter(remark.gap.key for remark in remarks.values())
        all_gaps += gaps
        files.append(
            {
                "name": printable(name),
                "percents": [_percentage(figure.percent_of(name)) for figure in figures.values()],
                "gapCounts": gaps,
                "marks": [_marks(coverage.backends[backend], name) for backend in backends],
                "remarks": {line: {"gap": each.gap.key, "text": each.text} for line, each in remarks.items()},
                "lines": list(_highlighted(coverage.root / name)),
            }
        )
    return {
        "backends": backends,
        "figures": list(figures),
        "gaps": [gap._asdict() for gap in _GAPS if all_gaps[gap.key]],
        "files": files,
        "allFiles": {
            "percents": list(wording.coverage_percentages(coverage).values()),
            "gapCounts": all_gaps,
        },
    }


def gpu_note(report: Report) -> str | None:
    """What to say above the source if no real GPU has measured it, since no line then stands out for that."""
    measured = report.coverage.backends
    if not measured or any(is_real_gpu(lookup_backend(name)) for name in measured):
        return None
    ran = {name for record in report.merged.records for name in record.backends_that_ran()}
    if any(is_real_gpu(lookup_backend(name)) for name in ran):
        return "No real GPU measured coverage, so no line is known to run on one."
    return "No real GPU ran, so no line is known to run on one."


class _LineRemarks:
    """Says which lines of a file need a look, from which backends reached them."""

    def __init__(self, coverage: MergedCoverage, backends: Sequence[str]) -> None:
        self._coverage = coverage
        self._backends = backends
        self._simulated = [name for name in backends if not lookup_backend(name).real]
        self._gpus = [name for name in backends if is_real_gpu(lookup_backend(name))]

    def of_file(self, name: str) -> dict[int, Remark]:
        """By line number."""
        lines_by_backend = {
            each: self._coverage.backends[each].files.get(name, {}) for each in self._backends
        }
        total = self._coverage.total.files.get(name, {}) if self._coverage.total else {}
        unmeasured = self._coverage.unmeasured.get(name, {})
        found = {}
        for number in sorted(set(unmeasured).union(*lines_by_backend.values())):
            states = {each: lines[number] for each, lines in lines_by_backend.items() if number in lines}
            if remark := self._remark(states, total.get(number), sorted(unmeasured.get(number, ()))):
                found[number] = remark
        return found

    def _remark(self, states: dict[str, Line], total: Line | None, needs: list[str]) -> Remark | None:
        reached = [backend for backend, line in states.items() if line.hit]
        if reached and all(backend in self._simulated for backend in reached):
            # Where nothing else ran, that is true of every line, and no news.
            if self._simulated == list(self._backends):
                return None
            return Remark(SIMULATED, f"only {' and '.join(reached)} reached it")
        if needs:
            return Remark(UNMEASURED, f"unmeasured: needs {' or '.join(needs)}")
        if not reached:
            return Remark(MISSED, "missed")
        # With no real GPU, the simulated ones are the next best. A line that cpu owns is in neither's figure.
        devices = [states[backend] for backend in self._gpus or self._simulated if backend in states]
        if devices and not any(line.hit for line in devices):
            if self._gpus:
                return Remark(NO_GPU, "no GPU reached it")
            return Remark(NO_SIMULATOR, f"{' and '.join(self._simulated)} did not reach it")
        if total and total.partial:
            return Remark(PARTIAL, "a branch is untaken")
        return None


def _percentage(percent: float | None) -> str | None:
    if percent is None:
        return None
    return wording.percentage(percent)


def _marks(figure: Figure, name: str) -> dict[int, str]:
    marks = {}
    for number, line in figure.files.get(name, {}).items():
        if line.partial:
            marks[number] = "partial"
        elif line.hit:
            marks[number] = "hit"
        else:
            marks[number] = "missed"
    return marks


def _highlighted(path: Path) -> Iterator[list[str]]:
    """Each line as [class, text, class, text, ...]. The script makes text nodes of them, never markup."""
    try:
        with tokenize.open(path) as file:
            source = file.read()
    except (SyntaxError, UnicodeDecodeError):  # a template, say, that a coverage plugin measured
        source = path.read_text(encoding="utf-8", errors="replace")
    line: list[str] = []
    for token, text in PythonLexer(stripnl=False).get_tokens(source):
        kind = _class_of(token)
        for number, piece in enumerate(text.split("\n")):
            if number:
                yield line
                line = []
            if line and line[-2] == kind:
                line[-1] += piece
            elif piece:
                line += [kind, piece]


@functools.cache
def _class_of(token: Any) -> str:
    for family, name in _TOKEN_CLASSES.items():
        if is_token_subtype(token, family):
            return name
    return ""
