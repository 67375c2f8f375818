"""Start the harness: make the parts that this process needs, hand each what it uses, and register them.

This is the only module that knows all the parts. They share a `RunState`, and tell each other things
through `hookspecs.py`. pluggy calls the part that was registered last first, and its wrappers outermost.
A part must have no property: pytest 8.0 reads every attribute of an object as it is registered.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pytest

from accel_harness.cases.grid import Grid
from accel_harness.cases.rules import is_accelerator
from accel_harness.config import schema
from accel_harness.config.declaration import load_config
from accel_harness.config.names import BACKENDS
from accel_harness.errors import HarnessError
from accel_harness.plugin import fixtures, hookspecs, mark_names, pytest_compat
from accel_harness.plugin.collect.decider import Decider
from accel_harness.plugin.collect.parametrizer import Parametrizer
from accel_harness.plugin.collect.selector import EmptySelection, Selector
from accel_harness.plugin.collect.spec_cache import SpecCache
from accel_harness.plugin.collect.unittest_classes import ClassCollector
from accel_harness.plugin.execute.case_runner import CaseRunner
from accel_harness.plugin.execute.error_sites import ErrorSites
from accel_harness.plugin.execute.guards.activation import ActivationGuard
from accel_harness.plugin.execute.guards.case_mode import ModeGuard
from accel_harness.plugin.execute.guards.current_device import CurrentDeviceGuard
from accel_harness.plugin.execute.guards.device_faults import DeviceFaultGuard
from accel_harness.plugin.execute.guards.device_use import DeviceUseGuard
from accel_harness.plugin.execute.guards.device_values import DeviceValuesGuard
from accel_harness.plugin.execute.guards.failure_memory import FailureMemoryGuard
from accel_harness.plugin.execute.guards.leaks import LeakGuard
from accel_harness.plugin.execute.guards.rank_group import ProcessGroupGuard
from accel_harness.plugin.execute.guards.restored_settings import SettingsGuard
from accel_harness.plugin.execute.incident_judge import IncidentJudge
from accel_harness.plugin.execute.running_case import Guard
from accel_harness.plugin.execute.runtime_notices import RuntimeNotices
from accel_harness.plugin.execute.suppressor import Suppressor
from accel_harness.plugin.isolation.child_messages import REQUEST, ChildRequest
from accel_harness.plugin.isolation.subprocess_runner import SubprocessRunner
from accel_harness.plugin.mode_pool import ModePool
from accel_harness.plugin.options import OPTIONS, Options
from accel_harness.plugin.output.command_line import CommandLine
from accel_harness.plugin.output.idle_device import IdleDeviceSummary
from accel_harness.plugin.output.last_failed import LastFailed
from accel_harness.plugin.output.terminal_summary import TerminalSummary
from accel_harness.plugin.rank import Rank
from accel_harness.plugin.startup import CALL_LOG, EARLY_HARDWARE, check_rootdir, open_journal
from accel_harness.plugin.state import Role, RunState
from accel_harness.plugin.worker_channels import CHANNEL, CHANNELS

# With one of these, pytest only lists things. A record would make them look like a run.
_LISTING_OPTIONS = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")


class Collectors(NamedTuple):
    """The parts that the entry point calls itself, since they may be made in the middle of its hooks."""

    parametrizer: Parametrizer
    class_collector: ClassCollector
    selector: Selector


def start(config: pytest.Config) -> Collectors:
    """Raises HarnessError for a bad declaration or option."""
    check_rootdir(config)
    options = config.stash[OPTIONS]
    declaration = load_config(options.declared_in or config.rootpath)
    grid = Grid.build(declaration, options.backends, options.modes)
    if options.perturb and not any(grid.backends[name].simulates for name in grid.required):
        raise HarnessError("--harness-perturb acts only on a simulated GPU; add --harness-backends=simcuda")
    mark_names.register_backends(config, dict.fromkeys((*BACKENDS.built_in, *grid.backends)))

    command_line = CommandLine(config, declaration)
    request = config.stash.get(REQUEST, None)
    if request:
        state, process_parts = _as_child(options, grid, request)
    elif hasattr(config, "workerinput"):
        state, process_parts = _as_worker(config, options, grid)
    else:
        state, process_parts = _as_main_process(config, options, grid, command_line)
    state.hardware.update(config.stash.get(EARLY_HARDWARE, {}))

    specs = SpecCache(config)
    modes = ModePool(state)
    parametrizer = Parametrizer(state, specs)
    selector = Selector(config, state, specs, parametrizer.tests_with_device)
    rank = request.rank if request else None
    guards = list(_guards(config, state, modes, rank))
    error_sites = ErrorSites(config.rootpath)
    has_simulator = not all(grid.backends[name].real for name in grid.selected)
    judge = IncidentJudge(config, open_journal(config) if has_simulator else None, error_sites)

    parts: list[object] = [selector, EmptySelection(), Decider(config, state, modes), error_sites]
    if has_simulator:  # its hooks only read the journal
        parts.append(judge)
    parts += [CaseRunner(config, state, guards, error_sites, judge, rank), *guards, Suppressor(state)]
    if not request:
        parts.append(SubprocessRunner(config, state))
        parts += _known_failures(config, state)
        parts += _selection_by_change(config, state, command_line)
    if _records(config) and pytest_compat.has_pytest_cov(config):
        from accel_harness.plugin.output.measurer import Measurer

        parts.append(Measurer(config, state))
    parts += [RuntimeNotices(config), *process_parts]
    parts += [fixtures.device_under_name(name) for name in options.takeover if name != "device"]

    config.pluginmanager.add_hookspecs(hookspecs)
    for number, part in enumerate(parts):
        config.pluginmanager.register(part, f"harness-{number}-{type(part).__name__.lower()}")
    return Collectors(parametrizer, ClassCollector(grid, specs), selector)


def _guards(config: pytest.Config, state: RunState, modes: ModePool, rank: Rank | None) -> Iterator[Guard]:
    """Outermost first: they are entered in this order before a case's fixtures, and left after them."""
    yield ActivationGuard()
    yield ModeGuard(modes)
    yield DeviceValuesGuard(state.hardware)
    yield CurrentDeviceGuard(is_rank=rank is not None)
    yield SettingsGuard()
    if not config.getoption("usepdb", False):
        yield FailureMemoryGuard()
    if state.options.leaks:
        yield LeakGuard(state.hardware)
    if state.options.out or state.grid.required:
        yield DeviceUseGuard()
    if any(state.grid.backends[name].device_type != "cpu" for name in state.grid.selected):
        yield DeviceFaultGuard(state.role.dist)
    if rank:
        yield ProcessGroupGuard(rank)


