"""Rewrite a backend's file of known failures from records."""

from __future__ import annotations

import argparse
from pathlib import Path

from accel_harness.ci.jobs import jobs_that_may_fail
from accel_harness.commands.output import print_json, say, write_file
from accel_harness.commands.records import add_folders, load
from accel_harness.config import schema
from accel_harness.config.declaration import Config, load_config
from accel_harness.config.names import BACKENDS
from accel_harness.errors import HarnessError
from accel_harness.records.checkout import Checkout
from accel_harness.records.merge import Merged, merge
from accel_harness.reports import cause_lines, report_json
from accel_harness.text import counted, one_line
from accel_harness.triage.known_failures import KnownFailures, read_known_failures
from accel_harness.triage.known_failures_writer import Revision, revise


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the subcommand's options."""
    add_folders(parser)
    parser.add_argument("--backend", required=True, metavar="NAME", help="whose failures to list")


def run(args: argparse.Namespace) -> int:
    """Write the file, and say what changed in it."""
    with schema.under("--backend"):
        backend = BACKENDS.name(args.backend)
    config = load_config(Path.cwd())
    old = read_known_failures(config.root, _file_name(config, backend))
    # Records from before an edit will do, such as the one that names the file: a stale line fails a run.
    loaded = load(args.folders, args.commit)
    may_fail = jobs_that_may_fail(config)
    merged = merge([record for record in loaded.records if record.job not in may_fail])
    _require_results(merged, backend)

    repository = Checkout.around(config.root).root
    folders = {record.package: old.folder_of(repository / record.package) for record in merged.records}
    revision = revise(old, merged, backend, folders)
    write_file(old.root / old.name, revision.text)

    warnings = _what_stays_red(merged, revision, backend)
    if args.json:
        print_json(
            {
                "file": old.name,
                "added": revision.added,
                "removed": revision.removed,
                "kept": revision.kept,
                "causes": list(map(report_json.cause, revision.causes)),
                "warnings": warnings,
                "problems": [*loaded.unreadable, *loaded.problems],
                "notices": [*loaded.notices, *loaded.warnings],
            }
        )
    else:
        _show(old, revision)
    say(*(f"warning: {warning}" for warning in warnings))
    return 1 if loaded.unreadable else 0


def _file_name(config: Config, backend: str) -> str:
    name = config.of(backend).known_failures
    if name is None:
        raise HarnessError(
            f'{backend} has no file of known failures; add known-failures = "known-failures-{backend}.txt" '
            f"under [tool.harness.backend.{backend}] in pyproject.toml"
        )
    return name


def _require_results(merged: Merged, backend: str) -> None:
    seen = {
        result.backend for record in merged.records for result in record.results.values() if result.backend
    }
    if backend not in seen:
        others = f", only on {', '.join(sorted(seen))}" if seen else ""
        raise HarnessError(f"these records hold no result on {backend}{others}; run its tests first")


def _show(old: KnownFailures, revision: Revision) -> None:
    total = len(old.entries) + len(revision.added) - len(revision.removed)
    changes = f"{len(revision.added)} added, {len(revision.removed)} removed"
    line = f"{old.name} lists {counted(total, 'case')}: {changes}"
    if revision.kept:
        line += f", {len(revision.kept)} kept that did not fail here"
    print(one_line(line))
    for cause_line in cause_lines.describe_briefly(revision.causes, most=10):
        print(cause_line)


def _what_stays_red(merged: Merged, revision: Revision, backend: str) -> list[str]:
    """A sentence for each kind of case that a plain line of the file cannot make green."""
    sentences = []
    uncollected = [merged.name(node.record.package, node.id) for node in merged.collection_errors]
    for names, noun, trouble in (
        (revision.unsteady, "listed case", f"also passed on {backend}, and got a `?`, which allows both"),
        (revision.unfinished, "case", "did not finish, and cannot be listed"),
        (revision.in_teardown, "case", "failed in teardown alone, and cannot be listed"),
        (uncollected, "file", "could not be collected, and cannot be listed"),
    ):
        if names:
            sentences.append(f"{counted(len(names), noun)} {trouble}; the first is {names[0]}")
    return sentences
