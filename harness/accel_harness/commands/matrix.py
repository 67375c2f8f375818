"""The plan: every CI job, or those of one Actions event."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from accel_harness.ci.github.entries import matrix_entries
from accel_harness.ci.github.event import WorkflowEvent, read_event
from accel_harness.ci.github.selection import selects_tests
from accel_harness.ci.jobs import Job
from accel_harness.ci.path_filters import with_changes
from accel_harness.ci.plan import plan
from accel_harness.ci.remarks import remarks
from accel_harness.commands.output import say
from accel_harness.config.declaration import Config, load_config
from accel_harness.errors import HarnessError
from accel_harness.records.checkout import Checkout
from accel_harness.scaffold import workflow
from accel_harness.scaffold.noxfile import push_session
from accel_harness.sessions.baseline import record_without_running
from accel_harness.sessions.session_names import RESULTS_FOLDER


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `harness matrix`."""
    parser.add_argument(
        "--event", type=Path, metavar="F", help="an Actions event payload (default: every job)"
    )
    parser.add_argument(
        "--to-start", action="store_true", help="list only the jobs that the workflow has to start"
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="DIR",
        help=f"with --to-start: write to {RESULTS_FOLDER} the record of each job that has nothing to run",
    )


def run(args: argparse.Namespace) -> int:
    """Print the plan, as a table on a terminal and as JSON elsewhere."""
    if args.baseline and not (args.to_start and args.event):
        raise HarnessError("--baseline needs --to-start and --event")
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
    if args.to_start:
        jobs = _to_start(config, jobs, event, args.baseline)
    entries = matrix_entries(config, jobs, event, push_session(config))
    if args.json or not sys.stdout.isatty():
        # On one line, for GITHUB_OUTPUT, and with no other key, which Actions would take for a dimension.
        print(json.dumps({"include": entries}))
    else:
        from accel_harness.reports import tables  # only here, since it takes as long to load as all the rest

        tables.show(("job", "command"), ((str(each["name"]), str(each["command"])) for each in entries))
    return 0


def _to_start(
    config: Config, jobs: Sequence[Job], event: WorkflowEvent | None, baseline: Path | None
) -> list[Job]:
    results = config.root / RESULTS_FOLDER
    started = []
    for job in jobs:
        # `steps-after` may check what no test does, such as the docs.
        is_only_tests = selects_tests(config, job, event) and not job.settings.steps_after
        if baseline and is_only_tests and record_without_running(config, job, baseline, results):
            say(f"{job.name} need not run: the change can reach none of its tests")
        elif job.runner.is_outside:
            say(f"{job.name} runs outside the workflow, and Verdict waits for its record")
        else:
            started.append(job)
    return started
