"""Run tasks in worker processes until a deadline. This process forks them, so it must never use CUDA."""

import contextlib
import faulthandler
import multiprocessing
import multiprocessing.connection
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from recorder import worker
from recorder.archive import Cases
from recorder.tasks import Task, probe_tasks


@dataclass
class _Batch:
    """Tasks that share a process, and a new one each time that it ends early."""

    file: Path
    list_tasks: Callable[[], Iterable[Task]]  # called in the worker
    started_cases: int = 0  # before its present process


class Pool:
    """Each probe has a process of its own. The tasks of torch's databases, a slow import, share `size`."""

    def __init__(self, folder: Path, size: int, is_wanted: Callable[[str], bool]) -> None:
        self.log = folder / "workers.log"
        self.log.touch()
        self.gave_up = 0  # batches whose process failed outside any case
        self._size = size
        listers = [partial(list, [task]) for task in probe_tasks() if is_wanted(task.name)]
        listers += [partial(_database_share, is_wanted, index, size) for index in range(size)]
        self._batches = [_Batch(folder / f"{number}.jsonl", each) for number, each in enumerate(listers)]
        for batch in self._batches:
            batch.file.touch()
        self._waiting = deque(self._batches)
        self._running: dict[multiprocessing.Process, _Batch] = {}

    @property
    def is_done(self) -> bool:
        """Whether no case is left."""
        return not self._waiting and not self._running

    def run_until(self, deadline: float) -> None:
        """Keep the workers busy until no case is left, or until `time.monotonic()` reaches the deadline."""
        while not self.is_done and time.monotonic() < deadline:
            while self._waiting and len(self._running) < self._size:
                batch = self._waiting.popleft()
                process = multiprocessing.get_context("fork").Process(target=_work, args=(batch, self.log))
                process.start()
                self._running[process] = batch
            # With a timeout, since a worker's own child may hold its sentinel open.
            multiprocessing.connection.wait([process.sentinel for process in self._running], timeout=0.5)
            for process in list(self._running):
                if process.exitcode is not None:
                    _kill_group(process)
                    self._follow_up(self._running.pop(process), process.exitcode)

    def results(self) -> Cases:
        """The facts of each case that has ended."""
        ended = {}
        for batch in self._batches:
            ended.update({case: facts for case, facts in worker.read_results(batch.file).items() if facts})
        return ended

    def close(self) -> None:
        """Kill the workers that are left."""
        for process in self._running:
            _kill_group(process)

    def _follow_up(self, batch: _Batch, status: int) -> None:
        if status == 0:
            return
        results = worker.read_results(batch.file)
        if len(results) == batch.started_cases:
            self.gave_up += 1
            return
        (task, key), facts = next(reversed(results.items()))
        if facts is None:
            ending = signal.Signals(-status).name if status < 0 else f"status {status}"
            worker.append_result(batch.file, task, key, {"ended_by": ending})
        batch.started_cases = len(results)
        self._waiting.appendleft(batch)


def _database_share(is_wanted: Callable[[str], bool], index: int, count: int) -> list[Task]:
    from recorder import databases  # importing torch's databases starts CUDA

    return [task for task in databases.tasks() if is_wanted(task.name)][index::count]


def _work(batch: _Batch, log: Path) -> None:
    os.setpgid(0, 0)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with log.open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    faulthandler.enable(2)
    worker.run_tasks(batch.list_tasks(), batch.file)


def _kill_group(process: multiprocessing.Process) -> None:
    process.kill()  # it may not have its own group yet
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
