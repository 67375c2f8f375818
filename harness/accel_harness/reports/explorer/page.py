"""Put the template, the style, the script and the data together."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib import resources

import jinja2

from accel_harness.gate.lists import GateList
from accel_harness.reports import tally, wording
from accel_harness.reports.contents import Report
from accel_harness.reports.explorer.case_data import case_data
from accel_harness.reports.explorer.groups import totals_of
from accel_harness.reports.explorer.jobs import summarize_jobs
from accel_harness.reports.explorer.source_data import gpu_note, source_data
from accel_harness.text import counted, printable

# The files are joined in this order. The scripts share one scope, and main.js starts the page.
_STYLES = ("base", "frame", "tables", "cards", "source", "dialog")
_SCRIPTS = (
    *("dom", "data", "scrolling", "address", "filters", "paging"),
    *("causes", "grid", "results", "files", "listing", "details"),
    "main",
)


def render(report: Report) -> str:
    """The whole page."""
    script = '"use strict";\n' + _join("script", _SCRIPTS, ".js")
    data = {
        **case_data(report),
        **source_data(report.coverage),
        "ok": report.ok,
    }
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=_printable
    )
    return environment.from_string(_read("template.html")).render(
        report=report,
        outcome="Passed" if report.ok else "Failed",
        facts=_facts(report),
        totals=totals_of(report),
        absences=_absences(report),
        backends=tally.by_backend(report.verdict),
        gpu_note=gpu_note(report),
        jobs=summarize_jobs(report.merged, report.verdict),
        style=_join("style", _STYLES, ".css"),
        script=script,
        # The page's policy lets no other script run.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no `<` in the data, nothing in it can end its element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _facts(report: Report) -> list[str]:
    records = report.merged.records
    origin = counted(len(records), "record")
    if commit := next((record.commit for record in records if record.commit), None):
        origin += f" of commit {commit[:10]}"
    facts = [origin]
    if line := wording.coverage_line(report.coverage):
        facts.append(line)
    return facts


def _absences(report: Report) -> list[str]:
    """The declared backends on which nothing ran, unless a total says so already."""
    backends: dict[GateList | None, list[str]] = {}
    for backend, why in report.verdict.absent_backends.items():
        if not (why and any(backend in group.backends for group in report.unrun_on(why))):
            backends.setdefault(why, []).append(backend)
    return [wording.absence(why, names) for why, names in backends.items()]


def _join(folder: str, names: Sequence[str], suffix: str) -> str:
    return "\n".join(_read(f"{folder}/{name}{suffix}") for name in names)


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _printable(value: object) -> object:
    """Applied to each value that the template shows. Markup, which is a subclass of str, is our own."""
    if type(value) is str:
        return printable(value)
    return value
