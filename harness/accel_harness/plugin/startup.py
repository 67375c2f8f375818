"""What the options do to the process before any test code loads."""

from __future__ import annotations

import contextlib
import itertools
import os
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from accel_harness.cases.grid import Grid, is_added_device
from accel_harness.cases.rules import is_real_gpu
from accel_harness.config.declaration import load_config
from accel_harness.config.names import BACKENDS
from accel_harness.errors import HarnessError
from accel_harness.hardware.backend import Backend, UnavailableError
from accel_harness.hardware.detect import detect, rule_out
from accel_harness.hardware.facts import Detection, Reason, ReasonCode
from accel_harness.hardware.machine import Machine
from accel_harness.hardware.registry import load_backend
from accel_harness.hardware.whole_process import take_over
from accel_harness.incidents import Journal
from accel_harness.plugin import options, pytest_compat
from accel_harness.watchdog import Watchdog

if TYPE_CHECKING:
    from accel_harness.selection.call_log import CallLog

# The backends that were examined here, which the run need not examine again.
EARLY_HARDWARE: pytest.StashKey[dict[str, Detection]] = pytest.StashKey()
CALL_LOG: pytest.StashKey[CallLog] = pytest.StashKey()  # present if the run records what tests reach
_JOURNAL: pytest.StashKey[Journal] = pytest.StashKey()


def prepare_process(config: pytest.Config) -> None:
    """Set up coverage for a record, hide the GPUs from a simulated device, or hand over the process."""
    given = config.known_args_namespace
    is_measured = getattr(given, "harness_out", None) and getattr(given, "cov_source", None)
    if is_measured:
        # The default core from Python 3.14 on reports each line once, and so for one backend only.
        set_variable(config, "COVERAGE_CORE", "ctrace")
        if given.cov_fail_under is None:
            given.cov_fail_under = 0  # the project's fail_under is for the merged total
    if getattr(given, "harness_perturb", False):
        from accel_harness.hardware.simcuda import PERTURB_VARIABLE

        set_variable(config, PERTURB_VARIABLE, "1")
    with contextlib.suppress(HarnessError):  # pytest_configure meets it again, and reports it
        grid = _early_grid(config)
        for backend in _required_backends(grid):
            if backend.whole_process:
                open_journal(config)  # conftests may meet a limit too
                config.stash[EARLY_HARDWARE] = {backend.name: _hand_process_to(backend)}
            elif is_added_device(backend):
                _hide_gpus(config)
        # On a GPU, backward runs on threads of torch's own unless it is measured, and nothing sees it there.
        if is_measured and grid.selecting_backend() and grid.config.measure_backward:
            _start_call_log(config)


def check_rootdir(config: pytest.Config) -> None:
    """pytest looks for its settings before it knows a plugin's options, and takes their values for paths."""
    if hasattr(config, "workerinput"):
        return
    paths = options.typed_paths(config)
    for option, value in itertools.pairwise(options.typed_arguments(config)):
        is_our_value = option.startswith("--harness-") and value not in paths
        if is_our_value and value and os.path.exists(config.invocation_params.dir / value):  # noqa: PTH110
            rootdir, settings = pytest_compat.rootdir_and_settings_file(config, paths)
            if (rootdir, settings) != (config.rootpath, config.inipath):
                raise HarnessError(
                    f"pytest took {value} for a path of tests, and so looked for its settings in "
                    f"{config.rootpath} and not in {rootdir}; write {option}={value}, with an equals sign"
                )


def count_named_gpus(config: pytest.Config) -> int | None:
    """The number of workers for `-n auto`: one for each device of a named GPU backend."""
    if "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ:
        return None
    try:
        grid = _early_grid(config)
        names = [backend.name for backend in _required_backends(grid) if is_real_gpu(backend)]
        found = detect(names, grid.config)
    except HarnessError:
        return None  # pytest_configure meets it again, and reports it
    config.stash.setdefault(EARLY_HARDWARE, {}).update(found)
    return max((len(detection.devices) for detection in found.values()), default=0) or None


def open_journal(config: pytest.Config) -> Journal:
    """The journal of this run's simulators, which is open from the first call until pytest ends."""
    if _JOURNAL not in config.stash:
        journal = config.stash[_JOURNAL] = Journal()
        config.add_cleanup(Watchdog(Path(journal.path)).close)
        config.add_cleanup(journal.close)
    return config.stash[_JOURNAL]


def set_variable(config: pytest.Config, name: str, value: str) -> None:
    """Set an environment variable until pytest ends."""
    patch = pytest.MonkeyPatch()
    patch.setenv(name, value)
    config.add_cleanup(patch.undo)


def _early_grid(config: pytest.Config) -> Grid:
    declaration = load_config(options.find_declaring_folder(config) or config.rootpath)
    return Grid.build(declaration, options.named_backends(config))


def _required_backends(grid: Grid) -> list[Backend]:
    return [grid.backends[name] for name in grid.required]


def _hand_process_to(backend: Backend) -> Detection:
    """This needs no probe in a child, since the backend is about to be in this process anyway."""
    if reason := rule_out(backend, Machine()):
        return Detection(reason=reason)
    try:
        take_over(backend)
        with backend.activate():
            return Detection(tuple(backend.describe()))
    except UnavailableError as error:
        return Detection(reason=Reason(ReasonCode.PROBE_FAILED, str(error)))


def _start_call_log(config: pytest.Config) -> None:
    """Before the conftests load, since what they import is part of every test."""
    from accel_harness.records.checkout import Checkout
    from accel_harness.records.identity import WorkingTree
    from accel_harness.selection.call_log import CallLog

    checkout = Checkout.around(config.rootpath)
    tree = WorkingTree(checkout)
    if tree.is_readable:
        config.stash[CALL_LOG] = CallLog(checkout, config.rootpath, tree.objects_now())
        config.add_cleanup(config.stash[CALL_LOG].stop)


def _hide_gpus(config: pytest.Config) -> None:
    for name in BACKENDS.built_in:
        backend = load_backend(name)
        if is_real_gpu(backend):
            for variable, value in backend.hide.items():
                set_variable(config, variable, value)
