"""One record, read from its file. docs/records.md describes the format."""

from __future__ import annotations

import functools
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from accel_harness.errors import HarnessError
from accel_harness.hardware.facts import Detection
from accel_harness.records.lines import (
    KIND,
    MALFORMED,
    RANK,
    BaselineLine,
    CaseLine,
    CollectLine,
    CoverageLine,
    Deselection,
    ExitLine,
    HardwareLine,
    Head,
    Json,
    NeverRuns,
    NoticeLine,
    Outcome,
    Raised,
    Reasons,
    ResultLine,
    RetryLine,
)
from accel_harness.records.node_ids import ROOT, collectors_of, enclosing_nodes

LARGEST_FILE = 512 * 2**20
LONGEST_LINE = 16 * 2**20

_BATCH = 2**18
_ORDINARY_EXITS = (0, 1, 5)  # pytest's for: all passed, some failed, none was selected
_INTERRUPTED = 2


class Planned(NamedTuple):
    """What collection knew of a case: a `CaseLine` less its id, so that many cases can share one."""

    backends: tuple[str, ...] | None
    mode: str | None
    deselected: Deselection | None
    never_runs: NeverRuns | None = None


class Result(NamedTuple):
    """A `ResultLine` that knows its record in place of its id."""

    record: Record
    outcome: Outcome
    backend: str | None
    executed: bool
    start: float = 0.0
    duration: float = 0.0
    text: str = ""
    reasons: Reasons = ()
    allocated: bool | None = None
    at_limit: bool = False
    known_failure: bool = False
    raised: Raised | None = None


class Record:
    """What one pytest run did.

    `read_record` makes one from the file's head, and then fills it in line by line. Nothing changes it
    after that. If the file is damaged, the record holds all that came before the damage.
    """

    def __init__(self, path: Path, head: Head) -> None:
        self.path = path
        self.head = head
        self.id = head.id
        self.job = head.job
        self.attempt = head.attempt
        self.started = head.started
        self.commit = head.commit
        self.package = head.package
        self.home = head.home
        self.named = head.named
        self.named_modes = head.named_modes
        self.takeover = head.takeover
        self.shard = head.shard
        self.hardware: dict[str, Detection] = {}
        self.cases: dict[str, Planned] = {}
        self.results: dict[str, Result] = {}
        self.running: set[str] = set()  # the cases that began and have no result
        self.retried: dict[str, RetryLine] = {}  # each case's first failure, where it was tried again
        self.notices: list[NoticeLine] = []
        self.uncollected: dict[str, CollectLine] = {}
        self.measurement: CoverageLine | None = None
        self.baseline_ids: tuple[str, ...] = ()  # of the records that answer for its unaffected cases
        self.disturbed_file: str | None = None  # one that git rewrote during the run
        self.exit: ExitLine | None = None
        self.damage: str | None = None  # why the rest of the file could not be read

    @property
    def label(self) -> str:
        """What reports call the run."""
        return self.job or self.path.stem

    @property
    def versions(self) -> str:
        """What it ran on, in words."""
        return f"Python {self.head.python}, torch {self.head.torch}, {self.head.platform}"

    @property
    def exit_status(self) -> int | None:
        """pytest's, or None if the run never came to its end."""
        return self.exit.status if self.exit else None

    @property
    def is_whole(self) -> bool:
        """Whether the process ended in good order, and all that it wrote could be read."""
        return self.exit is not None and self.exit.final and self.damage is None

    @property
    def was_cut_short(self) -> bool:
        """Whether pytest was killed or interrupted."""
        return self.exit_status in (None, _INTERRUPTED)

    @property
    def was_narrowed(self) -> bool:
        """Whether its user chose some of the tests, with paths or options such as `-k`."""
        if self.head.narrowed is not None:
            return self.head.narrowed
        selection = self.head.selection
        if selection is None:
            return False
        return bool(selection.filters) or not (selection.by_default or ROOT in selection.paths)

    @property
    def age(self) -> tuple[int, float, str]:
        """Sorts a job's earlier records first."""
        order = self.started if self.head.order is None else self.head.order
        return self.attempt, order, self.id

    @property
    def sole_backend(self) -> str | None:
        """The backend that it ran, unless it may have run several."""
        backends = self.named or self.head.backends
        return backends[0] if len(backends) == 1 else None

    @functools.cached_property
    def unaffected(self) -> list[str]:
        """The cases that it left out because the change cannot reach them."""
        if not self.baseline_ids:
            return []
        return [node for node, planned in self.cases.items() if planned.deselected is Deselection.UNAFFECTED]

    def backends_that_ran(self) -> set[str]:
        """The backends that executed a case, here or for an unaffected case in the baseline."""
        backends = {result.backend for result in self.results.values() if result.executed and result.backend}
        if self.unaffected and self.sole_backend:
            backends.add(self.sole_backend)
        return backends

    def collected_from(self, node: str) -> bool:
        """Whether it lists a case inside this folder, module or class."""
        return node in self._collectors

    def mentions(self, node: str) -> bool:
        """Whether it came to this module or class, be it only to find it broken or skipped."""
        return node in self.uncollected or self.collected_from(node)

    def collected_whole(self, node: str) -> bool:
        """Whether it is sure to list this node, if the node still exists."""
        selection = self.head.selection
        if selection is None or not self._finished_collecting:
            return False
        way_down = enclosing_nodes(node)
        return not way_down.isdisjoint(selection.paths) and way_down.isdisjoint(self.uncollected)

    @functools.cached_property
    def _collectors(self) -> set[str]:
        return collectors_of(self.cases)

    @functools.cached_property
    def _finished_collecting(self) -> bool:
        # A collection error may have stopped it, as under -x.
        has_error = any(line.outcome is Outcome.ERROR for line in self.uncollected.values())
        return self.is_whole and self.exit_status in _ORDINARY_EXITS and not has_error


