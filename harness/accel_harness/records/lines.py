"""The lines of a record, each with the code that writes it and the code that reads it.

docs/records.md describes the format. An optional key is
written only when it says something. `from_json` raises one of `MALFORMED` for a line that makes no sense.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from accel_harness.enums import TextEnum
from accel_harness.errors import HarnessError
from accel_harness.hardware.facts import Detection, Reason

KIND = "accel-harness-record"
FORMAT = 1
MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError, OverflowError)

Json = Mapping[str, Any]
Reasons = tuple[tuple[str | None, Reason], ...]  # why a case was suppressed, each with its backend


class Outcome(TextEnum):
    """What became of a case. Of several outcomes for one case, the first in this order stands."""

    FAILED = "failed"
    ERROR = "error"
    UNFINISHED = "unfinished"  # never written: selected, and no result shows that it ran
    PASSED = "passed"
    UNAFFECTED = "unaffected"  # never written: left out, since a pass in the baseline answers for it
    XFAILED = "xfailed"
    SKIPPED = "skipped"
    SUPPRESSED = "suppressed"
    NOT_RUN = "not run"  # never written: deselected in every record


class Deselection(TextEnum):
    """Who left a collected case out of the run."""

    USER = "user"
    HARNESS = "harness"  # its backend or mode was not asked for
    SHARD = "shard"
    UNAFFECTED = "unaffected"  # it passed in the baseline, and the change cannot reach it


class NeverRuns(TextEnum):
    """Why it is known from collection alone that an item will skip."""

    SKIP_MARK = "skip-mark"  # its own source has an unconditional `skip` mark
    NO_PARAMETERS = "no-parameters"  # pytest's placeholder for an empty parameter set


BAD = (Outcome.FAILED, Outcome.ERROR, Outcome.UNFINISHED)
RANK = {outcome: rank for rank, outcome in enumerate(Outcome)}
_NEVER_WRITTEN = (Outcome.UNFINISHED, Outcome.UNAFFECTED, Outcome.NOT_RUN)
_WRITTEN = {each.value: each for each in Outcome if each not in _NEVER_WRITTEN}


class Line(Protocol):
    """Anything that a record can hold on one line."""

    def to_json(self) -> Json:
        """The line's keys, with its `type`."""


class Shard(NamedTuple):
    """Which part of its selection a run took."""

    number: int
    total: int
    durations: str  # a digest of those that it was cut from


@dataclass(frozen=True)
class Selection:
    """What pytest was asked to run. It tells a full rerun from a narrower one."""

    paths: tuple[str, ...]  # collected in full: "." or node ids. Empty if unsure, as under --lf
    filters: tuple[str, ...] = ()  # options that deselect, such as "-k fast"
    collection: tuple[str, ...] = ()  # options that change what is collected, such as "--ignore tests/a"
    by_default: bool = False  # no path was given, so `paths` are the project's `testpaths`

    def to_json(self) -> Json:
        """The value of the head's `selection`."""
        return dict(vars(self))

    @classmethod
    def from_json(cls, data: Json) -> Selection:
        """Read what `to_json` wrote."""
        return cls(
            paths=_texts(data["paths"]),
            filters=_texts(data["filters"]),
            collection=_texts(data["collection"]),
            by_default=data.get("by_default") is True,
        )


@dataclass(frozen=True)
class Invocation:
    """What it takes, besides a node id, to run one of a run's cases again as that run did."""

    folder: str = "."  # where pytest started
    options: tuple[str, ...] = ()  # less those that choose tests, spread them over workers or write reports
    env: Mapping[str, str] = field(default_factory=dict)

    def to_json(self) -> Json:
        """The value of the head's `invocation`."""
        return dict(vars(self))

    @classmethod
    def from_json(cls, data: Json) -> Invocation:
        """Read what `to_json` wrote."""
        env = {name: _text(value) for name, value in data["env"].items()}
        return cls(_text(data["folder"]), _texts(data["options"]), env)


