"""Work out which of a baseline's functions a change affects.

A changed function affects itself. A changed module-level name affects whatever mentions it, and so on from
there. What cannot be followed in this way affects everything.
"""

from __future__ import annotations

import fnmatch
import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple, TypeVar

from accel_harness.records.file_kinds import is_prose
from accel_harness.selection.outline import COMPILERS, Function, Mentions, Outline, Statement
from accel_harness.selection.reach import WHOLE_MODULE, Reach

# No test reads these, unless its code names them.
_INERT = (
    *(
        "docs/*",
        "doc/*",
        "benchmarks/*",
        "examples/*",
        "notebooks/*",
        ".github/*",
        ".vscode/*",
        ".devcontainer/*",
        "LICENSE*",
        "CITATION*",
        "CODEOWNERS",
    ),
    *(
        ".gitignore",
        ".editorconfig",
        ".pre-commit-config.yaml",
        ".readthedocs.y*ml",
        "mkdocs.yml",
        "codecov.yml",
    ),
)
_WORKFLOW = ".github/workflows/harness.yml"
_COMPILER_WORDS = re.compile("|".join(COMPILERS).encode())
_DYNAMIC_WORDS = re.compile(
    rb"(get|has)attr\(|\b(dir|vars|globals|eval|exec|getmembers|import_module|signature)\(|\.__(subcl|all|dict)"
)


_Part = TypeVar("_Part", Function, Statement)


class EverythingAffected(Exception):  # noqa: N818
    """The change cannot be narrowed down. The message says why."""


class _Symbol(NamedTuple):
    """A module-level name that now stands for something else."""

    file: str
    name: str
    is_exported: bool = True  # other files may reach it as an attribute, or by a string