def read_head(path: Path) -> Head:
    """Read a record's first line alone. Raises `HarnessError` if it is none."""
    try:
        with path.open("rb") as file:
            return _parse_head(file.readline(LONGEST_LINE))
    except OSError as error:
        raise HarnessError(f"{path}: {error.strerror}") from None


def read_record(path: Path, advance: Callable[[int], object] = lambda size: None) -> Record:
    """Read as much as is whole. `advance` is told of each stretch of bytes that is done."""
    try:
        size = path.stat().st_size
        if size > LARGEST_FILE:
            raise HarnessError(f"{size} bytes, and a record may have {LARGEST_FILE >> 20} MiB; use shards")
        with path.open("rb") as file:
            record = Record(path, _parse_head(file.readline(LONGEST_LINE)))
            _BodyReader(record).read(file, advance)
    except OSError as error:
        raise HarnessError(f"{path}: {error.strerror}") from None
    except HarnessError as error:
        raise HarnessError(f"{path}: {error}") from None
    return record


def _parse_head(line: bytes) -> Head:
    if not line:
        raise HarnessError("the file is empty; run its job again")
    try:
        return Head.from_json(json.loads(line))
    except MALFORMED:
        raise HarnessError("not a harness record, or cut off in its first line; remove it") from None


class _BodyReader:
    """Puts the lines after the head into a record, until the file ends or a line makes no sense."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._lines_read = 1
        self._shared_plans: dict[object, Planned] = {}

    def read(self, file: IO[bytes], advance: Callable[[int], object]) -> None:
        advance(file.tell())
        try:
            while batch := file.read(_BATCH) + file.readline(LONGEST_LINE + 1):
                *_, last_line = batch.removesuffix(b"\n").rpartition(b"\n")
                if len(last_line) > LONGEST_LINE:
                    raise HarnessError(f"a line is longer than the limit of {LONGEST_LINE >> 20} MiB")
                self._take_all(_parse_lines(batch))
                advance(len(batch))
        except MALFORMED:
            number = self._lines_read + 1
            self._record.damage = f"line {number} is cut off or malformed, so the rest was not read"

    def _take_all(self, lines: Iterable[Json]) -> None:
        for line in lines:
            kind = line["type"]
            if kind == "case":
                self._take_case(line)
            elif kind == "result":
                self._take_result(ResultLine.from_json(line))
            elif kind == "start":
                self._record.running.add(sys.intern(line["id"]))
            elif kind == "retry":
                retry = RetryLine.from_json(line)
                self._record.retried.setdefault(retry.id, retry)
            elif kind == "notice":
                self._record.notices.append(NoticeLine.from_json(line))
            else:
                self._take_other(kind, line)
            self._lines_read += 1

    def _take_case(self, line: Json) -> None:
        # Most lines differ from an earlier one only in their id, and need not be checked again.
        backends = line.get("backends")
        if backends is not None:
            backends = tuple(backends)
        key = (backends, line.get("mode"), line.get("deselected"), line.get("never_runs"))
        planned = self._shared_plans.get(key)
        if planned is None:
            planned = self._shared_plans[key] = Planned(*CaseLine.from_json(line)[1:])
        node = sys.intern(line["id"])
        # Of two cases with one id, the one that was selected must be answered for.
        if self._record.cases.setdefault(node, planned).deselected:
            self._record.cases[node] = planned

    def _take_result(self, line: ResultLine) -> None:
        result = tuple.__new__(Result, (self._record, *line[1:]))
        if not line.executed and line.outcome is Outcome.PASSED:
            text = "pytest reported a pass, but never called the test"
            result = result._replace(outcome=Outcome.UNFINISHED, text=text)
        self._record.running.discard(line.id)
        # Of two results with one id, the worse stands.
        first = self._record.results.setdefault(line.id, result)
        if first is not result and RANK[result.outcome] < RANK[first.outcome]:
            self._record.results[line.id] = result

    def _take_other(self, kind: str, line: Json) -> None:
        record = self._record
        if kind == "hardware":
            record.hardware.update(HardwareLine.from_json(line).backends)
        elif kind == "collect":
            collector = CollectLine.from_json(line)
            if collector.outcome is Outcome.ERROR or collector.id not in record.uncollected:
                record.uncollected[collector.id] = collector
        elif kind == "baseline":
            record.baseline_ids = BaselineLine.from_json(line).records
        elif kind == "disturbed":
            record.disturbed_file = sys.intern(line["file"])
        elif kind == "coverage":
            record.measurement = CoverageLine.from_json(line)
        elif kind == "exit":
            record.exit = ExitLine.from_json(line)
        elif kind == KIND:
            raise ValueError("two records in one file")


def _parse_lines(batch: bytes) -> Iterator[Json]:
    try:
        lines: list[Json] = json.loads(b"[" + batch.rstrip().replace(b"\n", b",") + b"]")  # faster as one
    except (RecursionError, ValueError):
        # One by one, so that the lines before the fault count.
        return map(json.loads, filter(bytes.strip, batch.splitlines()))
    return iter(lines)
