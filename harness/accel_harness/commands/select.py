"""Say which tests the change since a baseline can reach, and why."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

from accel_harness.commands.output import print_json
from accel_harness.config import schema
from accel_harness.config.names import BACKENDS
from accel_harness.records.checkout import Checkout
from accel_harness.records.record import Record
from accel_harness.selection.baseline import Selection, Setting, read_baseline
from accel_harness.text import counted, one_line

_MOST_CASES = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the subcommand's options."""
    parser.add_argument("baseline", type=Path, metavar="DIR", help="the records of an earlier commit")
    parser.add_argument("--backend", required=True, metavar="NAME", help="whose tests to choose among")
    parser.add_argument("-v", "--verbose", action="store_true", help="list every selected test")


def run(args: argparse.Namespace) -> int:
    """Print the baseline's tests that would run, by reason."""
    with schema.under("--backend"):
        backend = BACKENDS.name(args.backend)
    checkout = Checkout.around(Path.cwd())
    records = read_baseline(args.baseline, checkout)

    by_reason: dict[str, list[str]] = {}
    unaffected: list[str] = []
    seconds = {True: 0.0, False: 0.0}  # of the selected tests, and of the others
    everything = []
    for selection in _selections(records, checkout, backend):
        everything.append(selection.everything)
        for case in selection.baseline.cases():
            if not case.results:
                continue
            name = case.id if case.package == "." else f"{case.package}/{case.id}"
            why = selection.why_selected(case.id)
            seconds[why is not None] += sum(result.duration for result in case.results)
            (by_reason.setdefault(why, []) if why else unaffected).append(name)

    share = seconds[True] / sum(seconds.values()) if any(seconds.values()) else 1.0
    groups = sorted(by_reason.items(), key=lambda group: -len(group[1]))
    why_everything = everything[0] if all(everything) else None
    if args.json:
        selected = [{"reason": why, "count": len(names), "cases": names} for why, names in groups]
        print_json(
            {"everything": why_everything, "selected": selected, "unaffected": unaffected, "share": share}
        )
    elif why_everything:
        print(one_line(f"Every test would run: {why_everything}"))
    else:
        _show(groups, None if args.verbose else _MOST_CASES)
        count = sum(len(names) for _, names in groups)
        print(
            f"{counted(count, 'test')} would run, for {share:.0%} of the time; {len(unaffected)} unaffected."
        )
        print("A run also takes new tests, and takes all if a dependency's version or an option has changed.")
    return 0


def _selections(records: list[Record], checkout: Checkout, backend: str) -> Iterator[Selection]:
    packages = sorted({record.package for record in records if record.sole_backend == backend})
    for package in packages or ["."]:
        yield Selection(records, checkout, Setting(backend, package))


def _show(groups: list[tuple[str, list[str]]], most: int | None) -> None:
    for why, names in groups:
        print(one_line(f"{len(names)} selected: {why}"))
        for name in names[:most]:
            print(one_line(f"  {name}"))
        if most and len(names) > most:
            print(f"  and {len(names) - most} more")
