"""The command's tables."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from accel_harness.coverage.cobertura import Figure
from accel_harness.coverage.figures import MergedCoverage
from accel_harness.reports import wording
from accel_harness.text import counted, line_ranges, one_line

_MOST_FILES = 10
_MOST_UNMEASURED = 5


def lines(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, numeric: Sequence[int] = ()
) -> list[str]:
    """Lay a table out. The columns whose numbers are in `numeric` are aligned to the right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for number, heading in enumerate(headings):
        table.add_column(
            Text(one_line(heading)), justify="right" if number in numeric else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(one_line(str(cell))) for cell in row))
    # In a log, a wrapped line is harder to search than a long one is to read.
    console = Console(width=None if sys.stdout.isatty() else 10_000, color_system=None)
    with console.capture() as captured:
        console.print(table)
    return [line.rstrip() for line in captured.get().splitlines()]


def show(headings: Sequence[str], rows: Iterable[Sequence[object]], *, numeric: Sequence[int] = ()) -> None:
    """Print a table."""
    print("\n".join(lines(headings, rows, numeric=numeric)))


def coverage(merged: MergedCoverage, *, everything: bool = False) -> None:
    """Print each backend's coverage. Of many files, only those that miss the most lines get a row."""
    figures = {name: merged.backends[name] for name in wording.in_backend_order(merged.backends)}
    if merged.total:
        figures[wording.TOTAL] = merged.total
    names = sorted({name for figure in figures.values() for name in figure.files if figure.files[name]})
    shown = names
    if not everything and len(names) > _MOST_FILES:
        shown = _least_covered(merged.total or next(iter(figures.values())))

    rows = [[name, *(_percent(figure.percent_of(name)) for figure in figures.values())] for name in shown]
    rows.append(["all files", *(_percent(figure.totals.percent) for figure in figures.values())])
    show(("file", *figures), rows, numeric=range(1, len(figures) + 1))
    if remark := wording.uncounted_remark(merged):
        print(one_line(remark))
    if len(shown) < len(names):
        print(f"{counted(len(names) - len(shown), 'file')} with fewer missed lines not shown; add -v for all")

    unmeasured = list(_unmeasured(merged))
    most = len(unmeasured) if everything else _MOST_UNMEASURED
    for line in unmeasured[:most]:
        print(one_line(line))
    if len(unmeasured) > most:
        print(f"unmeasured: and {len(unmeasured) - most} more; add -v for all")


def _least_covered(figure: Figure) -> list[str]:
    """The files with the most missed lines, the worst first."""
    missed = {}
    for name, file_lines in sorted(figure.files.items()):
        if count := sum(not line.hit or line.partial for line in file_lines.values()):
            missed[name] = count
    return sorted(missed, key=lambda name: -missed[name])[:_MOST_FILES]


def _unmeasured(merged: MergedCoverage) -> Iterator[str]:
    for name, owners_by_line in merged.unmeasured.items():
        for owners in dict.fromkeys(owners_by_line.values()):
            where = line_ranges(line for line in owners_by_line if owners_by_line[line] == owners)
            yield f"unmeasured: {name}:{where} needs {' or '.join(sorted(owners))}, which did not run"


def _percent(percent: float | None) -> str:
    if percent is None:
        return "-"
    return wording.percentage(percent)
