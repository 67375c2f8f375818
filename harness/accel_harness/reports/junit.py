"""The merged cases as JUnit XML: one suite for each package, and one testcase for each case."""

from __future__ import annotations

from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from accel_harness.records.lines import BAD, Outcome
from accel_harness.records.merge import Merged, MergedCase
from accel_harness.records.record import Result
from accel_harness.reports import cause_lines, wording
from accel_harness.reports.contents import Report
from accel_harness.reports.wording import Tone
from accel_harness.text import printable
from accel_harness.triage.failures import failure_of
from accel_harness.triage.unrun import explanation

_TAGS = {Outcome.FAILED: "failure", Outcome.ERROR: "error", Outcome.UNFINISHED: "error"}
_COUNTED = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}


def render(report: Report) -> bytes:
    """The document. What no single case shows goes into a last suite, named `gate`."""
    root = Element("testsuites")
    for package in sorted(report.merged.packages):
        root.append(_suite(package, list(_testcases(report.merged, package))))
    if remarks := list(_gate_testcases(report)):
        root.append(_suite("gate", remarks))
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _testcases(merged: Merged, package: str) -> Iterator[Element]:
    for case in merged.packages[package].values():
        if result := case.decisive:
            yield _of_case(merged, case, result)
    for status, nodes in (
        (Outcome.ERROR, merged.collection_errors),
        (Outcome.SKIPPED, merged.skipped_modules),
    ):
        for node in nodes:
            if node.record.package == package:
                yield _testcase(merged.name(package, node.id), status, status, node.text)


def _of_case(merged: Merged, case: MergedCase, result: Result) -> Element:
    if case.status in BAD or (result.known_failure and case.status is Outcome.XFAILED):
        failure = failure_of(merged, case, result)
        label = case.status if case.status in BAD else "known failure"
        message = f"{label}: {failure.error}: {failure.message}"
        text = f"{failure.text}\n\nin {failure.job}; run it again with:\n{failure.command}"
    else:
        text = explanation(result)
        message = f"{case.status}: {text}"
    return _testcase(merged.name(case.package, case.id), case.status, message, text, result.duration)


def _gate_testcases(report: Report) -> Iterator[Element]:
    """An error for whatever else fails the gate, so that the file is never green when the gate is red.

    What the gate lets pass but names, such as the cases that no job could run, is a skip.
    """
    for problem in report.problems:
        yield _testcase(f"gate::{problem}", Outcome.ERROR, problem, "\n\n".join(report.advice))
    for total in report.list_totals():
        status = Outcome.ERROR if total.tone is Tone.BAD else Outcome.SKIPPED
        lines = []
        for group in report.unrun_on(total.key):
            lines += [f"{wording.reason(group)}:", *group.cases]
        yield _testcase(f"gate::{total.key}", status, f"{total.count} {total.label}", "\n".join(lines))
    for backend, why in report.verdict.absent_backends.items():
        absence = wording.absence(why, [backend])
        yield _testcase(f"gate::{absence}", Outcome.SKIPPED, absence, "")
    for cause in report.tolerated:
        title = f"allowed failure: {cause_lines.title(cause)}"
        yield _testcase(f"gate::{title}", Outcome.SKIPPED, title, "\n".join(cause.cases))
    for notice in report.notices:
        yield _testcase(f"gate::{notice}", Outcome.SKIPPED, f"notice: {notice}", "")


def _testcase(node: str, status: Outcome, message: str, text: str, seconds: float = 0) -> Element:
    """Named as pytest's own `--junitxml` would name it."""
    base, bracket, parameters = printable(node).partition("[")
    path, *names = base.split("::")
    owner = ".".join([path.removesuffix(".py").replace("/", "."), *names[:-1]])
    name = names[-1] if names else path
    element = Element("testcase", classname=owner, name=name + bracket + parameters, time=f"{seconds:.3f}")
    if status is not Outcome.PASSED:
        detail = SubElement(element, _TAGS.get(status, "skipped"), message=printable(message))
        detail.text = printable(text)
    return element


def _suite(name: str, testcases: list[Element]) -> Element:
    suite = Element("testsuite", name=printable(name))
    suite.extend(testcases)
    for attribute, path in _COUNTED.items():
        suite.set(attribute, str(len(suite.findall(path))))
    return suite