@dataclass(frozen=True)
class Head:
    """The first line: which run this is, of which code, and what it was asked to do."""

    id: str
    job: str | None = None
    attempt: int = 1
    started: float = 0.0
    commit: str | None = None
    package: str = "."
    python: str = ""
    platform: str = ""
    torch: str | None = None
    backends: tuple[str, ...] = ()  # those that have cases
    named: tuple[str, ...] = ()
    home: str = "cpu"  # the backend that plain tests count for
    named_modes: tuple[str, ...] = ()
    takeover: tuple[str, ...] = ()
    shard: Shard | None = None
    selection: Selection | None = None
    whole_files: bool = False  # although `selection` has no paths, each file that it lists is listed in full
    narrowed: bool | None = None  # its user asked for less than the declaration does; None: not noted
    invocation: Invocation | None = None
    changes: Mapping[str, str | None] | None = None  # each file that differed from `commit`; None: unknown
    sources: Mapping[str, str | None] | None = None  # outside git: each source file's fingerprint
    commit_assumed: bool = False  # taken from the environment, since there was no repository to ask
    host: str | None = None  # a digest of the machine's name: only one machine's times are compared
    follows: tuple[str, ...] = ()  # the job's record files that were in the folder when the run began
    order: float | None = None  # `started`, or just after the latest record that it follows

    def to_json(self) -> Json:
        """The line's keys, with its `type`."""
        line = {"type": KIND, "format": FORMAT, **vars(self)}
        if self.shard:
            line["shard"] = self.shard._asdict()
        if self.selection:
            line["selection"] = self.selection.to_json()
        if self.invocation:
            line["invocation"] = self.invocation.to_json()
        for key in ("shard", "selection", "narrowed", "invocation", "changes", "sources", "host", "order"):
            if line[key] is None:
                del line[key]
        return line

    @classmethod
    def from_json(cls, line: Json) -> Head:
        """Read what `to_json` wrote. Raises `HarnessError` for a later format."""
        if line["type"] != KIND:
            raise ValueError(line["type"])
        if line["format"] != FORMAT:
            raise HarnessError(
                f"record format {line['format']!r}, and this harness reads {FORMAT}; upgrade it"
            )
        shard = selection = invocation = order = None
        if written := line.get("shard"):
            shard = Shard(int(written["number"]), int(written["total"]), _text(written["durations"]))
        if written := line.get("selection"):
            selection = Selection.from_json(written)
        if written := line.get("invocation"):
            invocation = Invocation.from_json(written)
        if line.get("order") is not None:
            order = float(line["order"])
        return cls(
            id=_text(line["id"]),
            job=_optional_text(line["job"]),
            attempt=int(line["attempt"]),
            started=float(line["started"]),
            commit=_optional_text(line["commit"]),
            package=_text(line["package"]),
            python=_text(line["python"]),
            platform=_text(line["platform"]),
            torch=_optional_text(line["torch"]),
            backends=_texts(line.get("backends", ())),
            named=_texts(line["named"]),
            home=_text(line["home"]),
            named_modes=_texts(line["named_modes"]),
            takeover=_texts(line["takeover"]),
            shard=shard,
            selection=selection,
            whole_files=line.get("whole_files") is True,
            narrowed=_optional_flag(line.get("narrowed")),
            invocation=invocation,
            changes=_fingerprints(line.get("changes")),
            sources=_fingerprints(line.get("sources")),
            commit_assumed=line.get("commit_assumed") is True,
            host=_optional_text(line.get("host")),
            follows=_texts(line.get("follows", ())),
            order=order,
        )


@dataclass(frozen=True)
class Raised:
    """The error behind a failure. Failures with the same `type` and `location` have one cause."""

    type: str  # such as "RuntimeError"
    message: str  # its first line
    location: str | None  # "path:line" of the deepest frame of the project's own code, from the repository

    def to_json(self) -> Json:
        """The value of a line's `raised`."""
        return {"type": self.type, "message": self.message, "location": self.location}

    @classmethod
    def from_json(cls, data: Json | None) -> Raised | None:
        """Read what `to_json` wrote, if the line has it."""
        if data is None:
            return None
        return cls(_text(data["type"]), _text(data["message"]), _optional_text(data["location"]))


@dataclass(frozen=True)
class CollectLine:
    """A module or class that failed to collect (`error`) or skipped itself (`skipped`)."""

    id: str
    outcome: Outcome
    text: str
    raised: Raised | None = None
    at_limit: bool = False  # it was skipped at a limit of the run's simulator

    def to_json(self) -> Json:
        """The line's keys, with its `type`."""
        line: dict[str, object] = {"type": "collect", "id": self.id, "outcome": self.outcome}
        line["text"] = self.text
        if self.at_limit:
            line["at_limit"] = True
        if self.raised:
            line["raised"] = self.raised.to_json()
        return line

    @classmethod
    def from_json(cls, line: Json) -> CollectLine:
        """Read what `to_json` wrote."""
        outcome = Outcome.SKIPPED if line["outcome"] == Outcome.SKIPPED else Outcome.ERROR
        raised = Raised.from_json(line.get("raised"))
        return cls(_text(line["id"]), outcome, _text(line["text"]), raised, line.get("at_limit") is True)