class Impact:
    """What one change affects. Each dict gives the reason. Raises `EverythingAffected` as it is made."""

    def __init__(
        self, reach: Reach, files_now: Mapping[str, str | None], read: Callable[[str], bytes]
    ) -> None:
        self.changed_files = {
            name for name in {*reach.files, *files_now} if reach.files.get(name) != files_now.get(name)
        }
        self.functions: dict[int, str] = {}  # by their numbers in the baseline
        self.test_files: dict[str, str] = {}  # whose tests are all affected
        self.new_tests: dict[str, str] = {}  # methods by name, since each may replace an inherited one
        self.changed_code: str | None = None  # some function that is no test, if any has changed
        self.changed_name: str | None = None  # some module-level name, likewise
        self.changed_python = min((name for name in self.changed_files if name.endswith(".py")), default=None)

        self._reach = reach
        self._packages = {part.removesuffix(".py") for name in reach.sources for part in name.split("/")}
        self._folders = {posixpath.dirname(name) for name in reach.sources} - {""}
        self._outline = functools.cache(self._read_outline)
        self._numbers: defaultdict[str, list[tuple[int, int]]] = defaultdict(
            list
        )  # lines and numbers, by file
        for number, (file, line) in enumerate(reach.functions):
            self._numbers[file].append((line, number))
        self._at_import = set(reach.at_import)
        self._symbols: dict[_Symbol, str] = {}
        self._pending: list[_Symbol] = []

        for name in sorted(self.changed_files):
            self._take_file(name, read(name) if files_now.get(name) and name.endswith(".py") else b"")
        self._follow()

    # From files to functions and names.

    def _take_file(self, name: str, source: bytes) -> None:
        path = PurePosixPath(name)
        if path.suffix != ".py":
            self._take_other_file(name)
        elif path.name in ("conftest.py", "setup.py", "noxfile.py") or name in self._reach.preloaded:
            raise EverythingAffected(f"{name} changed")
        elif name in self._reach.sources:
            self._compare(name, source)
        elif name not in self._reach.files:
            self._take_new_module(name, source)
        elif self._may_be_installed_elsewhere(path):
            raise EverythingAffected(f"{name} changed, and the baseline may have imported a copy of it")

    def _take_other_file(self, name: str) -> None:
        path = PurePosixPath(name)
        if is_prose(name):
            is_inert = path.stem.upper() == "README" or not self._is_beside_code(name)
        else:
            is_listed = any(fnmatch.fnmatch(name, pattern) for pattern in _INERT)
            is_inert = is_listed and name != _WORKFLOW and not self._is_beside_code(name)
        if not is_inert:
            raise EverythingAffected(f"{name} changed, and any test may depend on it")
        words = {path.name, path.parts[0]}
        pattern = re.compile("|".join(map(re.escape, words)).encode())
        self._affect_where(pattern, lambda mentions: bool(words & mentions.strings), f"{name} changed")

    def _is_beside_code(self, name: str) -> bool:
        return any(str(folder) in self._folders for folder in PurePosixPath(name).parents)

    def _may_be_installed_elsewhere(self, path: PurePosixPath) -> bool:
        top = path
        while f"{top.parent}/__init__.py" in self._reach.files:
            top = top.parent
        is_in_a_package = top != path or path.parent.name in ("", "src")
        return is_in_a_package and top.stem in self._reach.foreign

    def _take_new_module(self, file: str, source: bytes) -> None:
        """Nothing old mentions it, but it may be found and imported, as pytest does with a test file."""
        folder, name = posixpath.split(file)
        is_test_file = name.startswith("test")
        if is_test_file and folder not in map(posixpath.dirname, self._reach.by_file):
            return
        if is_test_file or self._is_beside_code(file):
            if _effects(self._outline_now(file, source)):
                raise EverythingAffected(f"{file} is new, and has module-level code")
            if not is_test_file:
                self.changed_name = self.changed_name or f"{file} is new"

    def _compare(self, file: str, source: bytes) -> None:
        before, now = self._outline(file), self._outline_now(file, source)
        if _effects(before) != _effects(now):
            raise EverythingAffected(f"module-level code changed in {file}")
        for line, number in self._numbers[file]:
            if line == WHOLE_MODULE:
                self.functions.setdefault(number, f"{file} changed, and it imports or runs that")
        self._compare_functions(file, before, now)
        self._compare_names(file, before, now)

    def _compare_functions(self, file: str, before: Outline, now: Outline) -> None:
        texts_before = _texts(before.functions, lambda function: [function.name])
        texts_now = _texts(now.functions, lambda function: [function.name])
        for function in before.functions:
            if texts_before[function.name] != texts_now.get(function.name):
                self._affect(file, function, f"{function.name} changed in {file}")
        classes = {name for statement in before.statements for name in statement.binds}
        for name in texts_now.keys() - texts_before.keys():
            if "." in name and name.partition(".")[0] in classes:
                self.new_tests[name.rpartition(".")[2]] = f"{name} is new in {file}"

    def _compare_names(self, file: str, before: Outline, now: Outline) -> None:
        bound_before = _texts(before.statements, lambda statement: statement.binds)
        bound_now = _texts(now.statements, lambda statement: statement.binds)
        used: set[str] = set()
        for outline in (before, now):
            used.update(*(function.mentions.names for function in outline.functions))
            used.update(*(statement.mentions.names for statement in outline.statements))
        for statement in (*before.statements, *now.statements):
            for name in statement.binds:
                is_new = name not in bound_before
                if bound_before.get(name) == bound_now.get(name) or (is_new and name.startswith("Test")):
                    continue
                why = f"{name} changed in {file}"
                is_unused_import = statement.is_import and not statement.is_foreign and name not in used
                if is_unused_import and file in self._reach.by_file:
                    self.test_files.setdefault(file, why)  # it may be a fixture
                if is_new and statement.is_import and posixpath.basename(file) != "__init__.py":
                    self._add_symbol(_Symbol(file, name, is_exported=False), why)
                else:
                    self._rebind(file, statement, why, [name])

    def _outline_now(self, file: str, source: bytes) -> Outline:
        try:
            return Outline(file, source, self._packages)
        except (SyntaxError, ValueError):
            raise EverythingAffected(f"{file} is not valid Python") from None

    # From there to all that depends on them.

    def _affect(self, file: str, function: Function, why: str) -> None:
        is_test = function.name.rpartition(".")[2].startswith("test") and file in self._reach.by_file
        if not is_test:
            self.changed_code = self.changed_code or why
        if function.is_compiled:
            self._add_symbol(_Symbol(file, function.name.partition(".")[0]), why)
        if not self._at_import.isdisjoint(self._affect_tests_of(file, function, why)):
            raise EverythingAffected(f"{why}, and {function.name} runs at import")

    def _rebind(self, file: str, statement: Statement, why: str, names: Iterable[str]) -> None:
        if file in self._reach.by_file:
            if not statement.is_import:
                self.test_files.setdefault(file, why)  # it may be a mark, a fixture or a test's class
        elif not statement.is_foreign:
            self.changed_name = self.changed_name or why
        for name in names:
            self._add_symbol(_Symbol(file, name, is_exported=not statement.is_foreign), why)

    def _add_symbol(self, symbol: _Symbol, why: str) -> None:
        if symbol not in self._symbols:
            self._symbols[symbol] = why
            self._pending.append(symbol)

    def _follow(self) -> None:
        known = None
        while known != (len(self.functions), len(self._symbols)):
            known = len(self.functions), len(self._symbols)
            while self._pending:
                self._follow_symbol(self._pending.pop())
            self._follow_caches()
            self._follow_test_files()
        # These two only add tests. Following them further would soon reach everything.
        if self.changed_name:
            self._affect_uncertain(
                _DYNAMIC_WORDS, lambda m: m.is_dynamic, f"{self.changed_name}, and it looks names up"
            )
        if why := self.changed_code or self.changed_name:
            self._affect_uncertain(_COMPILER_WORDS, lambda m: m.compiles, f"{why}, and it runs compiled code")
        for file, numbers in self._reach.by_file.items():
            if why := self.first_reason(numbers):
                self.test_files.setdefault(file, why)

    def _follow_symbol(self, symbol: _Symbol) -> None:
        why = self._symbols[symbol]
        module = symbol.file.removesuffix(".py").removesuffix("/__init__")

        def is_from_its_module(mentions: Mentions, name: str) -> bool:
            return any(each == name and f"/{module}".endswith(f"/{path}") for path, each in mentions.imports)

        def refers_to_it(mentions: Mentions) -> bool:
            if symbol.is_exported and (symbol.name in mentions.attributes or symbol.name in mentions.strings):
                return True
            return is_from_its_module(mentions, symbol.name)

        own = self._outline(symbol.file)
        for function in own.functions:
            if function.name.startswith(f"{symbol.name}."):  # a method of a changed class
                self._affect(symbol.file, function, why)
        self._affect_in(symbol.file, lambda mentions: symbol.name in mentions.names, why)
        self._affect_where(re.compile(rb"\b%s\b" % re.escape(symbol.name.encode())), refers_to_it, why)
        for file in self._files_with(re.compile(rb"import \*")):
            if any(is_from_its_module(each.mentions, "*") for each in self._outline(file).statements):
                self._add_symbol(symbol._replace(file=file), why)

    def _follow_caches(self) -> None:
        for number, names, computed in self._reach.caches:
            if why := self.first_reason([number, *computed]):
                self.functions.setdefault(number, why)
                for name in names:
                    self._add_symbol(_Symbol(self._reach.functions[number][0], name), why)

    def _follow_test_files(self) -> None:
        """What a test file computed as it was collected, another one may import from it."""
        for file, numbers in self._reach.by_file.items():
            if file in self._reach.sources and (why := self.first_reason(numbers)):
                for statement in self._outline(file).statements:
                    if not statement.is_import:
                        for name in statement.binds:
                            self._add_symbol(_Symbol(file, name, is_exported=False), why)

    def _affect_where(self, words: re.Pattern[bytes], matches: Callable[[Mentions], bool], why: str) -> None:
        for file in self._files_with(words):
            self._affect_in(file, matches, why)

    def _affect_in(self, file: str, matches: Callable[[Mentions], bool], why: str) -> None:
        outline = self._outline(file)
        for function in outline.functions:
            if matches(function.mentions):
                self._affect(file, function, why)
        for statement in outline.statements:
            if matches(statement.mentions):
                is_in_conftest = posixpath.basename(file) == "conftest.py" and not statement.is_import
                if statement.has_effect or is_in_conftest:
                    raise EverythingAffected(f"{why}, and module-level code in {file} uses it")
                self._rebind(file, statement, why, statement.binds)

    def _affect_uncertain(
        self, words: re.Pattern[bytes], matches: Callable[[Mentions], bool], why: str
    ) -> None:
        """Affect the functions that match, and those that use a module-level name whose statement does."""
        names: set[str] = set()
        for file in self._files_with(words):
            outline = self._outline(file)
            for function in outline.functions:
                if matches(function.mentions):
                    self._affect_tests_of(file, function, why)
            for statement in outline.statements:
                if matches(statement.mentions):
                    names.update(statement.binds)
        for name in names:
            for file in self._files_with(re.compile(re.escape(name.encode()))):
                for function in self._outline(file).functions:
                    if name in function.mentions.names or name in function.mentions.attributes:
                        self._affect_tests_of(file, function, why)

    def _affect_tests_of(self, file: str, function: Function, why: str) -> list[int]:
        """Returns the numbers of the function, and of what is nested in it."""
        numbers = [number for line, number in self._numbers[file] if line in function.lines]
        for number in numbers:
            self.functions.setdefault(number, why)
        return numbers

    def first_reason(self, numbers: Sequence[int]) -> str | None:
        """Why one of these functions is affected. None if none is."""
        if self.functions.keys().isdisjoint(numbers):
            return None
        return self.functions[next(number for number in numbers if number in self.functions)]

    def _files_with(self, words: re.Pattern[bytes]) -> Iterator[str]:
        """A search of the text spares parsing most files."""
        for file, source in self._reach.sources.items():
            if words.search(source):
                yield file

    def _read_outline(self, file: str) -> Outline:
        try:
            return Outline(file, self._reach.sources.get(file, b""), self._packages)
        except (SyntaxError, ValueError):
            raise EverythingAffected(f"this Python cannot read the baseline's {file}") from None


def _effects(outline: Outline) -> list[str]:
    return [statement.text for statement in outline.statements if statement.has_effect]


def _texts(parts: Iterable[_Part], names_of: Callable[[_Part], Iterable[str]]) -> dict[str, list[str]]:
    """The texts that define each name, in order."""
    texts: dict[str, list[str]] = {}
    for part in parts:
        for name in names_of(part):
            texts.setdefault(name, []).append(part.text)
    return texts
