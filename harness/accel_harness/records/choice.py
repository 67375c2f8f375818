"""Choose the records that ran the code in question. No clock has a say in it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from accel_harness.config.declaration import load_config
from accel_harness.errors import HarnessError
from accel_harness.records.checkout import Checkout
from accel_harness.records.file_kinds import is_found_by_pytest
from accel_harness.records.fingerprints import fingerprint_sources
from accel_harness.records.identity import Code, WorkingTree, commit_named_by_ci
from accel_harness.records.record import Record


@dataclass(frozen=True)
class LeftOut:
    """A record of other code."""

    record: Record
    why: str  # such as "ran 1a2b3c4d5e, and lib/ops.py differs"
    before_an_edit: bool = False  # it ran the commit that is checked out, with other uncommitted changes


@dataclass
class Choice:
    """The records that count, and what the user should know about the rest."""

    records: list[Record] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # with any, the records do not vouch for the code
    warnings: list[str] = field(default_factory=list)


def choose_for_checkout(records: Sequence[Record], checkout: Checkout) -> Choice:
    """Keep the records of the code that the checkout holds now, and those that do not know their code."""
    tree = WorkingTree(checkout)
    if not tree.is_readable:
        return _choose_without_git(records, checkout)
    choice = Choice()
    for record in records:
        difference = None
        if record.disturbed_file:
            difference = f"git changed {record.disturbed_file} while it ran"
        elif _knows_its_code(record):
            difference = tree.difference(_code_of(record), _files_read_by(record, checkout))
        if difference:
            why = f"ran {describe_code(record)}, and {difference}"
            choice.left_out.append(LeftOut(record, why, record.commit == tree.commit))
        else:
            choice.records.append(record)
    _note_unknown_code(choice, tree.commit)
    if not choice.records:
        _fall_back_on_other_code(choice, checkout)
    return choice


def choose_for_commit(records: Sequence[Record], checkout: Checkout, revision: str) -> Choice:
    """Keep the records of one commit, whatever is checked out. It need not be in this clone."""
    commit = _find_commit(records, checkout, revision)
    tree = WorkingTree(checkout)
    choice = Choice()
    edited = []
    for record in records:
        edit = record.disturbed_file or tree.first_edit(_code_of(record))
        if not _knows_its_code(record) or (record.commit == commit and not edit):
            choice.records.append(record)
        elif record.commit == commit:
            edited.append(LeftOut(record, f"ran {commit[:10]} with uncommitted changes to {edit}"))
        else:
            why = f"ran {describe_code(record)}, and --commit asks for {commit[:10]}"
            choice.left_out.append(LeftOut(record, why))
    _note_unknown_code(choice, commit)
    if choice.records:
        choice.left_out += edited
    else:  # show them, though they cannot pass for the commit
        choice.records = [each.record for each in edited]
        choice.problems.append(
            f"no record is of {commit[:10]} itself: {edited[0].record.label} {edited[0].why}"
        )
    return choice


def choose_for_base(records: Sequence[Record], checkout: Checkout, base: str) -> tuple[str, list[Record]]:
    """The recorded commit that is fewest commits away from a patch's base, and its records."""

    def distance(commit: str) -> float:
        resolved = checkout.resolve(commit)
        count = checkout.git("rev-list", "--count", f"{resolved}...{base}") if resolved else None
        return int(count) if count else math.inf

    commit = min(_commits(records), key=distance, default=base)
    return commit, [record for record in records if record.commit in (commit, None)]


def describe_code(record: Record) -> str:
    """The code that a record ran, in a few words."""
    if record.commit is None:
        return "files that were not yet committed"
    if _has_edited_source(record):
        return f"{record.commit[:10]} with uncommitted changes"
    return record.commit[:10]


def _choose_without_git(records: Sequence[Record], checkout: Checkout) -> Choice:
    """Go by the commit that CI names. Otherwise the records must agree on one, or know their source files."""
    commits = _commits(records)
    named = commit_named_by_ci()
    if named in commits:
        return choose_for_commit(records, checkout, str(named))
    choice = _choose_by_sources(records, checkout)
    listed = ", ".join(commit[:10] for commit in commits)
    if named and commits:
        choice.problems.append(f"CI is running {named[:10]}, but the records are of {listed}; run the tests")
    elif len(commits) > 1:
        choice.problems.append(
            f"the records are of several commits ({listed}), and git knows no checkout here; "
            "choose one with --commit"
        )
    return choice


