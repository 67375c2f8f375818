"""Merge records into one report; with --check, into one verdict."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from accel_harness import device_switch
from accel_harness.ci.github import runner as actions
from accel_harness.commands.output import print_annotations, print_json, say, write_file
from accel_harness.commands.records import (
    add_folders,
    add_gate_options,
    is_gating,
    load_verdict,
    why_no_coverage,
    without_gc,
)
from accel_harness.config.declaration import load_config
from accel_harness.coverage.figures import MergedCoverage, merge_coverage
from accel_harness.errors import HarnessError
from accel_harness.gate.verdict import Verdict
from accel_harness.records.checkout import Checkout
from accel_harness.records.load import find_checkout
from accel_harness.records.merge import Merged
from accel_harness.reports import cause_annotations, junit, markdown, report_json, tables, terminal
from accel_harness.reports.contents import Report, build_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the subcommand's options."""
    add_folders(parser)
    add_gate_options(parser)
    parser.add_argument("-v", "--verbose", action="store_true", help="list every cause, case and test file")
    parser.add_argument("--html", type=Path, metavar="F", help="write the explorer, one offline page, to F")
    parser.add_argument("--markdown", type=Path, metavar="F", help="write the report as Markdown to F")
    parser.add_argument("--junit", type=Path, metavar="F", help="write the cases as JUnit XML to F")
    parser.add_argument(
        "--coverage",
        type=Path,
        metavar="OUT",
        help="also do what `harness coverage --xml OUT` does, and exit 1 where that would fail",
    )


def run(args: argparse.Namespace) -> int:
    """Print the report, and write the other forms that were asked for."""
    with without_gc():
        merged, verdict = load_verdict(args)
        coverage, why_coverage_fails = _coverage(merged, args.folders)
        if args.coverage and coverage.backends and not args.json:
            tables.coverage(coverage, everything=args.verbose)
        report = build_report(merged, verdict, coverage, _advice(merged, verdict))
        if actions.is_running(os.environ):
            print_annotations(cause_annotations.render(report), stdout_is_json=args.json)
        if args.json:
            say(*verdict.unreadable, *report.notices)
            print_json(report_json.render(report))
        else:
            terminal.show_findings(report, everything=args.verbose)
            say(*report.notices)  # just above the verdict, where they are seen
            terminal.show_verdict(report, everything=args.verbose)
        _write_files(report, args)

    if args.coverage and why_coverage_fails:
        say(*(f"coverage fails: {why}" for why in why_coverage_fails))
        return 1
    if verdict.unreadable or (is_gating(args) and not verdict.ok):
        return 1
    return 0


def _advice(merged: Merged, verdict: Verdict) -> list[str]:
    """How to make the suite use each device that it left idle."""
    config = load_config(Path.cwd())
    checkout = Checkout.around(Path.cwd())
    paragraphs = []
    for idle in verdict.idle_backends:
        evidence = verdict.backends.get(idle.name)
        runs = [record for record in merged.records if idle.name in record.named]
        if not runs or (evidence and evidence.at_limit and not evidence.executed):
            continue  # the suite has not been given the device, or has tried to use it
        for package in sorted({record.package for record in runs}):
            folder = os.path.relpath(checkout.inside(package) or config.root, config.root)
            paragraphs.append(device_switch.advice(config, idle.name, folder))
    return list(dict.fromkeys(paragraphs))


def _coverage(merged: Merged, folders: Sequence[Path]) -> tuple[MergedCoverage, list[str]]:
    """The merged coverage, and why it fails `--coverage`. The report is worth having in any case."""
    coverage = MergedCoverage(Path.cwd())
    if any(record.measurement for record in merged.records):
        checkout = find_checkout(merged.records)
        try:
            coverage = merge_coverage(merged.records, checkout)
        except HarnessError as error:
            return MergedCoverage(checkout.root, notices=[f"left out all coverage: {error}"]), [str(error)]
    if not coverage.backends:
        return coverage, [why_no_coverage(merged.records, folders)]
    return coverage, coverage.shortfalls


def _write_files(report: Report, args: argparse.Namespace) -> None:
    actions.add_to_summary(os.environ, markdown.render(report))
    if args.markdown:
        write_file(args.markdown, actions.fit(markdown.render(report), actions.LARGEST_SUMMARY))
    if args.junit:
        write_file(args.junit, junit.render(report))
    if args.coverage and report.coverage.backends:
        report.coverage.write_xml(args.coverage)
    if args.html:
        from accel_harness.reports.explorer import page  # only here, since Jinja and Pygments load slowly

        write_file(args.html, page.render(report))
