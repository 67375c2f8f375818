"""One Codecov upload for each backend whose coverage counts, flagged with its name."""

from __future__ import annotations

import argparse
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from accel_harness.ci import codecov_cli as codecov
from accel_harness.ci.github import runner as actions
from accel_harness.ci.plan import read_plan
from accel_harness.commands.output import print_json, say
from accel_harness.commands.records import add_folders, load_coverage
from accel_harness.config import schema
from accel_harness.coverage.figures import MergedCoverage
from accel_harness.errors import HarnessError
from accel_harness.gate.job_rules import missing_jobs
from accel_harness.records.checkout import Checkout
from accel_harness.records.load import Loaded
from accel_harness.text import one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `harness upload`."""
    add_folders(parser)
    parser.add_argument(
        "--url",
        metavar="U",
        default=os.environ.get("CODECOV_URL") or None,
        help="a self-hosted Codecov (env: CODECOV_URL)",
    )
    parser.add_argument(
        "--plan",
        "--notify",
        type=Path,
        metavar="PLAN",
        help="upload only if every job in PLAN left a record",
    )
    parser.add_argument(
        "--slug", metavar="O/R", help="the repository (default: from Actions, or git's remote)"
    )
    parser.add_argument(
        "--sha", metavar="S", help="the commit (default: the pull request's head, or the records')"
    )
    parser.add_argument(
        "--timeout", type=float, default=120, metavar="SECONDS", help="for each try (default: 120)"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="write the reports and show the commands; send nothing"
    )


def run(args: argparse.Namespace) -> int:
    """Write one report for each flag, and send them."""
    with schema.under("--timeout"):
        schema.seconds(args.timeout)
    loaded, merged = load_coverage(args.folders, args.commit)
    if loaded.problems:
        raise HarnessError("nothing was sent, since the records are not of this code")
    reports = _report_files(merged, args.folders[0])
    missing = missing_jobs(read_plan(args.plan), loaded.records) if args.plan else []
    destination = _destination(args, loaded, Checkout.around(merged.root))
    program = "codecovcli" if args.dry_run else codecov.find_cli()
    uploader = codecov.Uploader(program, destination, merged.root, dict(os.environ), args.timeout, say)
    for flag, path in reports.items():
        merged.backends[flag].write(path, merged.root)

    errors: dict[str, str] = {}
    if missing:
        # A report on part of the jobs would blame the change for what is only absent.
        errors = dict.fromkeys(reports, f"{missing[0]} left no record, so nothing was sent")
    elif args.dry_run:
        for flag, path in reports.items():
            say(shlex.join(uploader.upload_command(flag, path)))
    else:
        errors = _send(uploader, reports)

    _print(args, reports, errors)
    if errors or loaded.unreadable:
        return 1
    return 0


def _report_files(merged: MergedCoverage, first: Path) -> dict[str, Path]:
    """Where each flag's report goes: beside the first of the records."""
    folder = first if first.is_dir() else first.parent
    flags = sorted(merged.counted)
    if not flags:
        ran = " and ".join(merged.backends)
        raise HarnessError(f"only {ran} ran, and simulated coverage is not uploaded; run a real backend too")
    return {flag: folder / "codecov" / f"{flag}.xml" for flag in flags}


def _send(uploader: codecov.Uploader, reports: Mapping[str, Path]) -> dict[str, str]:
    """Upload each report. Returns the flags that failed, each with the cause."""
    try:
        token = codecov.find_token(uploader.env, uploader.destination.url, uploader.timeout)
    except OSError as error:
        return dict.fromkeys(reports, f"GitHub gave no OIDC token: {error}")
    errors = {}
    for flag, path in reports.items():
        if failure := uploader.send(uploader.upload_command(flag, path), token):
            errors[flag] = str(failure)
    return errors


def _print(args: argparse.Namespace, reports: Mapping[str, Path], errors: Mapping[str, str]) -> None:
    if args.json:
        uploads = [
            {"flag": flag, "ok": flag not in errors, "file": str(path), "error": errors.get(flag)}
            for flag, path in reports.items()
        ]
        print_json({"uploads": uploads, "dry_run": args.dry_run})
    else:
        done = "not sent (dry run)" if args.dry_run else "uploaded"
        for flag in reports:
            print(one_line(f"{flag}: {'failed' if flag in errors else done}"))
    for flag, cause in errors.items():
        say(f"the upload of {flag} failed: {cause}; its report is kept in {reports[flag]}")


def _destination(args: argparse.Namespace, loaded: Loaded, checkout: Checkout) -> codecov.Destination:
    event = actions.current_event(os.environ)
    pull_request = event.pull_request
    # A pull request may have been tested at a merge commit, which Codecov does not know.
    head = pull_request.head.sha if pull_request else None
    sha = _commit([args.sha, head, *(record.commit for record in loaded.records)])
    slug = _slug(args.slug or os.environ.get("GITHUB_REPOSITORY"), checkout)
    if args.url is not None and not re.match(r"https?://\S+$", args.url):
        raise HarnessError(f"--url: expected an address that starts with https://, found {args.url!r}")
    remote = checkout.git("remote", "get-url", "origin") or ""
    # The CLI takes the service from a remote that names one.
    remote_names_service = re.search("github|gitlab|bitbucket", remote)
    return codecov.Destination(
        sha=sha,
        slug=slug,
        url=args.url and args.url.rstrip("/"),
        branch=codecov.branch_of(event),
        pull_request=pull_request.number if pull_request else None,
        service=None if remote_names_service else "github",
    )


def _commit(candidates: Sequence[str | None]) -> str:
    """The first that is known."""
    sha = next(filter(None, candidates), None)
    if sha is None:
        raise HarnessError("the records name no commit, because the tests ran outside git; give --sha")
    if not re.fullmatch(r"[0-9a-fA-F]{40}", sha):
        raise HarnessError(f"--sha: expected the commit's 40 hexadecimal digits, found {sha!r}")
    return sha


def _slug(given: str | None, checkout: Checkout) -> str | None:
    """None leaves the CLI to take it from git's remote."""
    if not given:
        if not checkout.git("remote"):
            raise HarnessError(
                "the checkout has no git remote to take the repository's name from; give --slug"
            )
        return None
    if not re.fullmatch(r"[\w.-]+(/[\w.-]+)+", given):
        raise HarnessError(f"--slug: expected owner/repository, found {given!r}")
    return given