def _choose_by_sources(records: Sequence[Record], checkout: Checkout) -> Choice:
    choice = Choice()
    sources = None
    if any(record.head.sources for record in records):
        sources = fingerprint_sources(checkout.root)
    unchecked = set()
    for record in records:
        then = record.head.sources or {}
        if sources is None or then.keys().isdisjoint(sources):  # so this is not the folder in which it ran
            if record.commit is None:
                unchecked.add(record.label)
            choice.records.append(record)
        elif name := _first_difference(then, sources):
            choice.left_out.append(
                LeftOut(record, f"ran outside git, and {name} differs", before_an_edit=True)
            )
        else:
            choice.records.append(record)
    if unchecked:
        choice.warnings.append(_taken_for_this_code(unchecked))
    if not choice.records:
        _fall_back_on_other_code(choice, checkout)
    return choice


def _first_difference(then: Mapping[str, str | None], now: Mapping[str, str | None]) -> str | None:
    """A new source file makes no difference until another one uses it, unless pytest finds it by itself."""
    for name in sorted({*then, *filter(is_found_by_pytest, now)}):
        if name not in then or then[name] != now.get(name):
            return name
    return None


def _note_unknown_code(choice: Choice, commit: str | None) -> None:
    """A record that git told nothing is never left out, since that would hide its failures."""
    unknown = set()
    for record in choice.records:
        if record.head.commit_assumed and not str(commit).startswith(str(record.commit)):
            choice.problems.append(
                f"{record.label} ran outside git, where CI named the commit {str(record.commit)[:10]}, which "
                f"is not {str(commit)[:10]}; run it again, or delete {record.path}"
            )
        elif record.commit is None and not _knows_its_code(record):
            unknown.add(record.label)
    if unknown:
        choice.warnings.append(_taken_for_this_code(unknown))


def _taken_for_this_code(labels: set[str]) -> str:
    return f"git could not say which code ran in {', '.join(sorted(labels))}; it is taken to be this code"


def _fall_back_on_other_code(choice: Choice, checkout: Checkout) -> None:
    """With nothing else to show, show the code that ran last. The problem keeps that from passing."""
    last = max(choice.left_out, key=lambda each: (each.record.started, each.record.id))
    shown = [each for each in choice.left_out if _is_same_code(each.record, last.record)]
    choice.records = [each.record for each in shown]
    choice.left_out = [LeftOut(each.record, each.why) for each in choice.left_out if each not in shown]
    advice = "run the tests again"
    if last.record.commit and not _has_edited_source(last.record):
        advice += f", or report on that code with --commit {last.record.commit[:10]}"
    choice.problems.append(
        f"no record is of the code in {checkout.root}: {last.record.label} {last.why}; {advice}"
    )


def _find_commit(records: Sequence[Record], checkout: Checkout, revision: str) -> str:
    commits = _commits(records)
    written = revision.strip()
    matching = []
    if re.fullmatch(r"[0-9a-fA-F]{4,}", written):
        matching = [commit for commit in commits if commit.startswith(written.lower())]
    if not matching:
        resolved = checkout.resolve(written)
        matching = [commit for commit in commits if commit == resolved]
    if len(matching) == 1:
        return matching[0]
    if matching:
        raise HarnessError(f"--commit: {revision!r} is the start of several commits; give more digits")
    known = ", ".join(commit[:10] for commit in commits) or "no known commit"
    raise HarnessError(f"--commit: no record ran {revision!r}; they ran {known}")


def _commits(records: Sequence[Record]) -> list[str]:
    return sorted({record.commit for record in records if record.commit})


def _knows_its_code(record: Record) -> bool:
    head = record.head
    return not head.commit_assumed and (head.commit is not None or head.changes is not None)


def _code_of(record: Record) -> Code:
    return Code(record.commit, record.head.changes)


def _has_edited_source(record: Record) -> bool:
    return bool(_code_of(record).changed_source)


def _is_same_code(one: Record, other: Record) -> bool:
    if one.head.sources != other.head.sources:
        return False
    return one.commit == other.commit and _code_of(one).changed_source == _code_of(other).changed_source


def _files_read_by(record: Record, checkout: Checkout) -> Callable[[str], bool]:
    """A test of whether a run collected doctests from a file, or took its known failures from it."""
    config = load_config(checkout.inside(record.package) or checkout.root)
    known_failures = set()
    for backend in record.named or record.head.backends:
        if listed := config.of(backend).known_failures:
            known_failures.add(checkout.relative(config.root / listed))
    return lambda name: name in known_failures or record.mentions(name.removeprefix(f"{record.package}/"))
