"""Write a record: JSON Lines, flushed line by line so that a killed run leaves a readable one."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import platform
import sys
import time
import uuid
from pathlib import Path

from coverage.exceptions import CoverageException

from accel_harness.errors import HarnessError
from accel_harness.hardware.build import installed_build
from accel_harness.records.checkout import Checkout, digest_of
from accel_harness.records.file_names import COVERAGE_SUFFIX, SUFFIX, file_label, file_name
from accel_harness.records.identity import identify
from accel_harness.records.lines import CoverageLine, Head, Line
from accel_harness.records.record import read_head
from accel_harness.records.snapshot import Snapshot


def new_head(checkout: Checkout, package: Path, job: str | None) -> Head:
    """The head of a run that starts now. The caller adds what it was asked to run, with `replace`."""
    attempt = os.environ.get("GITHUB_RUN_ATTEMPT", "")
    build = installed_build()
    code = identify(checkout)
    return Head(
        id=uuid.uuid4().hex,
        job=job,
        attempt=int(attempt) if attempt.isdecimal() else 1,
        started=time.time(),
        commit=code.commit,
        changes=code.changes,
        sources=code.sources,
        commit_assumed=code.commit_assumed,
        package=checkout.relative(package) or ".",
        python=platform.python_version(),
        platform=sys.platform,
        torch=build.version if build else None,
        host=digest_of(os.fsencode(platform.node()))[:12],
    )


class RecordWriter:
    """Writes one record.

    Making it creates the file and writes the head, or raises `HarnessError`. From then on it raises
    nothing, since a full disk must not cost the run: it keeps the first `failure`, and writes no more.
    Every line is flushed at once, so `close` only frees the file.
    """

    def __init__(self, folder: Path, head: Head) -> None:
        self.path = folder / file_name(head)
        self.failure: str | None = None
        try:
            folder.mkdir(parents=True, exist_ok=True)
            head = _after_earlier_runs(head, folder)
            self._file = self.path.open("x", encoding="ascii", newline="\n")
        except OSError as error:
            raise HarnessError(f"cannot write in {folder}: {error.strerror}; choose another folder") from None
        self.write(head)

    def write(self, *lines: Line) -> None:
        """Add lines to the record."""
        if self.failure is not None:
            return
        try:
            for line in lines:
                self._file.write(json.dumps(line.to_json(), separators=(",", ":")) + "\n")
            self._file.flush()
        except OSError as error:
            self.failure = f"cannot write {self.path}: {error.strerror}"

    def write_coverage(self, taken: Snapshot) -> None:
        """Save the run's coverage beside the record, and say so in it."""
        path = self.path.with_suffix(COVERAGE_SUFFIX)
        try:
            taken.save(path)
        except (OSError, CoverageException) as error:
            self.failure = self.failure or f"cannot write {path}: {error}"
        self.write(CoverageLine(taken.sources, taken.folder, taken.config, tuple(taken.roots)))

    def close(self) -> None:
        """Free the file. Nothing can be written after this."""
        with contextlib.suppress(OSError):
            self._file.close()


def _after_earlier_runs(head: Head, folder: Path) -> Head:
    """Note the job's records that are already there, so that no clock decides which run came last."""
    if head.job is None:
        return head
    follows = []
    order = head.started
    for path in sorted(folder.rglob(f"{file_label(head.job)}-{'[0-9a-f]' * 12}*{SUFFIX}")):
        try:
            earlier = read_head(path)
        except HarnessError:
            follows.append(path.name)  # damaged, and only its name says whose it is
            continue
        if earlier.job == head.job:
            follows.append(path.name)
            order = max(order, (earlier.order or earlier.started) + 0.001)
    return dataclasses.replace(head, follows=tuple(follows), order=order)
