"""Which code a session measures."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

from coverage.exceptions import CoverageException

from accel_harness.errors import HarnessError
from accel_harness.records.pytest_settings import find_pytest_settings
from accel_harness.sessions.project import Project
from coverage import Coverage

# Folders that hold neither the project's own code nor a package of a monorepo.
_NOT_SOURCE = frozenset(
    {
        *("test", "testing", "tests", "benchmarks", "scripts"),
        *("doc", "docs", "examples", "tutorials"),
        *("build", "dist", "node_modules", "third_party", "vendor"),
    }
)
_SOURCE_OPTIONS = ("run:source", "run:source_dirs", "run:source_pkgs", "run:include")


def coverage_options(project: Project, root: Path, source: Sequence[str]) -> list[str]:
    """pytest-cov's options: for `source`, or else the project's own settings, or else its likely source."""
    measured = []
    for entry in source:
        path = root / entry
        if not path.exists():
            measured.append(entry)  # A module's name.
        elif path.is_relative_to(project.folder):
            measured.append(str(path))
    if not measured and _addopts_have_cov(project):
        return []
    if not measured and says_what_to_measure(project):
        return ["--cov"]
    return [f"--cov={each}" for each in measured or likely_source(project) or ["."]]


def says_what_to_measure(project: Project) -> bool:
    """Whether its settings for coverage.py or pytest name the code to measure."""
    return _addopts_have_cov(project) or _coverage_names_source(project)


def likely_source(project: Project) -> list[Path]:
    """`src`, or else the top-level packages, or else those one folder down, as in `python/name`."""
    if (project.folder / "src").is_dir():
        return [project.folder / "src"]
    for pattern in ("*/__init__.py", "*/*/__init__.py"):
        packages = []
        for path in sorted(project.folder.glob(pattern)):
            folder_names = path.parent.relative_to(project.folder).parts
            if not any(map(is_set_aside, folder_names)):
                packages.append(path.parent)
        if packages:
            return packages
    return []


def is_set_aside(folder_name: str) -> bool:
    """Whether a folder of this name is hidden, or holds tests, documents or other people's code."""
    is_for_tests = bool(re.search(r"^tests?_|_tests?$", folder_name))
    return folder_name.startswith(".") or folder_name in _NOT_SOURCE or is_for_tests


def _addopts_have_cov(project: Project) -> bool:
    words = find_pytest_settings(project.folder).words("addopts")
    return any(word.partition("=")[0] == "--cov" for word in words)


def _coverage_names_source(project: Project) -> bool:
    start = Path.cwd()
    os.chdir(project.folder)  # coverage.py looks for its settings only in the working directory.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The test run repeats them.
            settings = Coverage(data_file=None)
    except (CoverageException, ValueError) as error:
        raise HarnessError(f"{project.folder}: {error}") from None
    finally:
        os.chdir(start)
    return any(settings.get_option(option) for option in _SOURCE_OPTIONS)
