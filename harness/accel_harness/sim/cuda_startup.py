"""Putting simcuda in place, for a process and its children.

`take_over` builds the shim and leaves the options in the environment. A Python child finds them as it
starts (see hardware/simcuda_child.py). In each process simcuda is then installed as `import torch`
finishes, so a process that never imports torch pays next to nothing.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from accel_harness import import_watch
from accel_harness.incidents import JOURNAL_VARIABLE
from accel_harness.sim.cuda import real_driver, shim_build
from accel_harness.sim.cuda.cuda_options import VARIABLE, CudaOptions, device_uuid
from accel_harness.sim.exceptions import Unavailable

if TYPE_CHECKING:
    from accel_harness.sim.cuda.seams import SimulatedCuda

_BOOT_FOLDER = str(Path(__file__).parent / "cuda" / "boot")
_SELF_TEST = "import torch; from accel_harness.sim.cuda import self_check; self_check.run()"
_SELF_TEST_SECONDS = 300


class _Process:
    cuda: SimulatedCuda | None = None


def take_over(options: CudaOptions) -> None:
    """Give this process and its children simulated GPUs, with no way back. Raises `Unavailable`."""
    if _Process.cuda is not None and _Process.cuda.options != options:
        raise Unavailable(
            "simcuda is in this process already, with other options. Start a new process to change them."
        )
    shim = shim_build.ensure_built(Path(options.cache))
    real_driver.hide(shim.no_driver)
    if not shim.self_tested.exists():
        _self_test(options, shim)

    if VARIABLE not in os.environ and "CUDA_VISIBLE_DEVICES" in os.environ:
        # So far it has chosen among real GPUs. Unsetting it would offer them all to a child that finds the
        # real driver. These UUIDs select every simulated device, and no real one.
        uuids = [f"GPU-{device_uuid(number)}" for number in range(options.devices)]
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(uuids)
    os.environ.update(_variables_for_children(options, shim))
    import_watch.around_import("torch", before=hide_real_gpus, after=install)


def hide_real_gpus() -> None:
    """The step before torch is imported."""
    options = CudaOptions.from_environment()
    if options is not None:
        real_driver.hide(shim_build.ensure_built(Path(options.cache)).no_driver)


def install() -> None:
    """The step after torch is imported. A child that also calls `take_over` comes here twice."""
    options = CudaOptions.from_environment()
    if options is None or _Process.cuda is not None:
        return
    from accel_harness.sim import cuda_rules, races
    from accel_harness.sim.cuda import installation

    _Process.cuda = installation.install(options, shim_build.ensure_built(Path(options.cache)).library)
    cuda_rules.install(_Process.cuda)
    races.install(_Process.cuda)


def installed() -> SimulatedCuda | None:
    """This process's simulated GPUs, once torch has been imported."""
    return _Process.cuda


def _variables_for_children(options: CudaOptions, shim: shim_build.BuiltShim) -> dict[str, str]:
    return {
        VARIABLE: options.to_json(),
        "PYTHONPATH": _put_first(_BOOT_FOLDER, "PYTHONPATH"),
        # A child that never joins, such as a C++ program, must not reach the real driver either.
        "LD_LIBRARY_PATH": _put_first(str(shim.driver_folder), "LD_LIBRARY_PATH"),
    }


def _put_first(folder: str, variable: str) -> str:
    """The search path in this variable, with `folder` at its front."""
    entries = os.environ.get(variable, "").split(os.pathsep)
    others = [entry for entry in entries if entry and entry != folder]
    return os.pathsep.join([folder, *others])


def _self_test(options: CudaOptions, shim: shim_build.BuiltShim) -> None:
    """Try a new build once, in a process of its own, since a shim that does not fit its torch may crash."""
    environment = {**os.environ, **_variables_for_children(CudaOptions(cache=options.cache), shim)}
    environment["PYTHONPATH"] = os.pathsep.join([_BOOT_FOLDER, *filter(None, sys.path)])
    for name in list(environment):
        if name in ("CUDA_VISIBLE_DEVICES", JOURNAL_VARIABLE) or name.startswith("COVERAGE_PROCESS_"):
            del environment[name]
    try:
        child = subprocess.run(
            [sys.executable, "-c", _SELF_TEST],
            env=environment,
            cwd=shim.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SELF_TEST_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise _failed_self_test(f"it did not finish within {_SELF_TEST_SECONDS} s") from None
    if child.returncode < 0:
        raise _failed_self_test(f"it was killed by signal {-child.returncode}")
    if child.returncode > 0:
        raise _failed_self_test(child.stderr.strip().rpartition("\n")[2])
    with contextlib.suppress(OSError):  # with a read-only cache, each run repeats the test
        shim.self_tested.touch()


def _failed_self_test(cause: str) -> Unavailable:
    return Unavailable(f"simcuda failed its self-test ({cause}). {shim_build.TRY_A_TESTED_TORCH}")
