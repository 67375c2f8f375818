"""What a GitHub Actions event payload says about a run."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path

from accel_harness import plain_data
from accel_harness.ci.github.payload import Payload, PullRequest, Repository
from accel_harness.ci.json_file import read_json


@dataclass(frozen=True)
class WorkflowEvent:
    """What started a run."""

    pull_request: PullRequest | None = None
    from_fork: bool = False
    added_label: str | None = None  # the label whose adding started the run
    # The values of `if-changed` that match no file that the pull request changes.
    untouched_filters: frozenset[tuple[str, ...]] = frozenset()
    pushed: bool = False
    pushed_to_default: bool = False
    queue_branch: str | None = None  # None outside a merge queue
    scheduled: bool = False
    manual: bool = False

    def meets(self, when: str) -> bool:
        """Whether it meets one condition of `when`. A run that somebody starts by hand meets them all."""
        if self.manual:
            return True
        kind, _, label = when.partition(":")
        if kind == "label":
            labels = self.pull_request.labels if self.pull_request else ()
            return any(each.name.lower() == label.lower() for each in labels)
        met = {
            "default-branch": self.pushed_to_default,
            "schedule": self.scheduled,
            "pull-request": self.pull_request is not None,
            "merge-queue": self.queue_branch is not None,
            "push": self.pushed,
            "manual": False,
        }
        return met[kind]

    def has_just_met(self, when: str) -> bool:
        """Like `meets`, but a label counts only in the run that adding it starts."""
        if when.startswith("label:"):
            return self.added_label is not None and when.lower() == f"label:{self.added_label.lower()}"
        return self.meets(when)


def read_event(path: Path, repository: str | None = None) -> WorkflowEvent:
    """Read a payload's file. `repository` is the run's own, for a payload that does not name it."""
    return read_json(
        path,
        functools.partial(parse_event, own_name=repository),
        name="event",
        kind="an Actions event payload",
        advice="give the file in GITHUB_EVENT_PATH",
    )


def parse_event(data: object, own_name: str | None = None) -> WorkflowEvent:
    """Tell the kind of event from the keys of its payload."""
    payload = plain_data.decode(Payload, data)
    if pull_request := payload.pull_request:
        target = pull_request.base.repo or payload.repository
        return WorkflowEvent(
            pull_request._replace(number=pull_request.number or payload.number),
            from_fork=_is_fork(pull_request.head.repo, target.full_name or own_name),
            added_label=payload.label.name if payload.label and payload.action == "labeled" else None,
        )
    if payload.merge_group:
        return WorkflowEvent(queue_branch=payload.merge_group.head_ref.removeprefix("refs/heads/"))
    if payload.schedule is not None:
        return WorkflowEvent(scheduled=True)
    if payload.workflow is not None:
        return WorkflowEvent(manual=True)
    is_default = payload.ref == f"refs/heads/{payload.repository.default_branch}"
    return WorkflowEvent(pushed=payload.ref is not None, pushed_to_default=is_default)


def _is_fork(source: Repository | None, own_name: str | None) -> bool:
    if source is None:
        return True
    if own_name and source.full_name:
        return source.full_name != own_name
    return source.fork
