"""The events by which the parts of the plugin tell each other things. They are private to the harness."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pytest

from accel_harness.hardware.facts import Detection
from accel_harness.records.lines import BaselineLine, CaseLine

if TYPE_CHECKING:
    from accel_harness.records.snapshot import Snapshot


@dataclass(frozen=True)
class Selected:
    """What became of the collected items."""

    lines: Sequence[CaseLine]  # every item as the record lists it; empty if no record is written
    emptied_by_harness: bool  # nothing is left, and not because of the user's own selection
    items: Sequence[pytest.Item] = ()  # those that are left; a controller has none


@pytest.hookspec(firstresult=True)
def pytest_harness_detect(names: Sequence[str]) -> dict[str, Detection]:
    """Examine these backends. A worker answers through its controller, so that a machine is probed once."""
    raise NotImplementedError


@pytest.hookspec
def pytest_harness_workers_collected() -> None:
    """In a controller: every worker has collected, and none has started a test."""


@pytest.hookspec
def pytest_harness_selected(selected: Selected) -> None:
    """The selection is final and the hardware is known, here or on all workers. No test has started."""


@pytest.hookspec(firstresult=True)
def pytest_harness_find_unaffected(items: Sequence[pytest.Item]) -> list[pytest.Item] | None:
    """Return those of the selected items that the change since the baseline cannot reach."""


@pytest.hookspec(firstresult=True)
def pytest_harness_baseline_line(lines: Sequence[CaseLine]) -> BaselineLine | None:
    """The record is about to list these cases. Return the line that backs the unaffected ones."""


@pytest.hookspec
def pytest_harness_coverage_taken(taken: Snapshot) -> None:
    """The run's coverage is about to be written, and may still be added to."""


@pytest.hookspec
def pytest_harness_notice(text: str) -> None:
    """Something that the user should read in the closing summary."""


@pytest.hookspec(firstresult=True)
def pytest_harness_run_elsewhere(item: pytest.Item) -> bool | None:
    """An item is about to be set up. Return True to run it in another process instead."""


@pytest.hookspec
def pytest_harness_device_broken() -> None:
    """The case that is ending has left its device unusable, so this process must run no more tests."""


@pytest.hookspec
def pytest_harness_rank_ready(timeout: float) -> None:
    """In a rank: every rank has joined the process group, and the case has `timeout` seconds from now."""


@pytest.hookspec
def pytest_harness_remote_sources(digests: Mapping[str, str | None]) -> None:
    """In a controller: a worker on another machine has finished, and measured files with these digests."""


@pytest.hookspec
def pytest_harness_exiting(status: int) -> None:
    """pytest has done everything, its clean-up too, and returns this exit status."""
