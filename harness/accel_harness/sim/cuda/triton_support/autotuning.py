"""Autotuning, where nothing can be timed.

The first configuration that the card can run wins, and the rest are not compiled. Under `perturb` all are
tried, and the last wins. A trial runs the kernel, so one that lacks `reset_to_zero` or `restore_value`
spoils its tensors as it does on a GPU.
"""

import math
from collections.abc import Callable
from typing import Any

from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.cuda.triton_support.triton_modules import autotuner

__tracebackhide__ = True


def install(cuda: SimulatedCuda) -> None:
    """Replace the autotuner's timings."""
    tuner_class = autotuner.Autotuner
    try_configuration = tuner_class._bench
    tune_and_run = tuner_class.run

    def run(tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        tuner._simcuda_successes = 0
        return tune_and_run(tuner, *args, **kwargs)

    def bench(tuner: Any, /, *args: Any, **kwargs: Any) -> list[float]:
        if tuner._simcuda_successes and not cuda.options.perturb:
            return [2.0] * 3
        if math.inf in try_configuration(tuner, *args, **kwargs):  # how Triton passes over a configuration
            return [math.inf] * 3
        tuner._simcuda_successes += 1
        return [1.0 / tuner._simcuda_successes] * 3

    tuner_class.run = run
    tuner_class._bench = bench
    tuner_class.do_bench = staticmethod(_run_once)
    tuner_class.check_disk_cache = _tune_without_a_cache


def _run_once(launch: Callable[[], None], quantiles: object) -> list[float]:
    launch()
    return [1.0] * 3


def _tune_without_a_cache(tuner: object, key: object, configurations: object, tune: Any) -> bool:
    """A real GPU must never read these timings from Triton's cache."""
    tune()
    return False
