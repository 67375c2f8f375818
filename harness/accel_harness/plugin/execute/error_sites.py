"""Find the deepest line of the project's own code that an error passed through."""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

import pytest

from accel_harness.plugin import pytest_compat, report_notes
from accel_harness.records.checkout import Checkout
from accel_harness.records.lines import Raised
from accel_harness.text import uncoloured
from accel_harness.triage.doctests import FailedExample, failed_example

_HARNESS = Path(__file__).resolve().parents[2]
_LONGEST_MESSAGE = 1000


class ErrorSites:
    """Describes errors for the grouping into causes. It notes collection errors on their reports itself."""

    def __init__(self, rootdir: Path) -> None:
        self._rootdir = rootdir
        self._checkout = functools.cache(lambda: Checkout.around(rootdir))
        self._own_name = functools.cache(self._find_own_name)

    def describe(self, error: BaseException) -> Raised:
        """The error's type, the first line of its message, and where the project's code met it."""
        if doctest := failed_example(error):
            return self._describe_doctest(doctest)
        return Raised(type(error).__name__, _first_line(_message(error)), self.deepest_own(_places(error)))

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.failed and (error := pytest_compat.collection_error(report)):
            if isinstance(error, pytest.Collector.CollectError) and error.__cause__:
                error = error.__cause__  # pytest wraps a module's ImportError and SyntaxError
            report_notes.note_raised(report, self.describe(error))
        return report

    def _describe_doctest(self, doctest: FailedExample) -> Raised:
        """The example counts as the outermost line. An error that it raised joins that error's cause."""
        if doctest.raised is None:
            return Raised("DocTestFailure", _first_line(doctest.mismatch), self.deepest_own(doctest.places))
        raised = self.describe(doctest.raised)
        return Raised(raised.type, raised.message, raised.location or self.deepest_own(doctest.places))

    def deepest_own(self, places: Iterable[tuple[str, int]]) -> str | None:
        """The last of these files and lines that is the project's own, as "path:line"."""
        location = None
        for file, line in places:
            if name := self._own_name(file):
                location = f"{name}:{line}"
        return location

    def _find_own_name(self, file: str) -> str | None:
        """The file's name in the repository, unless it belongs to an environment that lies there."""
        path = (self._rootdir / file).resolve()
        if file.startswith("<") or path.is_relative_to(_HARNESS):
            return None
        name = self._checkout().relative(path)
        if name is None or {"site-packages", "dist-packages"}.intersection(name.split("/")):
            return None
        python = Path(sys.base_prefix).resolve()
        if path.is_relative_to(python) and not self._checkout().root.is_relative_to(python):
            return None
        return name


def _places(error: BaseException) -> Iterator[tuple[str, int]]:
    """Each file and line that the error passed through, the deepest last."""
    for frame, line in traceback.walk_tb(error.__traceback__):
        yield frame.f_code.co_filename, line
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        yield error.filename, error.lineno
    grouped = getattr(error, "exceptions", None)  # an ExceptionGroup, as from several finalizers
    if isinstance(grouped, tuple) and grouped and isinstance(grouped[0], BaseException):
        yield from _places(grouped[0])


def _message(error: BaseException) -> str:
    if isinstance(error, pytest.FixtureLookupError):  # its own text names the test, and would split the cause
        return error.msg or f"fixture {error.argname!r} not found"
    try:
        return str(error)
    except Exception:
        return "<the error has no message that can be printed>"


def _first_line(message: str) -> str:
    first_line = uncoloured(message).strip().partition("\n")[0][:_LONGEST_MESSAGE]
    return first_line.encode(errors="backslashreplace").decode()  # execnet cannot send a lone surrogate
