"""Group failures into causes: the same error type, raised from the same line of the project's code.

pytest's closing summary uses this too, so it imports nothing but the standard library.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_NUMBER = re.compile(r"0x[0-9a-f]+|\d+")

# What can differ between two runs of one test, and how to say that it passes with another value.
_PLACES = {"backend": "on {}", "mode": "in {} mode"}
_VERSIONS = {"python": "on Python {}", "torch": "with torch {}", "platform": "on {}"}


class Trial(NamedTuple):
    """One run of one case. A field is empty where it is unknown, or the same for all."""

    case: str  # the node id
    backend: str = ""
    mode: str = ""
    python: str = ""
    torch: str = ""
    platform: str = ""
    is_plain: bool = False  # its id is all its own, even if it ends in a backend's name

    @property
    def test(self) -> str:
        """The node id less its backend and mode."""
        if self.is_plain:
            return self.case
        return without_backend_and_mode(self.case, self.backend, self.mode)

    @property
    def versions(self) -> tuple[str, str, str]:
        """What it ran on, apart from the backend."""
        return self.python, self.torch, self.platform


@dataclass(frozen=True)
class Failure:
    """A trial that failed, and how."""

    trial: Trial
    error: str  # the name of the exception's type
    message: str = ""
    location: str | None = None  # `path:line`, the deepest in the project's own code
    command: str = ""  # runs the case again
    status: str = "failed"
    job: str = ""
    text: str = ""  # all that pytest printed


@dataclass(frozen=True)
class Cause:
    """Failures that are most likely one bug."""

    failures: tuple[Failure, ...]
    example: Failure  # the one whose message and command stand for all
    cases: tuple[str, ...]  # each once, however many jobs it failed in
    backends: tuple[str, ...]
    passes: tuple[str, ...]  # where the same tests pass, such as "on cpu" or "in eager mode"
    is_new: bool | None = None  # whether the baseline lacks it; None if there is no baseline

    @property
    def error(self) -> str:
        """The name of the exception's type."""
        return self.example.error

    @property
    def location(self) -> str | None:
        """`path:line`, or None if no line of the project's own code is known."""
        return self.example.location

    @property
    def count(self) -> int:
        """The number of cases."""
        return len(self.cases)


def find_causes(failures: Iterable[Failure], passes: Iterable[Trial] = ()) -> list[Cause]:
    """Group the failures, largest cause first. `passes` tell where a cause does not occur."""
    groups: dict[tuple[str, str], list[Failure]] = {}
    for failure in failures:
        groups.setdefault(_grouping_key(failure), []).append(failure)
    if not groups:
        return []

    passes_by_test: dict[str, list[Trial]] = {}
    for trial in passes:
        passes_by_test.setdefault(trial.test, []).append(trial)

    causes = [_make_cause(groups[key], passes_by_test) for key in sorted(groups)]
    causes.sort(key=lambda cause: -cause.count)
    return causes


def count_cases(causes: Iterable[Cause]) -> int:
    """The number of cases. One that failed in two ways counts once."""
    return len({case for cause in causes for case in cause.cases})


def without_backend_and_mode(case: str, backend: str | None, mode: str | None) -> str:
    """`test_a[1-cuda-eager]` becomes `test_a[1]`. The harness's parameters always come last."""
    if not case.endswith("]"):
        return case
    stem = case[:-1]
    for part in (mode, backend):
        if part and stem.endswith((f"-{part}", f"[{part}")):
            stem = stem.removesuffix(part).removesuffix("-")
    if stem.endswith("["):
        return stem[:-1]
    return f"{stem}]"


def _grouping_key(failure: Failure) -> tuple[str, str]:
    if failure.location:
        return failure.error, failure.location
    # With no line to go by, the message is the best sign. Its shapes and addresses vary within one bug.
    first_line = failure.message.partition("\n")[0]
    return failure.error, _NUMBER.sub("0", first_line)


def _make_cause(failures: Sequence[Failure], passes_by_test: dict[str, list[Trial]]) -> Cause:
    failed = [failure.trial for failure in failures]
    passed: list[Trial] = []
    for test in {trial.test for trial in failed}:
        passed += passes_by_test.get(test, [])
    return Cause(
        failures=tuple(failures),
        # The shortest id makes the shortest command, and does not depend on the order of the run.
        example=min(failures, key=lambda failure: (len(failure.trial.case), failure.trial)),
        cases=tuple(sorted({trial.case for trial in failed})),
        backends=tuple(sorted({trial.backend for trial in failed if trial.backend})),
        passes=_where_it_passes(failed, passed),
    )


def _where_it_passes(failed: Sequence[Trial], passed: Sequence[Trial]) -> tuple[str, ...]:
    """Name each backend, mode and version on which the cause never occurs and one of its tests passes."""
    versions = _contrasts(_VERSIONS, failed, passed)
    if versions:
        # A pass with another version then says nothing about its backend or mode.
        failing_versions = {trial.versions for trial in failed}
        passed = [trial for trial in passed if trial.versions in failing_versions]
    return (*_contrasts(_PLACES, failed, passed), *versions)


def _contrasts(axes: Mapping[str, str], failed: Sequence[Trial], passed: Sequence[Trial]) -> list[str]:
    phrases = []
    for axis, phrase in axes.items():
        failing_values = {getattr(trial, axis) for trial in failed}
        candidates = [trial for trial in passed if getattr(trial, axis) not in failing_values]
        if not candidates or "" in failing_values:
            continue
        comparable = {_all_else(trial, axis) for trial in failed}
        values = {getattr(trial, axis) for trial in candidates if _all_else(trial, axis) in comparable}
        values.discard("")
        if values:
            phrases.append(phrase.format(" and ".join(sorted(values))))
    return phrases


def _all_else(trial: Trial, axis: str) -> tuple[str, ...]:
    """What a pass must share with a failure, to show that this axis makes the difference."""
    if axis == "backend":
        return trial.test, trial.mode
    if axis == "mode":
        return trial.test, trial.backend
    return trial.case, trial.backend
