"""Run tasks in this process, and append a line of JSON to a file for each case.

A line is `[task, key, facts]`. Before a case starts, it gets a line whose facts are null. So a new process
can go on after a case that ended the last one.
"""

import json
import math
import random
import signal
import sys
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch

from recorder.observe import error_facts
from recorder.tasks import Task

_NEEDS_NEW_PROCESS = 3  # an exit status
_CASE_SECONDS = 90  # after which SIGALRM ends the process
_MAKING_INPUTS = "(making its inputs)"  # the key that is blamed if a task fails before its first case

Facts = dict[str, Any]
Results = dict[tuple[str, str], Facts | None]  # by task and key


def read_results(file: Path) -> Results:
    """What a worker has written so far, in order."""
    *lines, _unfinished = file.read_text(encoding="utf-8").split("\n")
    return {(task, key): facts for task, key, facts in map(json.loads, lines)}


def append_result(file: Path, task: str, key: str, facts: Facts | None) -> None:
    """Add a line. It replaces an earlier one for the same case."""
    with file.open("a", encoding="utf-8") as lines:
        lines.write(json.dumps([task, key, facts]) + "\n")


def run_tasks(tasks: Iterable[Task], file: Path) -> None:
    """Run the cases that the file lacks. Exits with an error if this process can take no more."""
    warnings.simplefilter("ignore")
    torch.set_warn_always(True)  # or else a warning would depend on the cases before
    started = read_results(file)
    finished_tasks = set(list(dict.fromkeys(task for task, _ in started))[:-1])
    for task in tasks:
        if task.name in finished_tasks or started.get((task.name, _MAKING_INPUTS)):
            continue
        _start(file, task.name, _MAKING_INPUTS)
        for key, case in list(task.cases()):
            if (task.name, key) in started:
                continue
            _start(file, task.name, key)
            facts = _run_case(case, task)
            append_result(file, task.name, key, facts)
            if task.is_isolated or "broke_device" in facts:
                sys.exit(_NEEDS_NEW_PROCESS)


def _start(file: Path, task: str, key: str) -> None:
    append_result(file, task, key, None)
    signal.alarm(_CASE_SECONDS)


def _run_case(case: Callable[[], object], task: Task) -> Facts:
    random.seed(0)
    if task.is_isolated:
        torch.default_generator.manual_seed(0)  # which leaves CUDA alone
    else:
        torch.manual_seed(0)
    facts = {}
    try:
        facts["result"] = _as_json(case())
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()  # a GPU reports a failed kernel at the next wait, and simcuda at once
    except Exception as error:
        facts |= error_facts(error)
    # A launch that was refused leaves an error for one later call. A kernel's assert leaves one for all.
    if torch.cuda.is_initialized() and not _device_works() and not _device_works():
        facts["broke_device"] = True
    return facts


def _device_works() -> bool:
    try:
        torch.ones(1, device="cuda").item()
    except Exception:
        return False
    return True


def _as_json(value: object) -> object:
    if isinstance(value, torch.Tensor):
        return _as_json(value.detach().cpu().tolist())
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)
