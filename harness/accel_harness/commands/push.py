"""Store the records of the checked-out commit in the repository, for Verdict to pull."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from accel_harness.ci.jobs import Job
from accel_harness.ci.outside import outside_jobs
from accel_harness.commands.output import print_json, say
from accel_harness.config.declaration import load_config
from accel_harness.errors import HarnessError
from accel_harness.records.checkout import Checkout
from accel_harness.records.choice import LeftOut, describe_code
from accel_harness.records.identity import Code, WorkingTree
from accel_harness.records.load import describe_left_out, find_records, keep_one_code, read_records
from accel_harness.records.pushed import Remote, clean_commit, pusher_of
from accel_harness.records.record import Record
from accel_harness.scaffold.noxfile import push_session
from accel_harness.text import counted, one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the subcommand's options."""
    parser.add_argument("folder", type=Path, metavar="DIR", help="searched recursively for records")
    parser.add_argument("--remote", default="origin", metavar="NAME", help="a git remote (default: origin)")


def run(args: argparse.Namespace) -> int:
    """Push the records, failures too, and name the outside jobs that have none among them."""
    config = load_config(Path.cwd())
    checkout = Checkout.around(Path.cwd())
    commit = clean_commit(checkout)
    found = read_records(find_records([args.folder]))
    if not found.records:
        raise HarnessError(found.unreadable[0])
    records = _records_of(commit, found.records, checkout)
    if damaged := keep_one_code(found, commit).not_records:  # less those whose job has run again
        raise HarnessError("; ".join(damaged.values()))
    jobs = outside_jobs(config)
    _refuse_partial_runs(jobs, records)

    own = [record for record in records if pusher_of(record.path) is None]
    pushed = Remote(checkout, args.remote).push(commit, own)
    for job in jobs:
        if all(record.job != job.name for record in records):
            command = job.command_with(push_session(config))
            say(f"{args.folder} has no record of {job.name}, whose command is `{command}`")
    labels = [record.label for record in pushed]
    if args.json:
        print_json({"commit": commit, "pushed": labels})
    elif pushed:
        print(one_line(f"Pushed {counted(len(pushed), 'record')} of {commit[:10]}: {', '.join(labels)}"))
        print("If Verdict has already run on this commit, re-run it.")
    else:
        print(f"These records of {commit[:10]} have been pushed already.")
    return 0


def _records_of(commit: str, records: Sequence[Record], checkout: Checkout) -> list[Record]:
    """Those that are known to have run this very commit."""
    tree = WorkingTree(checkout)
    kept = []
    left_out = []
    for record in records:
        head = record.head
        if head.commit_assumed or head.changes is None:
            left_out.append(LeftOut(record, "ran where git could not say which code that was"))
        elif record.commit != commit:
            left_out.append(LeftOut(record, f"ran {describe_code(record)}"))
        elif edit := record.disturbed_file or tree.first_edit(Code(commit, head.changes)):
            left_out.append(LeftOut(record, f"ran with uncommitted changes to {edit}", before_an_edit=True))
        else:
            kept.append(record)
    if not kept:
        last = left_out[-1]
        cause = f"{last.record.label} {last.why}"
        raise HarnessError(f"no record is of the checked-out commit, {commit[:10]}: {cause}; run the tests")
    say(*describe_left_out(left_out))
    return kept


def _refuse_partial_runs(jobs: Sequence[Job], records: Sequence[Record]) -> None:
    """Verdict would take the record for the whole job's."""
    for job in jobs:
        runs = [record for record in records if record.job == job.name]
        if runs and all(record.was_narrowed for record in runs):
            raise HarnessError(f"{job.name} has run only some of its tests; run `{job.command}` first")
