"""Run the CUDA tests of one of PyTorch's test files on simcuda. conformance.py starts this.

It adds a line of JSON to a file as each test starts and as it ends, and leaves out the tests that the file
has already. So after a crash, a hang or a device-side assert, a new process goes on with the next test.
"""

import contextlib
import faulthandler
import importlib
import json
import os
import re
import signal
import sys
import time
import traceback
import unittest
import zlib
from collections import defaultdict
from pathlib import Path
from types import ModuleType
from typing import Any

from accel_harness import incidents
from accel_harness.hardware.simcuda import SimCuda

VARIANTS = 2  # the most that are run of one test function, which may have thousands of dtypes and shapes
GRACE_SECONDS = 10  # of CPU time, for a test that is interrupted. After that the process ends.
WALL_SECONDS = 600
NAMES_A_GPU = re.compile("cuda|cudnn|gpu", re.IGNORECASE)
FINISHED = 0  # the exit status when no test is left
NEEDS_NEW_PROCESS = 3
CANNOT_IMPORT = 4


def read_results(path: Path) -> dict[str, dict[str, Any]]:
    """The last line about each test. A test that started and never ended has failed."""
    results = {}
    if path.exists():
        for line in path.read_text(encoding="utf-8").splitlines():
            with contextlib.suppress(ValueError):  # the last line may have been cut short
                result = json.loads(line)
                results[result["test"]] = result
    return results


def supply_removed_helpers() -> None:
    """The tests import helpers from the installed torch, which has since renamed or removed some."""
    from torch.nn.attention import flex_attention
    from torch.testing._internal import common_cuda, common_mkldnn, common_nn

    vars(flex_attention).setdefault("create_nested_block_mask", None)
    vars(common_cuda).setdefault("tf32_is_not_fp32", lambda: True)
    vars(common_mkldnn).setdefault("bf32_on_and_off", common_mkldnn.reduced_f32_on_and_off)
    vars(common_nn).setdefault("new_module_tests", common_nn.get_new_module_tests())


def mend_set_ups(module: ModuleType) -> None:
    """Two classes call `super(self.__class__, self)`, which recurses since generated classes inherit them."""
    for class_name in ("TestLinalg", "TestMatmulCuda"):
        generated = getattr(module, f"{class_name}CUDA", None)
        for base in getattr(generated, "__mro__", ())[1:]:
            if base.__name__ == class_name:
                for name in ("setUp", "tearDown"):
                    setattr(generated, name, vars(base)[name])
                    delattr(base, name)


def cuda_tests(module: ModuleType) -> list[tuple[type, str]]:
    """The classes and methods of a file's CUDA tests, with a fixed sample of each function's variants."""
    variants = defaultdict(list)
    for class_name, cls in vars(module).items():
        if not (isinstance(cls, type) and issubclass(cls, unittest.TestCase)):
            continue
        is_generated = getattr(cls, "device_type", None) == "cuda"
        for name in unittest.defaultTestLoader.getTestCaseNames(cls):
            if is_generated or NAMES_A_GPU.search(f"{module.__name__} {class_name} {name}"):
                variants[cls, getattr(cls, name).__name__].append(name)
    chosen = []
    for (cls, _), names in variants.items():
        names.sort(key=lambda name: zlib.crc32(name.encode()))
        chosen += [(cls, name) for name in sorted(names[:VARIANTS])]
    return chosen


def interrupt(number: int, frame: object) -> None:
    raise TimeoutError


def run_test(cls: type, name: str, journal: incidents.Journal, seconds: float) -> tuple[str, str]:
    """The outcome of one test, which is "pass", "fail", "limit", "skip" or "timeout", and its message."""
    result = unittest.TestResult()
    signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    signal.setitimer(signal.ITIMER_PROF, seconds + GRACE_SECONDS)  # its signal ends the process
    faulthandler.dump_traceback_later(WALL_SECONDS, exit=True)
    unittest.TestSuite([cls(name)]).run(result)
    time_left, _ = signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.setitimer(signal.ITIMER_PROF, 0)
    faulthandler.cancel_dump_traceback_later()

    noted = {incident.kind: incident.message for incident in journal.take()}
    if not time_left:
        return "timeout", ""
    problems = [text for _, text in result.errors + result.failures]
    if incidents.Kind.FINDING in noted:
        return "fail", problems[0] if problems else noted[incidents.Kind.FINDING]
    if incidents.Kind.LIMIT in noted:
        return "limit", noted[incidents.Kind.LIMIT]
    if problems:
        return "fail", problems[0]
    if result.unexpectedSuccesses:
        return "fail", "It is marked as expected to fail, and passed."
    if result.skipped or result.expectedFailures:
        return "skip", ""
    return "pass", ""


def is_device_usable() -> bool:
    import torch

    try:
        with torch.cuda.stream(torch.cuda.Stream()):  # where a capture that was interrupted would show
            torch.cuda.synchronize()
    except Exception:
        return False
    return True


def main(folder: Path, file: str, results_path: Path, pattern: str, seconds: float) -> int:
    os.environ["PYTORCH_TESTING_DEVICE_ONLY_FOR"] = "cuda"
    SimCuda(capability=(9, 0), memory=4 * 2**30).take_over_process()  # so that the huge tests skip themselves
    journal = incidents.Journal()
    sys.path.insert(0, str(folder))
    sys.argv = [file]
    try:
        supply_removed_helpers()
        module = importlib.import_module(file.removesuffix(".py").replace("/", "."))
    except Exception:
        traceback.print_exc()
        return CANNOT_IMPORT
    mend_set_ups(module)
    journal.take()

    done = read_results(results_path)
    with contextlib.closing(journal), results_path.open("a", encoding="utf-8", buffering=1) as results:
        for cls, name in cuda_tests(module):
            test = f"{file}::{cls.__name__}::{name}"
            if test in done or not re.search(pattern, test):
                continue
            crashed = "The process died."
            print(json.dumps({"test": test, "outcome": "fail", "message": crashed}), file=results)
            started = time.process_time()
            outcome, message = run_test(cls, name, journal, seconds)
            used = round(time.process_time() - started, 2)
            line = {"test": test, "outcome": outcome, "message": message[-4000:], "seconds": used}
            print(json.dumps(line), file=results)
            if not is_device_usable():
                return NEEDS_NEW_PROCESS
    return FINISHED


if __name__ == "__main__":
    faulthandler.enable()
    status = main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), sys.argv[4], float(sys.argv[5]))
    sys.stdout.flush()
    os._exit(status)  # a test may have left a thread that never ends
