"""The keys that the harness reads of a GitHub Actions event payload, in the payload's own shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple


class Repository(NamedTuple):
    """A repository."""

    full_name: str | None = None
    default_branch: str = "main"
    fork: bool = False


class Branch(NamedTuple):
    """One end of a pull request."""

    sha: str | None = None
    ref: str | None = None
    label: str | None = None  # user:branch
    repo: Repository | None = None  # None if the fork has been deleted


class Label(NamedTuple):
    """A label."""

    name: str


class PullRequest(NamedTuple):
    """A pull request."""

    number: int | None = None
    state: str = "open"
    head: Branch = Branch()
    base: Branch = Branch()
    labels: Sequence[Label] = ()


class MergeGroup(NamedTuple):
    """An entry of a merge queue."""

    head_ref: str = ""


class Payload(NamedTuple):
    """The whole file. It does not hold the event's name, which shows in the keys that it has."""

    action: str | None = None
    label: Label | None = None  # the one that was just added
    number: int | None = None
    pull_request: PullRequest | None = None
    merge_group: MergeGroup | None = None
    schedule: str | None = None
    workflow: Any = None  # a string, or in workflow_run an object
    ref: str | None = None
    repository: Repository = Repository()
