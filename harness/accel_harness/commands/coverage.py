"""Coverage for each backend and in all."""

from __future__ import annotations

import argparse
from pathlib import Path

from accel_harness.commands.output import print_json, say
from accel_harness.commands.records import add_folders, load_coverage
from accel_harness.coverage.cobertura import Figure
from accel_harness.reports import tables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `harness coverage`."""
    add_folders(parser)
    parser.add_argument(
        "--xml", type=Path, metavar="OUT", help="write OUT/BACKEND.xml and OUT/all.xml (Cobertura)"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="list every file")


def run(args: argparse.Namespace) -> int:
    """Show the figures. Returns 1 under `fail_under`, or if the records cannot be relied on."""
    loaded, merged = load_coverage(args.folders, args.commit)
    if args.xml:
        merged.write_xml(args.xml)
    if args.json:
        print_json(
            {
                "backends": {name: _describe(figure) for name, figure in merged.backends.items()},
                "total": _describe(merged.total) if merged.total else {"percent": None},
                "unmeasured": {name: list(lines) for name, lines in merged.unmeasured.items()},
                "problems": [*loaded.unreadable, *loaded.problems, *merged.shortfalls],
                "notices": [*loaded.notices, *loaded.warnings],
            }
        )
    else:
        tables.coverage(merged, everything=args.verbose)
    say(*merged.shortfalls)
    return 1 if merged.shortfalls or not loaded.ok else 0


def _describe(figure: Figure) -> dict[str, object]:
    missing = {
        name: [number for number, line in lines.items() if not line.hit]
        for name, lines in figure.files.items()
    }
    return {"percent": figure.totals.percent, **figure.totals._asdict(), "missing": missing}
