"""What this machine can run, and why not."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from pathlib import Path

from accel_harness.commands.output import print_json, say
from accel_harness.config import schema
from accel_harness.config.declaration import load_config
from accel_harness.config.names import BACKENDS
from accel_harness.hardware.build import installed_build
from accel_harness.hardware.detect import detect
from accel_harness.hardware.facts import Detection
from accel_harness.text import one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the subcommand's options."""
    parser.add_argument("--require", metavar="A,B", help="exit 1 unless these backends are usable")


def run(args: argparse.Namespace) -> int:
    """Probe every backend. Returns 1 if a required one is not usable."""
    required: tuple[str, ...] = ()
    if args.require is not None:
        with schema.under("--require"):
            required = BACKENDS.names(args.require)
    build = installed_build()
    found = detect(BACKENDS.all(), load_config(Path.cwd()), probe_cpu=True)

    if args.json:
        backends = {name: detection.to_json() for name, detection in found.items()}
        print_json({"torch": build.version if build else None, "backends": backends})
    else:
        print(build or "torch is not installed", end="\n\n")
        _print_table(found)

    status = 0
    for name in required:
        if reason := found[name].reason:
            say(f"{name} is required, but is not usable ({reason.code}): {reason.detail}")
            status = 1
    return status


def _print_table(found: Mapping[str, Detection]) -> None:
    """Without rich, which a session's environment lacks. That is often the only one that has torch."""
    rows = [("backend", "state", "detail")]
    for name, detection in found.items():
        state = detection.reason.code if detection.reason else "usable"
        rows.append((name, state, one_line(detection.detail)))
    name_width = max(len(row[0]) for row in rows)
    state_width = max(len(row[1]) for row in rows)
    for name, state, detail in rows:
        print(f"{name:{name_width}}   {state:{state_width}}   {detail}")
