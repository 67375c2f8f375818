"""Run an item in other processes, and report it here as if it had run here."""

from __future__ import annotations

import builtins
import copy
import functools
import os
import tempfile
import time
import warnings
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from pathlib import Path

import pytest

from accel_harness.cases.spec import World
from accel_harness.hardware.threads import threads_for_each
from accel_harness.plugin import pytest_compat, report_notes
from accel_harness.plugin.isolation.child_messages import ChildRequest, Warned, item_keys
from accel_harness.plugin.isolation.child_process import ChildProcess, Progress, notes_of
from accel_harness.plugin.isolation.ranks import describe_stacks, supervise
from accel_harness.plugin.rank import Rank
from accel_harness.plugin.state import RunState
from accel_harness.records.lines import Raised
from accel_harness.watchdog import Watchdog

_COPIED = ("outcome", "longrepr", "duration", "start", "stop", "user_properties", "wasxfail", "rerun")


class SubprocessRunner:
    """Takes isolated and distributed cases, and every test once this process's device is broken.

    An item keeps pytest's usual protocol, so that other plugins see nothing odd. Its set-up starts the
    children and waits for them, and its call and teardown do nothing. Each phase's report then takes the
    outcome of the same phase in the child. After a broken device, one child, the successor, runs test after
    test until it breaks too or the session ends.
    """

    def __init__(self, config: pytest.Config, state: RunState) -> None:
        self._config = config
        self._state = state
        self._keys = functools.cache(lambda: item_keys(state.collected))
        self._device_is_broken = False
        self._successor: ChildProcess | None = None
        self._item: pytest.Item | None = None  # the one that is running elsewhere
        self._following: pytest.Item | None = None
        self._progress = Progress()

    def pytest_collection_finish(self) -> None:
        """Step aside if nothing can come to need another process, since each hook costs every test time."""
        state = self._state
        for name, detection in state.hardware.items():
            if detection.usable and state.grid.backends[name].device_type != "cpu":
                return  # the device may break
        if not any(case.spec.needs_own_process for case in state.cases.values()):
            self._config.pluginmanager.unregister(self)

    def pytest_harness_device_broken(self) -> None:
        self._device_is_broken = True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, nextitem: pytest.Item | None) -> Generator[None, object, object]:
        self._following = nextitem
        return (yield)

    def pytest_harness_run_elsewhere(self, item: pytest.Item) -> bool | None:
        case = self._state.cases.get(item)
        needs_own_process = case is not None and case.spec.needs_own_process
        if not needs_own_process and not self._device_is_broken:
            return None
        self._item = item
        self._progress = Progress()
        pytest_compat.replace_phases(item, setup=functools.partial(self._run, item))
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if item is self._item:
            if call.when == "setup":
                _repeat_reruns(item, report, self._progress)
            if call.excinfo is None:
                _adopt(report, self._progress)
            if call.when == "teardown":
                self._item = None
        return report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:  # before pytest-cov combines its data
            if problem := self._end_successor():
                session.testsfailed += 1
                self._config.hook.pytest_harness_notice(text=f"the process of the last tests {problem}")

    def _run(self, item: pytest.Item) -> None:
        case = self._state.cases.get(item)
        try:
            if case and case.spec.world:
                self._progress = self._run_as_ranks(item, case.spec.world)
            elif case and case.spec.isolated:
                self._progress = self._run_alone(item)
            else:
                self._progress = self._run_in_successor(item)
        except pytest.fail.Exception as timeout:  # pytest-timeout's, as a child starts or exits
            self._progress = Progress(lost=str(timeout), error="Timeout")
        for warning in self._progress.warnings:
            _repeat_warning(item, warning)

    def _run_alone(self, item: pytest.Item) -> Progress:
        with ExitStack() as stack:
            child = self._start_for(item, stack, rank=None)
            return _let_finish([child], _wait_for(child))

    def _run_as_ranks(self, item: pytest.Item, world: World) -> Progress:
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="harness-"))
            stack.callback(Watchdog(Path(folder)).close)
            rendezvous = str(Path(folder, "store"))
            ranks = []
            for number in range(world.size):
                ranks.append(self._start_for(item, stack, Rank(number, world.size, rendezvous)))
            try:
                progress = supervise(ranks, world.timeout)
            except pytest.fail.Exception as timeout:  # pytest-timeout's
                return Progress(lost=f"{timeout}{describe_stacks(ranks)}", error="Timeout")
            except KeyboardInterrupt:
                for rank in ranks:
                    rank.interrupt()
                raise
            return _let_finish(ranks, progress)

    def _run_in_successor(self, item: pytest.Item) -> Progress:
        if self._successor is None:
            self._successor = self._start(file=None, rank=None)
        child = self._successor
        following = self._keys().get(self._following) if self._following else None
        child.order(self._keys()[item], following)
        try:
            return _wait_for(child)
        finally:
            _show_output(child, label="")
            if not child.progress.done or any(map(report_notes.broken_device_of, child.progress.reports)):
                self._end_successor()  # the item has its failure already, however the process exits

    def _end_successor(self) -> str | None:
        """Says what went wrong as it exited, if anything."""
        successor, self._successor = self._successor, None
        if successor is None:
            return None
        try:
            if not successor.progress.done:
                return None
            successor.ask_to_finish()
            return successor.wait_for_exit()
        finally:
            successor.close()

    def _start_for(self, item: pytest.Item, stack: ExitStack, rank: Rank | None) -> ChildProcess:
        child = self._start(item.path, rank)
        stack.callback(child.close)
        stack.callback(_show_output, child, label=f"[rank {rank.number}] " if rank else "")
        child.order(self._keys()[item])
        return child

    def _start(self, file: Path | None, rank: Rank | None) -> ChildProcess:
        config = self._config
        own_seed = getattr(config.option, "randomly_seed", None)
        request = ChildRequest(
            arguments=list(map(str, config.invocation_params.args)),
            file=str(file) if file else None,
            random_seed=getattr(config, "workerinput", {}).get("randomly_seed", own_seed),
            first_device=self._state.role.first_device,
            hardware=self._state.hardware,
            rank=rank,
        )
        return ChildProcess(config, request, self._variables_for(rank) if rank else {})

    def _variables_for(self, rank: Rank) -> dict[str, str]:
        number = str(rank.number)
        variables = {"RANK": number, "LOCAL_RANK": number, "WORLD_SIZE": str(rank.world_size)}
        workers = self._state.role.shares_cores_among
        if workers or "OMP_NUM_THREADS" not in os.environ:  # otherwise the user has chosen
            variables["OMP_NUM_THREADS"] = str(threads_for_each((workers or 1) * rank.world_size))
        return variables


