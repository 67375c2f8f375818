"""Delete old pushed records from the repository."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

from accel_harness.commands.output import print_json
from accel_harness.errors import HarnessError
from accel_harness.records.checkout import Checkout
from accel_harness.records.pushed import Remote, StoredRecord
from accel_harness.text import counted

_DAY = 24 * 60 * 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the subcommand's options."""
    parser.add_argument(
        "--days", type=int, default=30, metavar="N", help="keep what was pushed in the last N (default: 30)"
    )
    parser.add_argument("--remote", default="origin", metavar="NAME", help="a git remote (default: origin)")


def run(args: argparse.Namespace) -> int:
    """A commit's records go together, since a newer pass that stayed alone would hide an older failure."""
    if args.days < 0:
        raise HarnessError(f"--days: expected 0 or more, found {args.days}")
    remote = Remote(Checkout.around(Path.cwd()), args.remote)
    by_commit: dict[str, list[StoredRecord]] = {}
    for each in remote.stored():
        by_commit.setdefault(each.commit, []).append(each)
    old = []
    for records in by_commit.values():
        if max(each.time for each in records) + args.days * _DAY <= int(time.time()):
            old += records
    remote.delete(old)
    if args.json:
        print_json({"deleted": [each.ref for each in old]})
    else:
        print(f"Deleted {counted(len(old), 'record')}.")
    return 0
