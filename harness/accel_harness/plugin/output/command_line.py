"""What pytest was asked to do, as the gate and a rerun's command need it, with no secret in it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pytest

from accel_harness.config.declaration import Config
from accel_harness.config.job_settings import EXPRESSION
from accel_harness.plugin import pytest_compat
from accel_harness.plugin.options import typed_arguments, typed_paths
from accel_harness.plugin.output.rerun_options import options_to_repeat
from accel_harness.records.checkout import Checkout
from accel_harness.records.lines import Invocation, Selection
from accel_harness.records.redaction import Redactor

# Each option by its name in `config.option`, with its spelling on the command line.
_FILTERS = {"keyword": "-k", "markexpr": "-m", "deselect": "--deselect"}
_CHANGE_COLLECTION = {
    "ignore": "--ignore",
    "ignore_glob": "--ignore-glob",
    "doctestmodules": "--doctest-modules",
    "doctestglob": "--doctest-glob",
    "override_ini": "-o",
    "inifilename": "-c",
    "noconftest": "--noconftest",
}
_MAY_PASS_OVER_FILES = ("lf", "stepwise", "stepwise_skip", "testmon", "picked", "pyargs")
_MAY_PASS_OVER_TESTS = ("testmon", "picked")  # without listing them as deselected
_DEVICE_VARIABLE = re.compile(r"(.*_)?DEVICE(_.*)?", re.IGNORECASE)


class CommandLine:
    """Made as the harness starts. It keeps the environment as it was then, before tests can change it."""

    def __init__(self, config: pytest.Config, declaration: Config) -> None:
        self._config = config
        self._declaration = declaration
        self._env = dict(os.environ)
        self.redactor = Redactor(declaration)
        self.redactor.learn_variables(self._env)
        self._paths = typed_paths(config)
        self.redactor.mask_options(config.getini("addopts"), self._paths)
        self._typed = self.redactor.mask_options(typed_arguments(config), self._paths)

    def selection(self) -> Selection:
        """The paths that pytest collects in full, and the options that narrow or change what it runs."""
        return Selection(
            paths=tuple(map(self.redactor.mask_id, _paths(self._config))),
            filters=self._given(_FILTERS),
            collection=self._given(_CHANGE_COLLECTION),
            by_default=self._config.args_source == pytest.Config.ArgsSource.TESTPATHS,
        )

    def lists_whole_files(self) -> bool:
        """Whether a run that cannot name its paths still lists every test of each file that it collects."""
        config = self._config
        if _paths(config) or any("::" in str(argument) for argument in config.args):
            return False
        if config.getoption("lf", False) and pytest_compat.last_failed(config):
            return False
        return not any(config.getoption(name, False) for name in _MAY_PASS_OVER_TESTS)

    def invocation(self, checkout: Checkout) -> Invocation:
        """The folder, the options and the variables with which to run a case again."""
        config = self._config
        start = config.invocation_params.dir
        folder = checkout.relative(start)
        options = options_to_repeat(self._typed, self._paths)
        if folder is None:
            start, folder = config.rootpath, checkout.relative(config.rootpath)
        if config.option.rootdir and config.rootpath != start:
            options.append(f"--rootdir={config.rootpath}")
        # The command is to work in any copy of the repository.
        way_up = Path(os.path.relpath(checkout.root, start)).as_posix()
        options = [word.replace(f"{checkout.root}{os.sep}", f"{way_up}/") for word in options]
        return Invocation(folder or ".", tuple(options), self._variables())

    def _variables(self) -> dict[str, str]:
        """Those that the declaration gives a value, and those that look like a suite's switch of device."""
        names = set(filter(_DEVICE_VARIABLE.fullmatch, self._env))
        for _, settings in self._declaration.ci.settings_tables():
            names.update(name for name, value in settings.env.items() if EXPRESSION not in value)
        variables = {}
        for name in sorted(names & self._env.keys()):
            if not self.redactor.is_secret_variable(name):
                variables[name] = self.redactor.mask(self._env[name])
        return variables

    def _given(self, spellings: dict[str, str]) -> tuple[str, ...]:
        found = []
        for name, spelling in spellings.items():
            value = self._config.getoption(name, None)
            if value is True:
                found.append(spelling)
            elif value:
                values: Sequence[object] = value if isinstance(value, list | tuple) else [value]
                found += [f"{spelling} {each}" for each in self.redactor.mask_options(list(map(str, values)))]
        return tuple(found)


def _paths(config: pytest.Config) -> tuple[str, ...]:
    """As node ids. The gate takes a case missing from one for deleted, so any in doubt is left out."""
    if any(config.getoption(name, False) for name in _MAY_PASS_OVER_FILES):
        return ()
    paths = []
    for argument in config.args:
        written, separator, names = str(argument).partition("::")
        path = Path(os.path.normpath(config.invocation_params.dir / written))
        if path.is_relative_to(config.rootpath):
            paths.append(path.relative_to(config.rootpath).as_posix() + separator + names)
    return tuple(paths)
