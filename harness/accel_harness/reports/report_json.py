"""The report as JSON. docs/command.md lists its keys, which every later release keeps."""

from __future__ import annotations

from accel_harness.reports import wording
from accel_harness.reports.contents import KNOWN, TOLERATED, Report
from accel_harness.triage.causes import Cause, Failure
from accel_harness.triage.unrun import UnrunGroup

JsonObject = dict[str, object]


def render(report: Report) -> JsonObject:
    """Everything, with nothing cut."""
    verdict = report.verdict
    return {
        "ok": report.ok,
        "verdict": report.verdict_line,
        "counts": verdict.counts,
        "backends": _backends(report),
        "causes": list(map(cause, report.causes)),
        KNOWN: list(map(cause, report.known)),
        TOLERATED: list(map(cause, report.tolerated)),
        "flaky_failures": list(map(cause, report.flaky)),
        **{kind.value: names for kind, names in verdict.lists.items()},
        "reasons": list(map(_unrun_group, report.unrun)),
        "missing_jobs": verdict.missing_jobs,
        "problems": verdict.problems,
        "advice": report.advice,
        "warnings": verdict.warnings,
        "notices": report.notices,
        "coverage": _coverage(report),
        "failures": list(map(_failure, report.failures)),
    }


def cause(found: Cause) -> JsonObject:
    """One cause, with the message and the command of one of its cases."""
    return {
        "error": found.error,
        "location": found.location,
        "count": found.count,
        "backends": found.backends,
        "passes": found.passes,
        "new": found.is_new,
        "message": found.example.message,
        "command": found.example.command,
        "cases": found.cases,
    }


def _backends(report: Report) -> JsonObject:
    found: JsonObject = {}
    for name in wording.in_backend_order(report.verdict.backends):
        evidence = report.verdict.backends[name]
        found[name] = {
            "executed": evidence.executed,
            "used_device": evidence.used_device,
            "at_limit": evidence.at_limit,
        }
    return found


def _unrun_group(group: UnrunGroup) -> JsonObject:
    return {
        "list": group.kind,
        "reason": group.reason,
        "count": group.count,
        "backends": group.backends,
        "cases": group.cases,
    }


def _coverage(report: Report) -> dict[str, float]:
    percentages = wording.coverage_percentages(report.coverage)
    return {name: float(text.removesuffix("%")) for name, text in percentages.items()}


def _failure(failure: Failure) -> JsonObject:
    return {
        "status": failure.status,
        "name": failure.trial.case,
        "job": failure.job,
        "text": failure.text,
        "command": failure.command,
    }
