"""Every use of coverage.py's and pytest-cov's private API."""

from __future__ import annotations

import base64
import json
import os
import socket
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from coverage.numbits import numbits_to_nums
from coverage.results import display_covered, should_fail_under

from accel_harness.watchdog import Watchdog
from coverage import Coverage, CoverageData

_OVERRIDES = "COVERAGE_FORCE_CONFIG"  # overrides the settings that a child reads from files
_SERIALIZED = "COVERAGE_PROCESS_CONFIG"  # all the settings of a child under `patch = subprocess`
_PREFIX = "substr(context.context, 1, instr(context.context || '|', '|') - 1)"


def pytest_cov_coverage(config: Any) -> Coverage | None:
    """The object with which pytest-cov measures, if it does."""
    coverage: Coverage | None = getattr(_controller(config), "cov", None)
    return coverage


def pytest_cov_is_running(config: Any) -> bool:
    """Whether pytest-cov has yet to stop measuring, and so to save its data."""
    return bool(_controller(config).cov._started)


def data_file(config: Any) -> str | None:
    """pytest-cov will combine every file whose name is this, a dot and anything."""
    coverage = pytest_cov_coverage(config)
    return str(Path(_controller(config).topdir, coverage.config.data_file)) if coverage else None


def is_on_another_machine(config: Any) -> bool:
    """By pytest-cov's own test, for an xdist worker that measures."""
    told = config.workerinput
    here = (socket.gethostname(), str(Path.cwd()))
    return "cov_master_host" in told and (told["cov_master_host"], told["cov_master_topdir"]) != here


def map_remote_paths(config: Any) -> None:
    """pytest-cov notes where each remote checkout is, but not on the object that combines their data."""
    controller = _controller(config)
    if paths := controller and controller.cov.config.paths.get("source"):
        controller.combining_cov.config.paths["harness-workers"] = paths


def _controller(config: Any) -> Any:
    return getattr(config.pluginmanager.getplugin("_cov"), "cov_controller", None)


def config_file(coverage: Coverage) -> str | None:
    """The file that its settings came from, if any."""
    return coverage.config.config_file


def list_option(coverage: Coverage, name: str) -> list[str]:
    """A setting that is a list. Unset, it is None or empty, depending on which one it is."""
    value = coverage.get_option(name)
    return [str(each) for each in value] if isinstance(value, list) else []


def is_under(percent: float, fail_under: float, precision: int) -> bool:
    """Compare a total with `fail_under` as `coverage report` does."""
    return should_fail_under(percent, fail_under, precision)


def show_percent(percent: float, precision: int) -> str:
    """Round as coverage.py does, which is never up to 100 or down to 0."""
    return display_covered(percent, precision)


class ContextPrefix:
    """Changes coverage's *static* context, here and in children that start from now on.

    A dynamic context would be lost to `--cov-context=test`. The static one is kept in front of it.
    """

    def __init__(self) -> None:
        self._prefix = ""
        self._folder = tempfile.TemporaryDirectory(prefix="harness-")
        self._watchdog = Watchdog(Path(self._folder.name))
        self._outer = {name: os.environ.get(name) for name in (_OVERRIDES, _SERIALIZED)}

    def set(self, coverage: Coverage, prefix: str) -> None:
        """Put this prefix in front of every context from now on."""
        collector = coverage._collector
        if prefix == self._prefix or collector is None:
            return
        users = (collector.static_context or "").removeprefix(self._prefix).removeprefix("|")
        context = f"{prefix}|{users}" if users else prefix
        collector.static_context = coverage.config.context = context  # a forked child copies the config
        collector.switch_context(None)
        self._prefix = prefix
        os.environ[_OVERRIDES] = self._overrides(prefix)
        if serialized := os.environ.get(_SERIALIZED):
            settings = json.loads(base64.b64decode(serialized)) | {"context": prefix}
            os.environ[_SERIALIZED] = base64.b64encode(json.dumps(settings).encode()).decode()

    def close(self) -> None:
        """Put the environment back as it was."""
        for name, value in self._outer.items():
            os.environ.pop(name, None)
            if value:
                os.environ[name] = value
        self._folder.cleanup()
        self._watchdog.close()

    def _overrides(self, prefix: str) -> str:
        path = Path(self._folder.name, f"{prefix.encode().hex()}.ini")
        if not path.exists():
            path.write_text(f"[run]\ncontext = {prefix}\n", encoding="utf-8")
        return str(path)


def hits_by_prefix(data: CoverageData) -> Iterator[tuple[str, str, Any]]:
    """Yield (file, context up to the first bar, arc or line).

    The public queries take one SQL variable for each context, and a context for each test is too many.
    """
    if not data.measured_files():
        return
    table, columns = ("arc", "fromno, tono") if data.has_arcs() else ("line_bits", "numbits")
    joined = f"{table} join file on file.id = file_id join context on context.id = context_id"
    with closing(sqlite3.connect(data.data_filename())) as database:
        for path, prefix, *values in database.execute(
            f"select distinct path, {_PREFIX}, {columns} from {joined}"
        ):
            if table == "arc":
                yield path, prefix, tuple(values)
            else:
                for line in numbits_to_nums(values[0]):
                    yield path, prefix, line
