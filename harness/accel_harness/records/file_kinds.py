"""Which files of a checkout bear on a test run, as far as their names and first bytes can tell."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from accel_harness.records.file_names import author_of
from accel_harness.records.pytest_settings import SETTINGS_FILES

_SOURCE_SUFFIXES = (".py", ".pyx", ".pxd", ".c", ".cc", ".cpp", ".h", ".hpp", ".cu", ".cuh", ".hip", ".rs")
_FOUND_BY_PYTEST = ("test*.py", "*_test.py", "conftest.py", *SETTINGS_FILES)
_TOOL_FOLDERS = (".*", "*.egg-info", "node_modules", "site-packages")
_BUILD_FOLDERS = ("build", "dist")
_SECRET_FILES = (
    ".env*",
    "*.env",
    ".netrc",
    ".pypirc",
    "*.key",
    "*.pem",
    "*credential*",
    "*secret*",
    "*token",
)
_CACHES = re.compile(
    r"(^|/)(__pycache__/|\.pytest_cache/|\.hypothesis/|\.coverage(\.[^/]*)?$|codecov/[\w-]+\.xml$)"
)
# How the harness's plans and reports begin, and JUnit's and Cobertura's files.
_REPORT_START = re.compile(
    rb'\s*(\{\s*"include":\s*\[\s*\{\s*"name"|\{\s*"ok":\s*\w+,\s*"verdict"'
    rb"|(<\?xml[^>]*>\s*)?<(testsuites|coverage)\b|.*tests on all backends</title>)",
    re.DOTALL,
)


def is_source(name: str) -> bool:
    """Whether it is a program's source, or pytest's settings."""
    return name.endswith(_SOURCE_SUFFIXES) or is_found_by_pytest(name)


def is_found_by_pytest(name: str) -> bool:
    """Such a file matters even though no other file mentions it."""
    return _matches(PurePosixPath(name).name, _FOUND_BY_PYTEST)


def is_prose(name: str) -> bool:
    """Whether it is documentation."""
    return name.endswith((".md", ".rst"))


def is_written_by_a_run(name: str) -> bool:
    """Whether it is a record, coverage data or a cache."""
    return bool(_CACHES.search(name) or author_of(Path(name)))


def may_hold_secrets(name: str) -> bool:
    """A short secret can be guessed from its digest."""
    return not is_source(name) and _matches(PurePosixPath(name).name.lower(), _SECRET_FILES)


def may_be_output(name: str) -> bool:
    """Plans, reports and logs are written at the top of the checkout, and `git add -A` commits them."""
    return "/" not in name and name.endswith((".json", ".xml", ".html", ".log"))


def is_report(root: Path, name: str) -> bool:
    """Whether it is a log at the top of the checkout, or by its content a plan or a report."""
    if name.endswith(".log"):
        return "/" not in name
    if not name.endswith((".json", ".xml", ".html")):
        return False
    try:
        with (root / name).open("rb") as file:
            return _REPORT_START.match(file.read(1000)) is not None
    except OSError:
        return False


def is_tool_folder(folder: Path) -> bool:
    """Whether a tool made it: a build, a cache or an environment. A subpackage may be called `dist` too."""
    if folder.name in _BUILD_FOLDERS:
        return not (folder / "__init__.py").exists() and not (folder.parent / "__init__.py").exists()
    if _matches(folder.name, _TOOL_FOLDERS):
        return True
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _matches(name: str, patterns: Collection[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