def _as_child(options: Options, grid: Grid, request: ChildRequest) -> tuple[RunState, list[object]]:
    role = Role(is_main=False, first_device=request.first_device)
    return RunState(options, grid, role, hardware=dict(request.hardware)), []


def _as_worker(config: pytest.Config, options: Options, grid: Grid) -> tuple[RunState, list[object]]:
    if CHANNEL not in config.stash:  # the controller runs without the plugin
        return RunState(options, grid, Role(is_main=False)), []
    from accel_harness.plugin.xdist import worker

    channel = config.stash[CHANNEL]
    worker_input = worker.read_worker_input(config)
    state = RunState(
        options, grid, worker.request_role(config, channel, worker_input), worker_input.durations
    )
    parts: list[object] = [worker.Worker(state, channel, worker_input)]
    if _records(config):
        from accel_harness.plugin.output.stack_dumps import WorkerStackDump

        parts.append(WorkerStackDump(config))
    if pytest_compat.has_pytest_cov(config):
        from accel_harness.plugin.xdist.remote_coverage import RemoteCoverage

        parts.append(RemoteCoverage(config, is_recorded=options.out is not None))
    return state, parts


def _as_main_process(
    config: pytest.Config, options: Options, grid: Grid, command_line: CommandLine
) -> tuple[RunState, list[object]]:
    state = RunState(options, grid, durations=_read_durations(config, options, grid))
    parts: list[object] = [TerminalSummary(config, state, command_line)]
    if accelerators := [name for name in grid.required if is_accelerator(grid.backends[name])]:
        parts.append(IdleDeviceSummary(config, state, accelerators))
    if pytest_compat.last_failed(config):
        parts.append(LastFailed(config))
    if CHANNELS in config.stash:
        from accel_harness.plugin.xdist.controller import Controller

        parts.append(Controller(config, state, config.stash[CHANNELS].machines()))
    if _records(config):
        from accel_harness.plugin.output.recorder import Recorder

        parts.append(Recorder(config, state, command_line))
    return state, parts


def _known_failures(config: pytest.Config, state: RunState) -> list[object]:
    declaration = state.grid.config
    if config.getoption("runxfail", False):
        return []
    if not any(backend.known_failures for backend in declaration.backend.values()):
        return []
    from accel_harness.plugin.execute.expected_failures import ExpectedFailures

    return [ExpectedFailures(config, state)]


def _selection_by_change(
    config: pytest.Config, state: RunState, command_line: CommandLine
) -> Iterator[object]:
    backend = state.grid.selecting_backend()
    if backend and state.options.baseline:
        from accel_harness.plugin.output.change_selector import ChangeSelector

        yield ChangeSelector(config, command_line, backend, state.options.baseline)
    if CALL_LOG in config.stash and _records(config):
        from accel_harness.plugin.output.reach_recorder import ReachRecorder

        yield ReachRecorder(config, state, config.stash[CALL_LOG], command_line.redactor)


def _records(config: pytest.Config) -> bool:
    if config.stash[OPTIONS].out is None or config.getoption("cacheshow", None):
        return False
    return not any(config.getoption(name, False) for name in _LISTING_OPTIONS)


def _read_durations(config: pytest.Config, options: Options, grid: Grid) -> Mapping[str, float]:
    if not (options.durations and options.shard):
        return {}
    from accel_harness.records.checkout import Checkout
    from accel_harness.records.durations import read_durations

    package = Checkout.around(config.rootpath).relative(config.rootpath) or "."
    with schema.under("--harness-durations"):
        return read_durations(options.durations, package, {*grid.selected, grid.plain_test_backend})
