"""The stack of a process that was stopped in the middle of a test, in a file beside the run's record.

faulthandler writes these files, since no Python code can run while a test holds the GIL. Each process that
runs tests has its own. The first line, which is written beforehand, holds the repository's folder.
"""

from __future__ import annotations

import glob
import re
from pathlib import Path
from typing import NamedTuple

from accel_harness.records.file_names import STACK_SUFFIX
from accel_harness.records.node_ids import function_of

RECORD_VARIABLE = "HARNESS_RECORD"  # tells local workers and children where the record is
_LARGEST = 2**20
_FRAME = re.compile(r'^ +File "(.*)", line (\d+) in (.*)$', re.MULTILINE)


class Stack(NamedTuple):
    """One thread's frames, the innermost first."""

    text: str
    location: str | None  # "path:line" of the innermost one in the project's own code


def stack_file(record: Path, process: str) -> Path:
    """Where one process of a run writes its stack."""
    return record.with_suffix(f".{process}{STACK_SUFFIX}")


def stack_files(record: Path) -> list[Path]:
    """Those of a run that exist."""
    return sorted(record.parent.glob(f"{glob.escape(record.stem)}.*{STACK_SUFFIX}"))


def read_stack(record: Path, node: str) -> Stack | None:
    """The stack of the thread that was running a case, down from its test function or its fixture."""
    for path in stack_files(record):
        try:
            with path.open(encoding="utf-8", errors="replace") as file:
                root, _, dump = file.read(_LARGEST).partition("\n")
        except OSError:
            continue
        for thread in dump.split("\n\n"):
            frames = _FRAME.findall(thread)
            functions = [function for _, _, function in frames]
            is_only_process = len(stack_files(record)) == 1 and "pytest_runtest_protocol" in functions
            if function_of(node).rpartition("::")[2] in functions or is_only_process:
                return _describe(frames, root)
    return None


def _describe(frames: list[tuple[str, str, str]], root: str) -> Stack:
    lines = ["Its stack, the most recent call first:"]
    location = None
    for file, line, function in frames:
        file = file.replace("\\", "/")
        if location and "/_pytest/" in file:
            break  # the rest is how pytest came to call it
        is_own = file.startswith(f"{root}/") and "site-packages" not in file
        if is_own:
            file = file.removeprefix(f"{root}/")
            location = location or f"{file}:{line}"
        lines.append(f"  {file}:{line} in {function}")
    return Stack("\n".join(lines), location)