@dataclass(frozen=True)
class HardwareLine:
    """What detection found, for each backend that it looked at."""

    backends: Mapping[str, Detection]

    def to_json(self) -> Json:
        """The line's keys, with its `type`."""
        found = {name: detection.to_json() for name, detection in self.backends.items()}
        return {"type": "hardware", "backends": found}

    @classmethod
    def from_json(cls, line: Json) -> HardwareLine:
        """Read what `to_json` wrote."""
        return cls({name: Detection.from_json(found) for name, found in line["backends"].items()})


# Cases and results are tuples, since a report reads millions of them.
class CaseLine(NamedTuple):
    """One collected item. `backends` is None for a plain test."""

    id: str
    backends: tuple[str, ...] | None = None
    mode: str | None = None
    deselected: Deselection | None = None
    never_runs: NeverRuns | None = None

    def to_json(self) -> Json:
        """The line's keys, with its `type`."""
        line: dict[str, object] = {"type": "case", "id": self.id}
        if self.backends is not None:
            line["backends"] = list(self.backends)
            line["mode"] = self.mode
        if self.deselected:
            line["deselected"] = self.deselected.value
        if self.never_runs:
            line["never_runs"] = self.never_runs.value
        return line

    @classmethod
    def from_json(cls, line: Json) -> CaseLine:
        """Read what `to_json` wrote."""
        backends = line.get("backends")
        deselected = line.get("deselected")
        never_runs = line.get("never_runs")
        return cls(
            _text(line["id"]),
            None if backends is None else _texts(backends),
            _optional_text(line.get("mode")),
            None if deselected is None else Deselection(deselected),
            None if never_runs is None else NeverRuns(never_runs),
        )


class StartLine(NamedTuple):
    """A case has begun. If no result follows, it was running when the run was stopped."""

    id: str

    def to_json(self) -> Json:
        """The line's keys, with its `type`."""
        return {"type": "start", "id": self.id}


@dataclass(frozen=True)
class RetryLine:
    """A failure after which pytest-rerunfailures ran the case again."""

    id: str
    text: str
    raised: Raised | None

    def to_json(self) -> Json:
        """The line's keys, with its `type`."""
        raised = self.raised.to_json() if self.raised else None
        return {"type": "retry", "id": self.id, "text": self.text, "raised": raised}

    @classmethod
    def from_json(cls, line: Json) -> RetryLine:
        """Read what `to_json` wrote."""
        return cls(_text(line["id"]), _text(line["text"]), Raised.from_json(line["raised"]))


@dataclass(frozen=True)
class NoticeLine:
    """Something about one case that reports should mention, and that fails nothing."""

    id: str
    text: str

    def to_json(self) -> Json:
        """The line's keys, with its `type`."""
        return {"type": "notice", **vars(self)}

    @classmethod
    def from_json(cls, line: Json) -> NoticeLine:
        """Read what `to_json` wrote."""
        return cls(_text(line["id"]), _text(line["text"]))


