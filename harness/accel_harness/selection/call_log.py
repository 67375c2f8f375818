"""Note which of the project's functions run, stretch by stretch, with Python's own profiler.

It is written in C, runs beside coverage.py's tracer, sees test code too, and knows who called whom.
"""

from __future__ import annotations

import cProfile
import functools
import sys
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from accel_harness.records.checkout import Checkout
from accel_harness.records.snapshot import name_in_checkout
from accel_harness.selection.caches import Caches
from accel_harness.selection.reach import WHOLE_MODULE, Reach

_HAS_ONE_PROFILER_FOR_ALL_THREADS = sys.version_info >= (3, 12)
# Functions of other packages, by name and by the end of their file's name.
_START_A_PROCESS = {"_execute_child": "subprocess.py", "start": "process.py", "submit": "process.py"}
_COMPILE = {"compile_wrapper": "eval_frame.py", "_compile": "convert_frame.py", "get_jit_def": "frontend.py"}
_FORKS = ("os.system", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn")  # as audit hooks are told


@dataclass
class Reached:
    """What happened in one stretch of a run, or in several."""

    functions: set[int] = field(default_factory=set)
    is_known: bool = True  # false if another profiler got in the way
    has_children: bool = False
    has_compiled: bool = False

    def add(self, other: Reached) -> None:
        """Take in another stretch."""
        self.functions |= other.functions
        self.is_known &= other.is_known
        self.has_children |= other.has_children
        self.has_compiled |= other.has_compiled


class _Profile(cProfile.Profile):
    """pytest-benchmark, for one, takes the profiler away and then puts it back as if it were a function."""

    was_replaced = False

    def __call__(self, *event: object) -> None:
        self.was_replaced = True


class CallLog:
    """Runs from when it is made until `finish`. Each `take` ends a stretch, and starts the next."""

    def __init__(self, checkout: Checkout, package: Path, files: dict[str, str | None]) -> None:
        self.reach = Reach(files=files)
        self._has_forked = False  # in this stretch
        self._checkout = checkout
        self._package = package
        self.name_of = functools.cache(self._find_name)
        self._caches_of = functools.cache(lambda file: Caches((checkout.root / file).read_bytes()))
        self._kept_by = functools.cache(lambda file, line: self._caches_of(file).kept_by(line))
        self._numbers: dict[tuple[str, int], int] = {}
        self._executed_files: set[str] = set()
        self._at_import: set[int] = set()
        self._computed: dict[int, set[int]] = {}
        self._in_threads: dict[int, CodeType] = {}
        self.reach.preloaded = sorted(self._imported_files())
        self._profile = _Profile(builtins=False)
        if not _HAS_ONE_PROFILER_FOR_ALL_THREADS:
            threading.setprofile(self._note_call_in_thread)
        sys.addaudithook(self._audit)
        self._profile.enable()

    def take(self, test_file: str | None = None) -> Reached:
        """What ran since the last call.

        What ran inside an import counts for every test, unless it is that of `test_file` itself.
        """
        profiler: object = sys.getprofile()
        is_ours = _HAS_ONE_PROFILER_FOR_ALL_THREADS or profiler is self._profile
        reached = Reached(is_known=is_ours and not self._profile.was_replaced, has_children=self._has_forked)
        stretch = self._end_stretch()
        imports = []
        for code in stretch.codes:
            file = self.name_of(code.co_filename)
            if file is None:
                reached.has_children |= _is_one_of(code, _START_A_PROCESS)
                reached.has_compiled |= _is_one_of(code, _COMPILE)
            elif code.co_name != "<module>":
                number = self._number(file, code.co_firstlineno)
                reached.functions.add(number)
                if self._kept_by(file, code.co_firstlineno):
                    self._computed.setdefault(number, set()).update(self._numbers_of(stretch.inside([code])))
            elif file != test_file:
                imports.append(code)
                if test_file is None:  # every run collects, but only a test that runs imports this
                    reached.functions.add(self._number(file, WHOLE_MODULE))
        self._at_import |= self._numbers_of(stretch.inside(imports))
        self._profile.enable()
        return reached

    def take_for_all(self) -> None:
        """End a stretch that belongs to no test, and so to every one."""
        self._at_import |= self._numbers_of(self._end_stretch().codes)
        self._profile.enable()

    def finish(self) -> Reach:
        """Stop, and fill in all that is not about single tests."""
        self.take_for_all()
        self.stop()
        reach = self.reach
        reach.functions = list(self._numbers)
        reach.at_import = sorted(self._at_import)
        for number, computed in self._computed.items():
            file, line = reach.functions[number]
            reach.caches.append((number, sorted(self._kept_by(file, line)), sorted(computed)))
        files = sorted(
            self._imported_files()
            | self._executed_files
            | {file for file, _ in reach.functions}
            | reach.by_file.keys()
        )
        reach.sources = {name: (self._checkout.root / name).read_bytes() for name in files}
        foreign = {name for name, file in _loaded_modules() if self.name_of(file) is None}
        reach.foreign = sorted({name.partition(".")[0] for name in foreign})
        return reach

    def stop(self) -> None:
        """Take the profiler away again."""
        self._profile.disable()
        threading.setprofile(None)

    def _end_stretch(self) -> _Stretch:
        self._profile.disable()
        in_threads, self._in_threads = self._in_threads, {}
        stretch = _Stretch(self._profile.getstats(), list(in_threads.values()))
        self._profile.clear()
        self._profile.was_replaced = self._has_forked = False
        return stretch

    def _audit(self, event: str, arguments: object) -> None:
        if event in _FORKS:
            self._has_forked = True

    def _note_call_in_thread(self, frame: FrameType, event: str, argument: object) -> None:
        if event == "call":
            self._in_threads[id(frame.f_code)] = frame.f_code

    def _number(self, file: str, line: int) -> int:
        return self._numbers.setdefault((file, line), len(self._numbers))

    def _numbers_of(self, codes: Iterable[CodeType]) -> set[int]:
        numbers = set()
        for code in codes:
            file = self.name_of(code.co_filename)
            if file and code.co_name == "<module>":
                self._executed_files.add(file)
            elif file:
                numbers.add(self._number(file, code.co_firstlineno))
        return numbers

    def _imported_files(self) -> set[str]:
        return set(filter(None, (self.name_of(file) for _, file in _loaded_modules())))

    def _find_name(self, file: str) -> str | None:
        """A Python file's name in the repository, if it is one of the project's."""
        if not file.endswith(".py"):
            return None
        name = name_in_checkout(Path(file), self._checkout, self._package)
        return name if name in self.reach.files else None


class _Stretch:
    """The calls between two moments. Code objects are told apart by identity, since hashing one is slow."""

    def __init__(self, entries: list[Any], in_threads: list[CodeType]) -> None:
        self._entries = {id(entry.code): entry for entry in entries}
        self._in_threads = in_threads  # of which it is not known who called whom
        self.codes = _in_python(entry.code for entry in entries) + in_threads

    def inside(self, outer: list[CodeType]) -> list[CodeType]:
        """These functions, and all that they may have called, however indirectly."""
        found = {id(code): code for code in outer}
        pending = list(found)
        while pending:
            entry = self._entries.get(pending.pop())
            for call in (entry and entry.calls) or ():
                if id(call.code) not in found:
                    found[id(call.code)] = call.code
                    pending.append(id(call.code))
        return _in_python(found.values()) + self._in_threads if outer else []


def _in_python(codes: Iterable[object]) -> list[CodeType]:
    """From Python 3.12 on, the profiler also lists functions written in C, by their names."""
    return [code for code in codes if isinstance(code, CodeType)]


def _is_one_of(code: CodeType, functions: dict[str, str]) -> bool:
    return code.co_name in functions and code.co_filename.endswith(functions[code.co_name])


def _loaded_modules() -> list[tuple[str, str]]:
    """Each module's name and file. A lazy module would load if it were asked for an attribute."""
    found = []
    for name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType):
            file = object.__getattribute__(module, "__dict__").get("__file__")
            if isinstance(file, str):
                found.append((name, file))
    return found
