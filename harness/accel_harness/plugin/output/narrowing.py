"""Whether a run's user asked for less than the project's own settings and declaration do."""

from __future__ import annotations

import os
from pathlib import Path

import pytest

from accel_harness.ci.jobs import every_job
from accel_harness.config.declaration import Config
from accel_harness.plugin.options import typed_arguments, typed_paths
from accel_harness.records.file_search import find_test_files

_NARROWING_OPTIONS = ("-k", "-m", "--deselect", "--ignore", "--lf", "--last-failed", "--sw", "--stepwise")
_USUAL_FOLDERS = ("test", "tests")


def is_narrowed(config: pytest.Config, declaration: Config) -> bool:
    """Such a run may well hold no test that uses the device."""
    declared: set[str] = set()
    for _, settings in declaration.ci.settings_tables():
        declared.update(settings.args)
    for suite in declaration.ci.suites.values():
        declared.update(suite)
    if declaration.ci.suites:  # a job's working directory changes how its suite's paths are written
        for job in every_job(declaration):
            declared.update(job.arguments)

    typed = typed_arguments(config)
    for word, following in zip(typed, [*typed[1:], ""], strict=False):
        takes_following = word in ("-k", "-m", "--deselect", "--ignore", "--ignore-glob")
        is_declared = word in declared and (following in declared or not takes_following)
        if word.startswith(_NARROWING_OPTIONS) and not is_declared:
            return True

    paths = typed_paths(config)
    if declared.issuperset(paths):
        return False
    return not _cover_the_suite(config, paths)


def _cover_the_suite(config: pytest.Config, arguments: list[str]) -> bool:
    """`pytest tests` is the whole suite, even if a bare `pytest` would also find some example's tests."""
    root = config.rootpath
    files = find_test_files(root)
    if not config.getini("testpaths"):
        files = [file for file in files if file.relative_to(root).parts[0] in _USUAL_FOLDERS] or files
    places = [Path(os.path.normpath(config.invocation_params.dir / argument)) for argument in arguments]
    return bool(files) and all(any(map(file.is_relative_to, places)) for file in files)
