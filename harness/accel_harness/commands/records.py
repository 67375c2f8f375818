"""Read the records that a subcommand is given, and work out what the gate and a patch are held to."""

from __future__ import annotations

import argparse
import dataclasses
import gc
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from accel_harness.ci.jobs import every_job, jobs_that_may_fail
from accel_harness.ci.outside import how_to_supply
from accel_harness.ci.plan import Expected, read_plan
from accel_harness.commands.output import say
from accel_harness.config import schema
from accel_harness.config.declaration import Config, load_config
from accel_harness.config.names import BACKENDS
from accel_harness.coverage import diff
from accel_harness.coverage.figures import MergedCoverage, merge_coverage
from accel_harness.coverage.patch import Patch, Tally, measure_patch
from accel_harness.errors import HarnessError
from accel_harness.gate.expectations import Expectations
from accel_harness.gate.uncollected_files import files_in_no_suite
from accel_harness.gate.verdict import Verdict, decide
from accel_harness.records.checkout import Checkout
from accel_harness.records.choice import choose_for_base
from accel_harness.records.load import Found, Loaded, find_checkout, find_records, keep_one_code, read_records
from accel_harness.records.merge import Merged
from accel_harness.records.record import Record
from accel_harness.selection.misses import find_misses


def add_folders(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that say which records to read: `folders` and `commit`."""
    parser.add_argument(
        "folders", nargs="+", type=Path, metavar="DIR", help="searched recursively for records"
    )
    parser.add_argument(
        "--commit", metavar="SHA", help="take the records of this commit (default: of the code checked out)"
    )


def add_gate_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `load_verdict` and `is_gating` read."""
    parser.add_argument("--check", action="store_true", help="exit 1 unless the gate passes")
    parser.add_argument(
        "--strict", action="store_true", help="--check, and fail on what is always skipped or deselected"
    )
    parser.add_argument(
        "--require",
        action="append",
        default=[],
        metavar="A,B",
        help="--check, and fail if a case of these backends executed nowhere, with or without a runner",
    )
    parser.add_argument(
        "--plan", type=Path, metavar="F", help="the jobs to expect, from `harness matrix --json`"
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="DIR",
        help="an earlier commit's records: a test that executed there and no longer does fails the gate",
    )


def is_gating(args: argparse.Namespace) -> bool:
    """Whether the verdict is to decide the exit status."""
    return bool(args.check or args.strict or args.require)


def load_verdict(args: argparse.Namespace) -> tuple[Merged, Verdict]:
    """Read, merge and judge the records. It prints no notice: the verdict holds them all."""
    expected = _expectations(args)
    plan = expected.plan or ()
    try:
        found = _read(args.folders)
    except HarnessError:  # there is no record at all, as when every job runs outside the workflow
        say(*how_to_supply(plan, [job.name for job in plan], os.environ))
        raise
    loaded = keep_one_code(found, args.commit)
    merged, verdict = decide(loaded, expected)
    verdict.problems += how_to_supply(plan, verdict.missing_jobs, os.environ)
    if expected.baseline and loaded.checkout:
        for record, node in find_misses(merged, expected.baseline, loaded.checkout):
            name = merged.name(record.package, node)
            verdict.warnings.append(f"selection would have missed {name}, which failed in {record.label}")
    return merged, verdict


def load(folders: Iterable[Path], commit: str | None = None) -> Loaded:
    """Read the records of one code, and tell the user what was left out."""
    loaded = keep_one_code(_read(folders), commit)
    say(*loaded.notices, *loaded.warnings, *loaded.unreadable, *loaded.problems)
    return loaded


def load_coverage(folders: Sequence[Path], commit: str | None = None) -> tuple[Loaded, MergedCoverage]:
    """Read the records of one code, and merge their coverage. Jobs that are allowed to fail are left out."""
    loaded = _load_counted(folders, commit)
    return loaded, _merge_coverage(loaded, folders, find_checkout(loaded.records))


def load_patch(args: argparse.Namespace, target: Decimal | None) -> tuple[Loaded, Patch]:
    """Measure the change since `args.base`. With no target, take the total of `args.base_records`."""
    loaded = _load_counted(args.folders, args.commit)
    checkout = find_checkout(loaded.records)
    base = diff.merge_base(checkout, args.base)
    merged = _merge_coverage(loaded, args.folders, checkout, diff.changed_files(checkout, base))
    if merged.total is None:
        ran = " and ".join(merged.backends)
        raise HarnessError(f"only {ran} ran, and {ran} stays out of the patch figure; run a real backend too")
    if target is None and args.base_records:
        target = _total_at_base(args.base_records, checkout, base)
    measured = set(merged.unmeasured)
    for figure in merged.backends.values():
        measured.update(figure.files)
    return loaded, measure_patch(merged, diff.added_lines(checkout, base, measured), target)


def why_no_coverage(records: Sequence[Record], folders: Sequence[Path]) -> str:
    """What to say of records whose merged coverage is empty."""
    advice = "add --cov=PACKAGE to pytest's options, or use the nox sessions"
    if cut_short := [record.label for record in records if record.was_cut_short]:
        advice = f"{cut_short[0]} was stopped before its end, so run it again"
    return f"no record in {', '.join(map(str, folders))} holds coverage of a case that ran; {advice}"


@contextmanager
def without_gc() -> Iterator[None]:
    """Records are millions of small objects that all live on. Searching them for garbage doubles the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _read(folders: Iterable[Path]) -> Found:
    paths = find_records(folders)
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as progress:
        task = progress.add_task("reading records", total=sum(path.stat().st_size for path in paths))
        found = read_records(paths, lambda size: progress.advance(task, size))
    if not found.records:
        raise HarnessError("; ".join(found.unreadable))
    return found


def _load_counted(folders: Iterable[Path], commit: str | None) -> Loaded:
    loaded, may_fail = load(folders, commit).split_off(jobs_that_may_fail(load_config(Path.cwd())))
    if may_fail.records:
        labels = ", ".join(sorted({record.label for record in may_fail.records}))
        _warn(loaded, f"left out the coverage of what is allowed to fail: {labels}")
    return loaded


def _merge_coverage(
    loaded: Loaded, folders: Sequence[Path], checkout: Checkout, changed: Sequence[str] = ()
) -> MergedCoverage:
    merged = merge_coverage(loaded.records, checkout, changed)
    _warn(loaded, *merged.notices)
    if not merged.backends:
        raise HarnessError(why_no_coverage(loaded.records, folders))
    return merged


def _warn(loaded: Loaded, *warnings: str) -> None:
    """Print them now, and keep them for the JSON and the step summary."""
    say(*warnings)
    loaded.warnings += warnings


def _total_at_base(folder: Path, checkout: Checkout, base: str) -> Decimal | None:
    """A base run's total, judged against the source that it ran on."""
    found = _read([folder])
    commit, records = choose_for_base(found.records, checkout, base)
    say(*Loaded(records, found.not_records).unreadable)
    may_fail = jobs_that_may_fail(load_config(Path.cwd()))
    with diff.source_at(checkout, commit) as source:
        total = merge_coverage([record for record in records if record.job not in may_fail], source).total
    if total is None:
        raise HarnessError(f"--base-records: no record in {folder} holds a real backend's coverage")
    return Tally.of(total).percent


def _expectations(args: argparse.Namespace) -> Expectations:
    config = load_config(Path.cwd())
    checkout = Checkout.around(Path.cwd())
    declared = [Expected.of(job) for job in every_job(config) if job.backend]
    plan = None
    deferred = []
    jobs = {job.name: job for job in declared}
    if args.plan:
        plan = [_in_checkout(job, config, checkout) for job in read_plan(args.plan)]
        planned = {job.name: job for job in plan}
        deferred = [_in_checkout(job, config, checkout) for job in declared if job.name not in planned]
        jobs.update(planned)
    with schema.under("--require"):
        required = [name for written in args.require for name in BACKENDS.names(written)]
    unclaimed = [(checkout.relative(folder) or ".", name) for folder, name in files_in_no_suite(config)]
    packages = []
    if config.ci.packages != (".",):
        packages = [checkout.relative(config.root / package) or "." for package in config.ci.packages]
    may_fail = {name for name, job in jobs.items() if job.allow_failure}
    baseline = None
    if args.baseline:
        baseline = _read_baseline(args.baseline, checkout, args.commit or "HEAD", may_fail)
    return Expectations(
        plan=plan,
        deferred=deferred,
        backends=config.backends if config.declared else (),
        packages=packages,
        allow_unrun=config.allow_unrun,
        files_in_no_suite=unclaimed,
        strict=args.strict or config.ci.strict,
        require=list(dict.fromkeys(required)),
        may_fail=may_fail,
        baseline=baseline,
    )


def _read_baseline(folder: Path, checkout: Checkout, commit: str, may_fail: Collection[str]) -> list[Record]:
    """A damaged baseline is refused, since what it lacks could never be found lost."""
    with schema.under("--baseline"):
        found = _read([folder])
        _, records = choose_for_base(found.records, checkout, commit)
        counted, _ = Loaded(records, found.not_records).split_off(may_fail)
        if counted.unreadable:
            raise HarnessError(counted.unreadable[0])
    return records


def _in_checkout(job: Expected, config: Config, checkout: Checkout) -> Expected:
    """The plan's packages are relative to the declaration, and the records' to the repository."""
    package = None  # with one package, a job stands for all of it, wherever pytest's rootdir was
    if job.package and config.ci.packages != (".",):
        package = checkout.relative(config.root / job.package)
    return dataclasses.replace(job, package=package)
