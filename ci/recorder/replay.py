"""Replay a recording of ci/gpu-check against simcuda, and list each difference. It needs no GPU.

Exits 1 if a case differs that is not on the recording's list of known differences, or if none was compared.
"""

import argparse
import contextlib
import math
import random
import re
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from accel_harness.hardware import whole_process
from accel_harness.hardware.backend import UnavailableError
from accel_harness.hardware.build import installed_build
from accel_harness.hardware.simcuda import SimCuda
from accel_harness.hardware.threads import usable_cores
from accel_harness.sim.facts.rows import OBSERVED, release_of
from recorder import archive
from recorder.differences import Verdict, compare

_MOST_PLACES = 5  # that are shown for one case


def main() -> int:
    parser = argparse.ArgumentParser(prog="ci/gpu-replay", description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--only", type=re.compile, default="", help="a pattern for the start of tasks' names")
    parser.add_argument("--sample", type=int, metavar="N", help="replay N tasks, the same ones each time")
    parser.add_argument("--seconds", type=float, default=math.inf, help="when to stop")
    parser.add_argument("--workers", type=int, default=usable_cores())
    parser.add_argument("--update", action="store_true", help="correct the observed rows of simcuda's table")
    parser.add_argument("--accept", action="store_true", help="rewrite the list of known differences")
    options = parser.parse_args()
    if options.workers < 1:
        parser.error("--workers must be at least 1")
    try:
        recording = archive.read(options.recording)
        device = recording.device
        if options.update and (objection := _why_no_update(device, options)):
            parser.exit(2, f"{parser.prog}: no row can be updated, since {objection}\n")
        whole_process.take_over(
            SimCuda(devices=device.count, capability=device.capability, memory=device.memory)
        )
    except (archive.UnreadableError, UnavailableError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    print(f"Recorded on {device}", flush=True)

    tasks = sorted({task for task, _ in recording.cases if options.only.match(task)})
    if options.sample is not None:
        tasks = random.Random(0).sample(tasks, min(options.sample, len(tasks)))
    replayed = _replay(set(tasks), options)
    verdicts = _list_differences(recording, replayed)
    _print_counts(recording, set(tasks), verdicts)
    if options.update:
        _update_table(recording, replayed)
    return _check_against_known(options.recording.with_suffix(".known"), verdicts, options.accept)


def _why_no_update(device: archive.Device, options: argparse.Namespace) -> str | None:
    if device.simulated:
        return "this is a recording of simcuda, and not of a GPU"
    if options.only.pattern or options.sample is not None or options.seconds < math.inf:
        return "a row takes all of an op's recorded calls; leave out --only, --sample and --seconds"
    installed = installed_build()
    if installed is None or installed.release != release_of(device.torch):
        return f"it was recorded with torch {device.torch}; set PYTHON to a Python that has that release"
    return None


def _update_table(recording: archive.Recording, replayed: archive.Cases) -> None:
    from accel_harness.sim.shared import op_table
    from recorder import observed_rows

    rows = observed_rows.derive(recording, replayed, op_table.for_this_torch())
    observed_rows.write(rows)
    print(f"\nRows written to {OBSERVED}: {len(rows)}")
    for section, row in rows:
        print(f"    {section} of {row['ops']}: {row['value']!r}")


def _replay(tasks: set[str], options: argparse.Namespace) -> archive.Cases:
    import torch

    from recorder.pool import Pool

    print(f"Replayed on simcuda, with torch {torch.__version__}", flush=True)
    with (
        tempfile.TemporaryDirectory(prefix="gpu-replay-") as scratch,
        contextlib.closing(Pool(Path(scratch), options.workers, tasks.__contains__)) as pool,
    ):
        pool.run_until(time.monotonic() + options.seconds)
        if pool.gave_up:
            sys.exit(f"a worker could not start:\n{pool.log.read_text(errors='replace')[-3000:]}")
        return pool.results()


def _list_differences(
    recording: archive.Recording, replayed: archive.Cases
) -> dict[tuple[str, str], Verdict]:
    verdicts = {}
    for case in sorted(recording.cases.keys() & replayed.keys()):
        verdicts[case], differences = compare(recording.cases[case], replayed[case])
        if differences:
            print(f"\n{_name(case)} ({verdicts[case].value})")
            for difference in differences[:_MOST_PLACES]:
                print(f"    {difference}")
            if len(differences) > _MOST_PLACES:
                print(f"    and {len(differences) - _MOST_PLACES} more places")
    return verdicts


def _print_counts(
    recording: archive.Recording, tasks: set[str], verdicts: dict[tuple[str, str], Verdict]
) -> None:
    """By the kind of task. A case is not replayed if time ran out, or if this torch has no such sample."""
    columns = [*(verdict.value for verdict in Verdict), "not replayed"]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for case in recording.cases:
        if case[0] in tasks:
            column = verdicts[case].value if case in verdicts else "not replayed"
            counts[case[0].split()[0]][column] += 1
    counts["all"] = sum(counts.values(), Counter())
    print(f"\n{'':12}", *(f"{column:>12}" for column in columns))
    for kind, count in counts.items():
        print(f"{kind:12}", *(f"{count[column]:12}" for column in columns))


def _check_against_known(file: Path, verdicts: dict[tuple[str, str], Verdict], accept: bool) -> int:
    compared = {_name(case) for case, verdict in verdicts.items() if verdict is not Verdict.NO_ANSWER}
    unlike = compared - {_name(case) for case, verdict in verdicts.items() if verdict is Verdict.AGREES}
    known = set(file.read_text(encoding="utf-8").splitlines()) if file.exists() else set()
    if not compared:
        print("\nNo case was compared")
        return 1
    if accept:
        known = (known - compared) | unlike
        file.write_text("".join(f"{name}\n" for name in sorted(known)), encoding="utf-8")
        print(f"\n{file} now lists {len(known)} known differences")
        return 0
    print(f"\nDifferences that {file} does not list: {len(unlike - known)}")
    return 1 if unlike - known else 0


def _name(case: tuple[str, str]) -> str:
    task, key = case
    return f"{task} [{key}]" if key else task


if __name__ == "__main__":
    sys.exit(main())
