"""Fetch the records that were pushed for the checked-out commit."""

from __future__ import annotations

import argparse
from pathlib import Path

from accel_harness.ci.outside import outside_jobs
from accel_harness.commands.output import print_json, say
from accel_harness.config.declaration import load_config
from accel_harness.errors import HarnessError, quoted
from accel_harness.records.checkout import Checkout
from accel_harness.records.pushed import Remote, delete_records_of, pusher_of
from accel_harness.text import counted, one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the subcommand's options."""
    parser.add_argument("folder", type=Path, metavar="DIR", help="where to write them, beside what it holds")
    parser.add_argument("--remote", default="origin", metavar="NAME", help="a git remote (default: origin)")
    parser.add_argument("--commit", default="HEAD", metavar="SHA", help="take the records of this commit")
    parser.add_argument(
        "--replace",
        action="store_true",
        help="first delete the outside jobs' records from DIR, so that only pushed ones count",
    )


def run(args: argparse.Namespace) -> int:
    """Write every record that can be read. One that cannot may hide a failure, and so is an error."""
    checkout = Checkout.around(Path.cwd())
    commit = checkout.resolve(args.commit)
    if commit is None:
        raise HarnessError(f"git knows no commit {quoted(args.commit)} in {checkout.root}")
    remote = Remote(checkout, args.remote)
    stored = remote.stored(commit)
    remote.fetch(stored)
    if args.replace:
        try:
            delete_records_of({job.name for job in outside_jobs(load_config(Path.cwd()))}, args.folder)
        except OSError as error:
            raise HarnessError(f"cannot delete from {args.folder}: {error}") from None

    paths = []
    for each in stored:
        try:
            paths.append(remote.unpack(each, args.folder))
        except HarnessError as error:
            say(f"error: {each.ref}: {error}; delete that ref with `git push --delete`")
        except OSError as error:
            raise HarnessError(f"cannot write in {args.folder}: {error.strerror}") from None
    if args.json:
        pulled = [{"path": str(path), "pushed_by": pusher_of(path)} for path in paths]
        print_json({"commit": commit, "pulled": pulled})
    else:
        print(f"Pulled {counted(len(paths), 'record')} of {commit[:10]}.")
        for path in paths:
            print(one_line(f"  {path.stem}, pushed by {pusher_of(path)}"))
    return 0 if len(paths) == len(stored) else 2
