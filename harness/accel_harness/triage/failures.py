"""Turn merged records into failures, and so into causes."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator
from itertools import chain

from accel_harness.records.lines import BAD, Invocation, Outcome, Raised
from accel_harness.records.merge import Merged, MergedCase
from accel_harness.records.record import Record, Result
from accel_harness.records.stacks import read_stack
from accel_harness.triage.causes import Cause, Failure, Trial, find_causes
from accel_harness.triage.rerun import Rerun
from accel_harness.triage.tracebacks import read_traceback

NEVER_BEGAN_ERROR = "Unfinished"
NEVER_BEGAN_TEXT = "the run ended before this case began"
UNFINISHED_TEXT = "the run ended before this case did"
STOPPED_ERROR = "Stopped"


def new_failures(merged: Merged) -> list[Failure]:
    """The collection errors, and then each job's result for each case that failed or did not finish."""
    failures = list(collection_failures(merged))
    for case in merged.cases():
        if case.status in BAD:
            failures += (failure_of(merged, case, each) for each in case.results if each.outcome in BAD)
    return failures


def known_failures(merged: Merged) -> list[Failure]:
    """The results that failed as a `known-failures` file said they would."""
    failures = []
    for case in merged.cases():
        for result in case.results:
            if result.known_failure and result.outcome is Outcome.XFAILED:
                failures.append(failure_of(merged, case, result))
    return failures


def flaky_failures(merged: Merged) -> list[Failure]:
    """The first failure of each case that then passed."""
    return [failure_of(merged, case, result) for case, result in merged.flakes.items()]


def causes_of(failures: Collection[Failure], *results: Merged) -> list[Cause]:
    """Group these failures, and look among the results for where their tests pass."""
    causes = find_causes(failures, chain.from_iterable(_passes(merged, failures) for merged in results))
    # The cases that never began are only a consequence, however many they are.
    return sorted(causes, key=lambda cause: cause.error == NEVER_BEGAN_ERROR)


def compare_with_baseline(causes: list[Cause], baseline: Merged | None) -> list[Cause]:
    """Mark each cause as new, unless one of its cases had that error on that backend in the baseline."""
    if baseline is None or not causes:
        return causes
    earlier = [*new_failures(baseline), *known_failures(baseline), *flaky_failures(baseline)]
    seen = set(map(_identity, earlier))
    compared = []
    for cause in causes:
        is_new = seen.isdisjoint(map(_identity, cause.failures))
        compared.append(dataclasses.replace(cause, is_new=is_new))
    return compared


def _identity(failure: Failure) -> tuple[str, str, str]:
    """What stays the same of a failure when the lines around it move."""
    return failure.trial.case, failure.trial.backend, failure.error


def collection_failures(merged: Merged) -> Iterator[Failure]:
    """A failure for each module or class that could not be collected."""
    for node in merged.collection_errors:
        record = node.record
        raised = node.raised or read_traceback(node.text, record.package)
        yield Failure(
            trial=Trial(merged.name(record.package, node.id)),
            error=raised.type,
            message=raised.message,
            location=raised.location,
            command=_rerun_of(record).command(node.id, backend=",".join(record.named)),
            status=Outcome.ERROR,
            job=record.label,
            text=node.text,
        )


def failure_of(merged: Merged, case: MergedCase, result: Result) -> Failure:
    """One job's failure of a case, whether new or known."""
    record = result.record
    raised = raised_by(case, result)
    text = result.text or raised.message
    if raised.type == STOPPED_ERROR and (stack := read_stack(record.path, case.id)):
        text += f"\n\n{stack.text}"
        raised = dataclasses.replace(raised, location=stack.location)

    trial = _trial(merged, case, result)
    command = _rerun_of(record).command(
        case.id,
        backend=trial.backend,
        mode=trial.mode if trial.mode in record.named_modes else None,
        error=raised.type,
        known=result.outcome is Outcome.XFAILED,
    )
    return Failure(
        trial, raised.type, raised.message, raised.location, command, result.outcome, record.label, text
    )


def raised_by(case: MergedCase, result: Result) -> Raised:
    """The error behind a result that failed or did not finish."""
    record = result.record
    if result.outcome is not Outcome.UNFINISHED:
        return result.raised or read_traceback(result.text, record.package)
    if case.id in record.running:
        return Raised(STOPPED_ERROR, f"the run was stopped while {case.id} was running", None)
    if record.head.invocation is None:  # such a record does not say which cases began
        return Raised(NEVER_BEGAN_ERROR, result.text or UNFINISHED_TEXT, None)
    return Raised(NEVER_BEGAN_ERROR, result.text or NEVER_BEGAN_TEXT, None)


def _rerun_of(record: Record) -> Rerun:
    invocation = record.head.invocation or Invocation(folder=record.package)
    return Rerun(invocation, record.package, takeover=record.takeover)


def _passes(merged: Merged, failures: Collection[Failure]) -> Iterator[Trial]:
    """The passes of the functions that also failed. A large suite has a million others."""
    functions = {failure.trial.case.partition("[")[0] for failure in failures}
    for case in merged.cases():
        if merged.name(case.package, case.id).partition("[")[0] in functions:
            for result in case.results:
                if result.outcome is Outcome.PASSED:
                    yield _trial(merged, case, result)


def _trial(merged: Merged, case: MergedCase, result: Result) -> Trial:
    backend = case.backend_of(result)
    return Trial(
        merged.name(case.package, case.id),
        "" if backend == "no backend" else backend,
        case.planned.mode or "",
        *_versions(result.record),
        is_plain=case.planned.backends is None,
    )


def _versions(record: Record) -> tuple[str, str, str]:
    """Python's, torch's and the platform, as coarse as a matrix names them."""
    python = ".".join(record.head.python.split(".")[:2])
    torch = (record.head.torch or "").partition("+")[0]  # less the build, as in 2.9.0+cu128
    return python, torch, record.head.platform
