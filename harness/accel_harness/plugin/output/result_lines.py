"""Make a record's lines from pytest's reports."""

from __future__ import annotations

import dataclasses
import os
import time
from collections.abc import Sequence

import pytest

from accel_harness.plugin import pytest_compat, report_notes
from accel_harness.plugin.report_notes import Report
from accel_harness.records.lines import CollectLine, Outcome, Raised, ResultLine, RetryLine
from accel_harness.records.redaction import Redactor
from accel_harness.text import uncoloured

_LONGEST_TEXT = 20_000


class ResultLines:
    """Makes lines in which every text is masked and of a bounded length."""

    def __init__(self, redactor: Redactor, plain_test_backend: str) -> None:
        self._redactor = redactor
        self._plain_test_backend = plain_test_backend

    def for_collector(self, report: pytest.CollectReport) -> CollectLine:
        """The line for a collector that failed or skipped itself."""
        if report.skipped:
            text = self._clean(_text_of(report))
            return CollectLine(
                report.nodeid, Outcome.SKIPPED, text, at_limit=report_notes.is_at_limit(report)
            )
        raised = self._raised(report)
        return CollectLine(report.nodeid, Outcome.ERROR, self._clean(_text_of(report)), raised)

    def for_retry(self, report: pytest.TestReport) -> RetryLine:
        """The line for a failure after which the case runs again."""
        raised = self._raised(report)
        return RetryLine(self._redactor.mask_id(report.nodeid), self._clean(_text_of(report)), raised)

    def for_case(self, reports: Sequence[pytest.TestReport]) -> ResultLine | None:
        """One case's outcome, from the reports of its phases and subtests. None if they show no outcome.

        A pass needs evidence: the reports of a call that passed, and of a teardown.
        """
        subtests = list(filter(pytest_compat.is_subtest, reports))
        phases = {report.when: report for report in reports if not pytest_compat.is_subtest(report)}
        call, teardown = phases.get("call"), phases.get("teardown")
        backends = filter(None, map(report_notes.backend_of, reports))
        line = ResultLine(
            id=self._redactor.mask_id(reports[0].nodeid),
            outcome=Outcome.PASSED,
            backend=next(backends, self._plain_test_backend),
            executed=call is not None and not report_notes.is_skip(call),
            start=phases.get("setup", reports[0]).start or time.time(),
            duration=sum(report.duration for report in phases.values()),
            allocated=report_notes.allocated_of(teardown) if teardown else None,
        )
        if failed := [report for report in reports if report.failed]:
            in_fixtures = all(report.when in ("setup", "teardown") for report in failed)
            outcome = Outcome.ERROR if in_fixtures else Outcome.FAILED
            return self._with_failures(line, outcome, failed, reports[-1])
        if teardown is None:
            return None
        if known := list(filter(report_notes.is_known_failure, reports)):
            return self._with_failures(line, Outcome.XFAILED, known, teardown)
        if at_limit := list(filter(report_notes.is_at_limit, reports)):
            return self._with_skip(line._replace(executed=False, at_limit=True), at_limit[0])
        for report in phases.values():
            if report.skipped:
                return self._with_skip(line, report)
        if subtests and all(map(report_notes.is_skip, subtests)):
            return self._with_skip(line._replace(executed=False), subtests[0])
        return line if call else None

    def _with_failures(
        self, line: ResultLine, outcome: Outcome, failed: Sequence[pytest.TestReport], last: pytest.TestReport
    ) -> ResultLine:
        raised = self._raised(failed[0])
        texts = [_text_of(report) for report in failed]
        texts += [f"--- {title} ---\n{content}" for title, content in last.sections]
        return line._replace(
            outcome=outcome,
            text=self._clean("\n\n".join(texts)),
            raised=raised,
            known_failure=report_notes.is_known_failure(failed[0]),
        )

    def _with_skip(self, line: ResultLine, skipped: pytest.TestReport) -> ResultLine:
        if reasons := report_notes.reasons_of(skipped):
            return line._replace(outcome=Outcome.SUPPRESSED, backend=None, reasons=reasons, allocated=None)
        if hasattr(skipped, "wasxfail"):
            return line._replace(outcome=Outcome.XFAILED, text=self._clean(str(skipped.wasxfail)))
        return line._replace(outcome=Outcome.SKIPPED, text=self._clean(_text_of(skipped)))

    def _raised(self, report: Report) -> Raised:
        self._redactor.learn_variables(os.environ)  # the tests may have set one since the last failure
        raised = report_notes.raised_of(report)
        return dataclasses.replace(raised, message=self._redactor.mask(raised.message))

    def _clean(self, text: str) -> str:
        text = self._redactor.mask(uncoloured(text))  # before it is cut, which could split a secret
        if len(text) <= _LONGEST_TEXT:
            return text
        half = _LONGEST_TEXT // 2 - 50
        return f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"


def _text_of(report: Report) -> str:
    if isinstance(report.longrepr, tuple):  # a skip's file, line and reason
        return report.longrepr[2].removeprefix("Skipped: ")
    return report.longreprtext