def _wait_for(child: ChildProcess) -> Progress:
    pause = 0.001
    try:
        while not (progress := child.poll()).lost:
            if progress.done:
                return progress
            time.sleep(pause)
            pause = min(pause * 1.2, 0.05)
    except pytest.fail.Exception as timeout:  # pytest-timeout's
        return Progress(lost=f"{timeout}\n\n{child.stacks()}".strip(), error="Timeout")
    except KeyboardInterrupt:
        child.interrupt()
        raise
    return Progress(lost=f"The case's process {progress.lost}")


def _let_finish(children: Sequence[ChildProcess], progress: Progress) -> Progress:
    """Let them save their coverage and exit, unless some are stuck in the case. A bad exit fails the case."""
    if not all(child.poll().done for child in children):
        return progress
    for child in children:
        child.ask_to_finish()
    problems = [child.wait_for_exit() for child in children]
    if any(report.failed for report in progress.reports):
        return progress
    for problem in problems:
        if problem:
            return Progress(lost=f"After the case, its process {problem}")
    return progress


def _show_output(child: ChildProcess, label: str) -> None:
    for line in child.new_output().splitlines():
        print(label + line)


def _repeat_warning(item: pytest.Item, warned: Warned) -> None:
    # Only a built-in category is sure to be importable here, and in an xdist controller.
    category = getattr(builtins, warned.category, None)
    text = warned.message
    if category is None:
        category = UserWarning
        text = f"{warned.category}: {text}"
    warning = warnings.WarningMessage(text, category, warned.filename, warned.lineno)
    arguments = {"warning_message": warning, "when": "runtest", "nodeid": item.nodeid, "location": None}
    item.ihook.pytest_warning_recorded.call_historic(kwargs=arguments)


def _adopt(report: pytest.TestReport, progress: Progress) -> None:
    """Give a report the outcome that the same phase had in the child."""
    vars(report).pop("wasxfail", None)
    report.outcome = "passed"
    report.longrepr = None
    if progress.lost:
        if report.when == "call":
            report.outcome = "failed"
            report.longrepr = progress.lost
            report_notes.note_raised(report, Raised(progress.error, progress.lost.partition("\n")[0], None))
        return
    # A phase has several reports when it has subtests, and its own comes last.
    theirs = [each for each in progress.reports if each.when == report.when]
    failed = [each for each in theirs if each.failed]
    own = [each for each in theirs if not pytest_compat.is_subtest(each)]
    if own:
        vars(report).update(notes_of(own[-1]))
    if chosen := failed[:1] or own[-1:]:
        _copy_outcome(chosen[0], report)


def _repeat_reruns(item: pytest.Item, setup: pytest.TestReport, progress: Progress) -> None:
    """Report the failures that pytest-rerunfailures tried again in the child, as it does in one process."""
    for theirs in progress.reruns:
        report = copy.copy(setup)
        report.when = theirs.when
        _copy_outcome(theirs, report)
        item.ihook.pytest_runtest_logreport(report=report)


def _copy_outcome(source: pytest.TestReport, report: pytest.TestReport) -> None:
    for name in _COPIED:
        if hasattr(source, name):
            setattr(report, name, getattr(source, name))
    vars(report).update(notes_of(source))
    report.sections = report.sections + [(title, content) for title, content in source.sections]
