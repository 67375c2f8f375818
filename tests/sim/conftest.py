"""The mark `new_process(**options)`, for a test that spoils its process or needs other options of simcuda.

On a real GPU the options change nothing. Such a test takes no fixture, and only parameters that are literals.
"""

import dataclasses
import inspect
from pathlib import Path

import pytest

from accel_harness.sim.cuda.cuda_options import VARIABLE, CudaOptions
from support.torch_forks import TorchForks

TESTS = str(Path(__file__).parents[1])
_EXIT_AT_ONCE = "os._exit(0)"  # torch takes longer to shut down than most of these tests to run


@pytest.fixture(scope="session", autouse=True)
def forks_with(tmp_path_factory):
    """Gives a source of processes in which cuda is untouched. There is one for each set of options."""
    started = {}

    def start(**changes):
        options = CudaOptions.from_environment()
        if options is not None:
            options = dataclasses.replace(options, **changes)
        if options not in started:
            with pytest.MonkeyPatch.context() as patch:
                if options is not None:
                    patch.setenv(VARIABLE, options.to_json())
                first = f"import os, runpy, sys; sys.path.insert(0, {TESTS!r})"
                started[options] = TorchForks(tmp_path_factory.mktemp("forks"), first)
        return started[options]

    yield start
    for forks in started.values():
        forks.close()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    mark = pyfuncitem.get_closest_marker("new_process")
    if mark is None:
        return None
    arguments = {
        name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.function).parameters
    }
    forks = pyfuncitem.funcargs["forks_with"](**mark.kwargs)
    forks.run(
        f"runpy.run_path({str(pyfuncitem.path)!r})[{pyfuncitem.originalname!r}](**{arguments!r})",
        _EXIT_AT_ONCE,
    )
    return True
