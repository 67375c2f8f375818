"""Write the run's record as it happens."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import time
from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING

import pytest

from accel_harness.cases.shard import fingerprint
from accel_harness.errors import HarnessError
from accel_harness.plugin import pytest_compat, report_notes
from accel_harness.plugin.hookspecs import Selected
from accel_harness.plugin.output import process_exit
from accel_harness.plugin.output.command_line import CommandLine
from accel_harness.plugin.output.narrowing import is_narrowed
from accel_harness.plugin.output.result_lines import ResultLines
from accel_harness.plugin.output.stack_dumps import StackDump
from accel_harness.plugin.startup import set_variable
from accel_harness.plugin.state import RunState
from accel_harness.records import coverage_compat
from accel_harness.records.checkout import Checkout, digest
from accel_harness.records.identity import WorkingTree
from accel_harness.records.lines import (
    DisturbedLine,
    ExitLine,
    HardwareLine,
    Head,
    Line,
    NoticeLine,
    Shard,
    StartLine,
)
from accel_harness.records.snapshot import snapshot
from accel_harness.records.stacks import RECORD_VARIABLE
from accel_harness.records.writer import RecordWriter, new_head
from accel_harness.text import one_line

if TYPE_CHECKING:
    from pytest import TerminalReporter  # noqa: PT013


class Recorder:
    """Writes one record, in the main process only.

    The head is written as the session starts, the hardware and the cases once they are selected, and each
    case again as it starts and after its teardown. Coverage and a provisional exit status follow as the
    session finishes. The final status comes only as the process ends. Secrets are masked on the way.
    """

    def __init__(self, config: pytest.Config, state: RunState, command_line: CommandLine) -> None:
        self._config = config
        self._state = state
        self._command_line = command_line
        self._redactor = command_line.redactor
        self._lines = ResultLines(self._redactor, state.grid.plain_test_backend)
        self._stack_dump: StackDump | None = None
        self._checkout = Checkout.around(config.rootpath)
        self._began = time.time()
        self._moves_of_head = self._checkout.moves_of_head()
        self._writer: RecordWriter | None = None
        self._has_hardware = False
        self._ends_with_pytest = pytest_compat.ends_with_pytest()
        # The reports of the cases that are running, by node id and xdist worker.
        self._running: dict[tuple[str, object], list[pytest.TestReport]] = {}
        self._remote_digests: list[tuple[str, str | None]] = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self) -> Generator[None, None, None]:
        assert self._state.options.out is not None
        try:
            self._writer = RecordWriter(self._state.options.out, self._head())
        except HarnessError as error:
            raise pytest.UsageError(f"--harness-out: {error}") from None
        with contextlib.suppress(OSError):  # the record will have the same trouble, and say so
            dump = self._stack_dump = StackDump(self._writer.path, "main", self._checkout)
            self._config.add_cleanup(dump.close)
            self._config.add_cleanup(process_exit.before_abrupt_exit(lambda status: self._dump_if_running()))
        set_variable(self._config, RECORD_VARIABLE, str(self._writer.path))
        return (yield)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._write(self._lines.for_collector(report))

    def pytest_harness_selected(self, selected: Selected) -> None:
        self._write_hardware()
        if baseline := self._config.hook.pytest_harness_baseline_line(lines=selected.lines):
            self._write(baseline)
        self._redactor.learn_variables(os.environ)  # a conftest may have read a .env file
        self._write(*(line._replace(id=self._redactor.mask_id(line.id)) for line in selected.lines))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._write(StartLine(self._redactor.mask_id(nodeid)))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if self._stack_dump and excinfo.type is KeyboardInterrupt:
            self._stack_dump.write_interrupted(excinfo.tb)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        key = (report.nodeid, getattr(report, "node", None))
        outcome: str = report.outcome
        if outcome == "rerun":  # pytest-rerunfailures starts over
            self._running.pop(key, None)
            self._write(self._lines.for_retry(report))
            return
        if text := report_notes.notice_of(report):
            self._write(NoticeLine(self._redactor.mask_id(report.nodeid), self._redactor.mask(text)))
        self._running.setdefault(key, []).append(report)
        if report.when not in ("setup", "call"):  # teardown, or xdist's report of a crashed worker
            self._write_result(self._running.pop(key))

    def pytest_harness_remote_sources(self, digests: Mapping[str, str | None]) -> None:
        self._remote_digests += digests.items()
        coverage_compat.map_remote_paths(self._config)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._writer is None:
            return
        for reports in self._running.values():  # interrupted before teardown
            self._write_result(reports)
        self._write_coverage(self._writer)
        self._write_disturbance()
        if not self._writer.path.exists():
            self._writer.failure = f"{self._writer.path} was deleted during the run"
        self._write(ExitLine(int(session.exitstatus), final=False))
        if self._writer.failure:
            session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR
        elif self._ends_with_pytest:
            process_exit.before_abrupt_exit(functools.partial(process_exit.append_status, self._writer.path))

    def pytest_terminal_summary(self, terminalreporter: TerminalReporter) -> None:
        if self._writer is None:
            return
        if failure := self._writer.failure:
            terminalreporter.line(one_line(f"harness: the record is incomplete: {failure}"), red=True)
        else:
            terminalreporter.line(one_line(f"harness: record written to {self._writer.path}"))

    def pytest_harness_exiting(self, status: int) -> None:
        if self._writer is None:
            return
        self._write_hardware()  # if a named backend stopped the run, this says why
        can_wait = self._ends_with_pytest and not self._writer.failure
        if not (can_wait and process_exit.record_clean_exit(self._writer.path, status)):
            self._write(ExitLine(status))
        self._writer.close()

    def _head(self) -> Head:
        options, grid = self._state.options, self._state.grid
        shard = None
        if options.shard:
            shard = Shard(*options.shard, fingerprint(self._state.durations))
        return dataclasses.replace(
            new_head(self._checkout, self._config.rootpath, options.job),
            backends=tuple(grid.backends),
            named=grid.required,
            home=grid.plain_test_backend,
            named_modes=options.modes,
            takeover=options.takeover,
            shard=shard,
            selection=self._command_line.selection(),
            whole_files=self._command_line.lists_whole_files(),
            narrowed=is_narrowed(self._config, grid.config),
            invocation=self._command_line.invocation(self._checkout),
        )

    def _dump_if_running(self) -> None:
        if self._stack_dump and self._running:
            self._stack_dump.write_now()

    def _write_hardware(self) -> None:
        if not self._has_hardware:
            self._has_hardware = True
            self._write(HardwareLine(self._state.hardware))

    def _write_result(self, reports: list[pytest.TestReport]) -> None:
        if line := self._lines.for_case(reports):
            self._write(line)

    def _write_disturbance(self) -> None:
        """After a switch to another branch and back, the files are as they were, but the run saw both."""
        if self._checkout.moves_of_head() == self._moves_of_head:
            return
        if file := WorkingTree(self._checkout).touched_since(self._began):
            self._write(DisturbedLine(file))

    def _write_coverage(self, writer: RecordWriter) -> None:
        config = self._config
        coverage = coverage_compat.pytest_cov_coverage(config)
        if coverage is None:
            return
        if coverage_compat.pytest_cov_is_running(config):
            config.hook.pytest_harness_notice(text="the run stopped before its coverage was saved")
            return
        start = config.invocation_params.dir
        taken = snapshot(coverage, self._checkout, start, config.rootpath)
        for name, remote_digest in self._remote_digests:
            # If a worker's copy differs, the record must say so, and its coverage will be refused.
            local_name = self._checkout.relative(start / name)
            if local_name in taken.sources and digest(start / name) != remote_digest:
                taken.sources[str(local_name)] = str(remote_digest)
        config.hook.pytest_harness_coverage_taken(taken=taken)
        writer.write_coverage(taken)
        if taken.foreign:
            problem = f"{len(taken.foreign)} measured file(s) are not in the checkout and were left out"
            config.hook.pytest_harness_notice(text=f"{problem}: {taken.foreign[0]}")

    def _write(self, *lines: Line) -> None:
        if self._writer:
            self._writer.write(*lines)
