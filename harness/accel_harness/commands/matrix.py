"""The plan: every CI job, or those of one Actions event."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from accel_harness.ci.github.entries import matrix_entries
from accel_harness.ci.github.event import read_event
from accel_harness.ci.path_filters import with_changes
from accel_harness.ci.plan import plan
from accel_harness.ci.remarks import remarks
from accel_harness.commands.output import say
from accel_harness.config.declaration import load_config
from accel_harness.records.checkout import Checkout
from accel_harness.scaffold import workflow


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `harness matrix`."""
    parser.add_argument(
        "--event", type=Path, metavar="F", help="an Actions event payload (default: every job)"
    )


def run(args: argparse.Namespace) -> int:
    """Print the plan, as a table on a terminal and as JSON elsewhere."""
    config = load_config(Path.cwd())
    event = None
    if args.event:
        event = with_changes(config, read_event(args.event), Checkout(config.root).git)
    jobs = plan(config, event)
    say(*remarks(config, event))
    if workflow.has_drifted(config):
        say(
            f"warning: {workflow.PATH} is out of step with the declaration or the harness; run `harness init`"
        )
    if args.json or not sys.stdout.isatty():
        # On one line, for GITHUB_OUTPUT, and with no other key, which Actions would take for a dimension.
        print(json.dumps({"include": matrix_entries(config, jobs, event)}))
    else:
        from accel_harness.reports import tables  # only here, since it takes as long to load as all the rest

        tables.show(("job", "command"), ((job.name, job.command) for job in jobs))
    return 0
