"""The harness's own jobs, run from the checkout with nothing installed. Their logs and records are kept."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
_EXAMPLE = REPOSITORY / "examples" / "tinyattn"

# Each job's folder, and its command for a shell.
_PYTEST = '"$PYTHON" -m pytest -v -p harness -p no:cacheprovider --harness-backends="$BACKEND"'
_JOBS = {
    "doctor": (REPOSITORY, 'nvidia-smi; "$PYTHON" -m accel_harness doctor --json --require "$BACKEND"'),
    "tests": (  # the other folders need nox and a browser, and have no case for a GPU
        REPOSITORY,
        f'{_PYTEST} --harness-out="$RECORDS" -m "harness_$BACKEND and not stand_in" tests/gpu tests/sim',
    ),
    "example": (  # the tests of ci/demo, without nox
        _EXAMPLE,
        f'{_PYTEST} --harness-out="$RECORDS" -p pytest_cov --cov=src --cov-report=',
    ),
}


class Jobs:
    """Starts them all at once."""

    def __init__(self, folder: Path, backend: str, is_wanted: Callable[[str], bool]) -> None:
        self._results = folder / "jobs"
        self._results.mkdir()
        environment = os.environ | {
            "PYTHON": sys.executable,
            "BACKEND": backend,
            "PYTHONPATH": os.pathsep.join(
                [os.environ["PYTHONPATH"], str(_plugin_metadata(folder)), str(_EXAMPLE / "src")]
            ),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONUNBUFFERED": "1",
            "COVERAGE_FILE": str(folder / ".coverage"),
        }
        self._processes = {}
        for name, (cwd, command) in _JOBS.items():
            if not is_wanted(f"job {name}"):
                continue
            with (self._results / f"{name}.log").open("wb") as log:
                self._processes[name] = subprocess.Popen(
                    ["sh", "-c", command],
                    cwd=cwd,
                    env=environment | {"RECORDS": str(self._results / name)},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )

    @property
    def are_done(self) -> bool:
        """Whether none is running."""
        return None not in self.statuses().values()

    def wait_until(self, deadline: float) -> None:
        """Wait until they are done, or until `time.monotonic()` reaches the deadline."""
        while not self.are_done and time.monotonic() < deadline:
            time.sleep(0.1)

    def statuses(self) -> dict[str, int | None]:
        """Each job's exit status, or None while it runs."""
        return {name: process.poll() for name, process in self._processes.items()}

    def files(self) -> dict[str, bytes]:
        """The logs and the records so far, by their names in the archive."""
        paths = [
            *self._results.glob("*.log"),
            *self._results.glob("*/*.jsonl"),
            *self._results.glob("*/*.coverage"),
        ]
        return {path.relative_to(self._results.parent).as_posix(): path.read_bytes() for path in paths}

    def close(self) -> None:
        """Kill what still runs."""
        for process in self._processes.values():
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def _plugin_metadata(folder: Path) -> Path:
    """Write what an install would, so that pytest finds the plugin. Returns the folder for PYTHONPATH."""
    metadata = folder / "site" / "pytest_accel_harness-0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: pytest-accel-harness\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("[pytest11]\nharness = accel_harness.plugin\n")
    return metadata.parent
