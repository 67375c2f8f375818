"""The cards of the Causes view: one for each cause, and one for each reason why cases did not run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from accel_harness.gate.lists import GateList
from accel_harness.reports import cause_lines, wording
from accel_harness.reports.contents import KNOWN, TOLERATED, Report, Total
from accel_harness.reports.wording import Tone
from accel_harness.text import one_line, printable
from accel_harness.triage.causes import Cause


@dataclass(frozen=True)
class Group:
    """Cases that belong together."""

    key: str  # names it in the page's address
    total: str  # the key of the total that its cases count in
    section: str
    tone: Tone
    title: str
    extent: str
    cases: Sequence[str]
    cause: Cause | None = None
    backends: Sequence[str] = ()  # those that one of the gate's lists is about

    def to_json(self, example: tuple[int, int]) -> dict[str, object]:
        """What script/causes.js reads."""
        texts = {"section": self.section, "title": self.title, "extent": self.extent}
        if self.cause:
            texts["error"] = self.cause.error
            texts["location"] = self.cause.location or ""
            texts["message"] = cause_lines.gist(self.cause)
            texts["command"] = self.cause.example.command
        shown = {key: printable(text) for key, text in texts.items()}
        return {
            "key": self.key,
            "total": self.total,
            "tone": self.tone,
            "count": len(self.cases),
            "example": example,
            "backends": list(map(one_line, self.backends)),
            "isNew": bool(self.cause and self.cause.is_new),
            **shown,
        }


def totals_of(report: Report) -> list[Total]:
    """One for each key. Where a status and a list share one, the list's says more."""
    return list({total.key: total for total in report.totals}.values())


def groups_of(report: Report) -> list[Group]:
    """What fails the gate comes first."""
    groups = list(_of_causes(report.causes, "cause", "failure", Tone.BAD))
    lists = [total for total in report.list_totals() if total.key != GateList.FLAKY]  # that one has causes
    for total in lists:
        if total.tone is Tone.BAD:
            groups += _of_list(report, total)
    groups += _of_causes(report.flaky, GateList.FLAKY.value, "flaky failure", Tone.WARN)
    groups += _of_causes(report.tolerated, TOLERATED, "allowed failure", Tone.WARN)
    groups += _of_causes(report.known, KNOWN, "known failure", Tone.WARN)
    for total in lists:
        if total.tone is not Tone.BAD:
            groups += _of_list(report, total)
    return groups


def _of_causes(causes: Sequence[Cause], total: str, noun: str, tone: Tone) -> Iterator[Group]:
    section = cause_lines.heading(causes, noun)
    for number, cause in enumerate(causes, start=1):
        title = cause_lines.title(cause)
        extent = cause_lines.extent(
            replace(cause, is_new=None) if cause.is_new else cause
        )  # a badge says that
        yield Group(f"{total}-{number}", total, section, tone, title, extent, cause.cases, cause)


def _of_list(report: Report, total: Total) -> Iterator[Group]:
    section = f"{total.count} {total.label}"
    for number, group in enumerate(report.unrun_on(total.key), start=1):
        title, extent = wording.reason(group), wording.unrun_extent(group)
        key = f"{total.key}-{number}"
        yield Group(key, total.key, section, total.tone, title, extent, group.cases, backends=group.backends)