class ResultLine(NamedTuple):
    """One finished case."""

    id: str
    outcome: Outcome
    backend: str | None  # None if it was suppressed
    executed: bool  # it reached its call phase, and was not skipped there
    start: float = 0.0
    duration: float = 0.0
    text: str = ""
    reasons: Reasons = ()
    allocated: bool | None = None  # whether it allocated on its device; None: not known
    at_limit: bool = False  # it met a limit of its backend, and so counts as skipped
    known_failure: bool = False  # the backend's `known-failures` file lists it
    raised: Raised | None = None

    def to_json(self) -> Json:
        """The line's keys, with its `type`."""
        line: dict[str, object] = {
            "type": "result",
            "id": self.id,
            "outcome": self.outcome.value,
            "backend": self.backend,
            "executed": self.executed,
            "start": round(self.start, 3),
            "duration": round(self.duration, 6),
        }
        if self.text:
            line["text"] = self.text
        if self.reasons:
            line["reasons"] = [{"backend": backend, **reason._asdict()} for backend, reason in self.reasons]
        if self.allocated is not None:
            line["allocated"] = self.allocated
        if self.at_limit:
            line["at_limit"] = True
        if self.known_failure:
            line["known_failure"] = True
        if self.raised:
            line["raised"] = self.raised.to_json()
        return line

    @classmethod
    def from_json(cls, line: Json) -> ResultLine:
        """Read what `to_json` wrote."""
        backend = line["backend"]
        allocated = line.get("allocated")
        fields = (
            _text(line["id"]),
            _WRITTEN[line["outcome"]],
            None if backend is None else _text(backend),
            line["executed"] is True,
            float(line["start"]),
            float(line["duration"]),
            _text(line.get("text", "")),
            _read_reasons(line["reasons"]) if "reasons" in line else (),
            None if allocated is None else allocated is True,
            line.get("at_limit") is True,
            line.get("known_failure") is True,
            Raised.from_json(line["raised"]) if "raised" in line else None,
        )
        return tuple.__new__(cls, fields)  # twice as quick as the constructor


@dataclass(frozen=True)
class CoverageLine:
    """Says that a coverage file lies beside the record, and what it measured."""

    sources: Mapping[str, str]  # each measured file's digest
    folder: str  # where coverage started, which its relative patterns depend on
    config: str | None
    roots: tuple[str, ...] = ()  # the folders that it was told to measure

    def to_json(self) -> Json:
        """The line's keys, with its `type`."""
        return {"type": "coverage", **vars(self)}

    @classmethod
    def from_json(cls, line: Json) -> CoverageLine:
        """Read what `to_json` wrote."""
        sources = {name: _text(digest) for name, digest in line["sources"].items()}
        roots = _texts(line.get("roots", ()))
        return cls(sources, _text(line["folder"]), _optional_text(line["config"]), roots)


class BaselineLine(NamedTuple):
    """The ids of the earlier records whose passes answer for the cases that this run left out."""

    records: tuple[str, ...]

    def to_json(self) -> Json:
        """The line's keys, with its `type`."""
        return {"type": "baseline", "records": self.records}

    @classmethod
    def from_json(cls, line: Json) -> BaselineLine:
        """Read what `to_json` wrote."""
        return cls(_texts(line["records"]))


class DisturbedLine(NamedTuple):
    """git rewrote a source file during the run, as it does to switch branch."""

    file: str

    def to_json(self) -> Json:
        """The line's keys, with its `type`."""
        return {"type": "disturbed", "file": self.file}


@dataclass(frozen=True)
class ExitLine:
    """pytest's exit status. A later line corrects an earlier one.

    `final=False` promises another line as the process ends. Without that one, it crashed on the way out.
    """

    status: int
    final: bool = True

    def to_json(self) -> Json:
        """The line's keys, with its `type`."""
        line: dict[str, object] = {"type": "exit", "status": int(self.status)}
        if not self.final:
            line["final"] = False
        return line

    @classmethod
    def from_json(cls, line: Json) -> ExitLine:
        """Read what `to_json` wrote."""
        return cls(int(line["status"]), line.get("final") is not False)


# Raises TypeError for anything but a string, and lets all records share one copy of each id.
_text = sys.intern


def _optional_text(value: str | None) -> str | None:
    return None if value is None else _text(value)


def _optional_flag(value: object) -> bool | None:
    return None if value is None else value is True


def _fingerprints(written: Json | None) -> dict[str, str | None] | None:
    if written is None:
        return None
    return {name: _optional_text(digest) for name, digest in written.items()}


def _texts(values: list[str]) -> tuple[str, ...]:
    if isinstance(values, str):
        raise TypeError("expected a list of strings")
    return tuple(map(_text, values))


def _read_reasons(written: list[Json]) -> Reasons:
    return _shared_reasons(
        *[(each["backend"], each["code"], each["detail"], each["requirement"]) for each in written]
    )


@functools.lru_cache(maxsize=256)
def _shared_reasons(*written: tuple[str | None, str, str, str | None]) -> Reasons:
    """Thousands of cases are suppressed for the same reasons, and keep one copy of them."""
    reasons = []
    for backend, code, detail, requirement in written:
        reason = Reason(_text(code), _text(detail), _optional_text(requirement))
        reasons.append((_optional_text(backend), reason))
    return tuple(reasons)
