"""Python runs this as it starts, in a child that has inherited simcuda's PYTHONPATH.

accel_harness_simcuda.pth does the same from site-packages, whatever PYTHONPATH holds. This file serves a
harness that is not installed there, as when it runs from a checkout or from `pip install --target`.
"""

import importlib.machinery
import importlib.util
import os
import sys


def _join_parent() -> None:
    if "HARNESS_SIMCUDA" not in os.environ or importlib.util.find_spec("accel_harness") is None:
        return  # another environment's Python, which gets no simulated GPU
    from accel_harness.hardware import simcuda_child

    simcuda_child.join_parent()


def _run_the_hidden_sitecustomize() -> None:
    """Python runs only the first module of this name, and the environment may have one of its own."""
    here = os.path.dirname(__file__)  # noqa: PTH120  # pathlib would slow every child's start
    folders = [folder for folder in sys.path if folder != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", folders)
    if spec is not None and spec.loader is not None:
        module = importlib.util.module_from_spec(spec)
        sys.modules["sitecustomize"] = module
        spec.loader.exec_module(module)


try:
    _run_the_hidden_sitecustomize()
finally:
    _join_parent()
