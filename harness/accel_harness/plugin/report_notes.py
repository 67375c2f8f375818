"""What the harness notes on pytest's reports.

A note is an attribute that holds plain data, so it travels with its report from an xdist worker or a child.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

import pytest

from accel_harness.hardware.facts import Reason
from accel_harness.plugin import pytest_compat
from accel_harness.records.lines import Raised, Reasons

Report = pytest.TestReport | pytest.CollectReport
PlainReasons = Sequence[Mapping[str, str | None]]

_BACKEND = "harness_backend"
_MODE = "harness_mode"
_SUPPRESSED = "harness_suppressed"
_RAISED = "harness_raised"
_AT_LIMIT = "harness_at_limit"
_KNOWN_FAILURE = "harness_known_failure"
_ALLOCATED = "harness_allocated"
_BROKEN_DEVICE = "harness_broken_device"
_NOTICE = "harness_notice"


def note_case(report: Report, backend: str, mode: str | None) -> None:
    """Note where and how a case runs. A plain test has no such note."""
    setattr(report, _BACKEND, backend)
    setattr(report, _MODE, mode)


def backend_of(report: Report) -> str | None:
    """The backend that `note_case` noted."""
    return getattr(report, _BACKEND, None)


def mode_of(report: Report) -> str | None:
    """The mode that `note_case` noted."""
    return getattr(report, _MODE, None)


def note_suppressed(report: Report, reasons: Reasons) -> None:
    """Note that a skip is the harness's decision, for these reasons."""
    setattr(report, _SUPPRESSED, _as_plain_data(reasons))


def plain_reasons_of(report: Report) -> PlainReasons | None:
    """The reasons of a suppressed case, each with `backend`, `code`, `detail` and `requirement`."""
    return getattr(report, _SUPPRESSED, None)


def reasons_of(report: Report) -> Reasons:
    """The reasons of a suppressed case. Empty for any other."""
    reasons = []
    for each in getattr(report, _SUPPRESSED, ()):
        reasons.append((each["backend"], Reason(each["code"], each["detail"], each["requirement"])))
    return tuple(reasons)


def note_raised(report: Report, raised: Raised) -> None:
    """Note the error behind a failure."""
    setattr(report, _RAISED, raised.to_json())


def raised_of(report: Report) -> Raised:
    """The error behind a failure. One that raised nothing, such as a crash, is described from its text."""
    if noted := Raised.from_json(getattr(report, _RAISED, None)):
        return noted
    first_line = report.longreprtext.strip().partition("\n")[0]
    if pytest_compat.is_unexpected_pass(report):
        return Raised("UnexpectedPass", first_line, None)
    if pytest_compat.is_worker_crash(report):  # its text would name the test.
        return Raised("WorkerCrash", "an xdist worker crashed", None)
    return Raised("Failed", first_line, None)


def is_skip(report: Report) -> bool:
    """Whether this is a skip, and not an expected failure, which pytest also reports as skipped."""
    return report.skipped and not hasattr(report, "wasxfail")


def add_section(report: Report, title: str, text: str) -> None:
    """Add to the text of a failure."""
    if add := getattr(report.longrepr, "addsection", None):
        add(title, text)
    elif report.failed:
        report.longrepr = f"{report.longrepr}\n({title}: {text})"


def note_at_limit(report: Report) -> None:
    """Note that a skip is due to a limit of the backend."""
    setattr(report, _AT_LIMIT, True)


def is_at_limit(report: Report) -> bool:
    """Whether `note_at_limit` was called."""
    return hasattr(report, _AT_LIMIT)


def note_known_failure(report: Report) -> None:
    """Note that the file of known failures decided this outcome."""
    setattr(report, _KNOWN_FAILURE, True)


def is_known_failure(report: Report) -> bool:
    """Whether `note_known_failure` was called."""
    return hasattr(report, _KNOWN_FAILURE)


def note_allocated(teardown: Report, allocated: bool) -> None:
    """Note whether the case allocated memory on its device."""
    setattr(teardown, _ALLOCATED, allocated)


def allocated_of(teardown: Report) -> bool | None:
    """What `note_allocated` noted, or None if it is not known."""
    return getattr(teardown, _ALLOCATED, None)


def note_broken_device(teardown: Report, notice: str) -> None:
    """Note, in words for the user, that the case left its device unusable."""
    setattr(teardown, _BROKEN_DEVICE, notice)


def broken_device_of(teardown: Report) -> str | None:
    """What `note_broken_device` noted."""
    return getattr(teardown, _BROKEN_DEVICE, None)


def note_notice(report: Report, text: str) -> None:
    """Note something about the case that reports should mention, and that fails nothing."""
    setattr(report, _NOTICE, text)


def notice_of(report: object) -> str | None:
    """What `note_notice` noted."""
    return getattr(report, _NOTICE, None)


@functools.cache
def _as_plain_data(reasons: Reasons) -> PlainReasons:
    return [{"backend": backend, **reason._asdict()} for backend, reason in reasons]
