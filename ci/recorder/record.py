"""Record what an NVIDIA GPU does, and run the harness's own jobs on it, into one archive.

Exits 1 if a job failed or the recording is incomplete, and 2 if there is no GPU.
"""

import argparse
import contextlib
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from accel_harness.hardware import whole_process
from accel_harness.hardware.backend import UnavailableError
from accel_harness.hardware.simcuda import SimCuda
from accel_harness.hardware.threads import usable_cores
from recorder import archive
from recorder.jobs import Jobs

_SECONDS_BETWEEN_SAVES = 20


def main() -> int:
    parser = argparse.ArgumentParser(prog="ci/gpu-check", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="gpu-check-results", help="for the archive")
    parser.add_argument("--seconds", type=float, default=420, help="when to stop (default: 420)")
    parser.add_argument("--workers", type=int, default=max(1, usable_cores() - 2))
    parser.add_argument("--only", type=re.compile, default="", help="a pattern for the start of tasks' names")
    parser.add_argument("--simcuda", action="store_true", help="record simcuda, to test this command")
    options = parser.parse_args()
    if options.workers < 1:
        parser.error("--workers must be at least 1")
    deadline = time.monotonic() + options.seconds
    options.folder.mkdir(parents=True, exist_ok=True)

    if options.simcuda:
        try:
            whole_process.take_over(SimCuda())
        except UnavailableError as error:
            parser.exit(2, f"{parser.prog}: {error}\n")
    import torch  # noqa: F401  # after simcuda, and once for all the processes that are forked

    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
            device = child.submit(_describe_device).result()
    except Exception as error:
        parser.exit(2, f"{parser.prog}: torch has no usable GPU here, so nothing was recorded ({error})\n")
    path = _unused_path(options.folder, device)
    print(f"Recording {device}, into {path}", flush=True)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
        _record(device, options, Path(scratch), path, deadline)
    return _summarize(archive.read(path))


def _describe_device() -> archive.Device:
    import torch

    card = torch.cuda.get_device_properties(0)
    torch.ones(1, device="cuda").item()
    return archive.Device(
        name=card.name,
        simulated=whole_process.OWNER_VARIABLE in os.environ,  # also under `harness run`
        capability=(card.major, card.minor),
        memory=card.total_memory,
        count=torch.cuda.device_count(),
        torch=str(torch.__version__),
        cuda=str(torch.version.cuda),
    )


def _unused_path(folder: Path, device: archive.Device) -> Path:
    """Time on a GPU is scarce, so a recording never replaces another."""
    name = "simcuda" if device.simulated else device.name
    stem = re.sub(r"[^a-z0-9.]+", "-", f"{name} torch {device.torch}".lower())
    path, number = folder / f"{stem}.zip", 1
    while path.exists():
        number += 1
        path = folder / f"{stem}-{number}.zip"
    return path


def _record(
    device: archive.Device, options: argparse.Namespace, scratch: Path, path: Path, deadline: float
) -> None:
    from recorder.pool import Pool

    def is_wanted(task: str) -> bool:
        return options.only.match(task) is not None

    pool = Pool(scratch, options.workers, is_wanted)
    jobs = Jobs(scratch, "simcuda" if device.simulated else "cuda", is_wanted)

    def save() -> None:
        complete = pool.is_done and not pool.gave_up
        recording = archive.Recording(device, complete, pool.results(), jobs.statuses())
        archive.write(path, recording, {"workers.log": pool.log.read_bytes(), **jobs.files()})

    with contextlib.closing(pool), contextlib.closing(jobs):
        with contextlib.suppress(KeyboardInterrupt):
            while time.monotonic() < deadline and not (pool.is_done and jobs.are_done):
                save()
                next_save = min(deadline, time.monotonic() + _SECONDS_BETWEEN_SAVES)
                pool.run_until(next_save)
                jobs.wait_until(next_save)
        save()


def _summarize(recording: archive.Recording) -> int:
    tasks = {task for task, _ in recording.cases}
    print(f"{len(recording.cases)} cases of {len(tasks)} tasks")
    if not recording.complete:
        print("INCOMPLETE: time ran out, or a worker could not start (see workers.log in the archive)")
    for name, status in recording.jobs.items():
        print(f"job {name}:", {0: "passed", None: "UNFINISHED"}.get(status, f"FAILED (see jobs/{name}.log)"))
    all_passed = all(status == 0 for status in recording.jobs.values())
    return 0 if recording.complete and all_passed and (tasks or recording.jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
