"""Check selection against the runs that took everything: would it have left out a test that failed?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from accel_harness.errors import HarnessError
from accel_harness.records.checkout import Checkout
from accel_harness.records.lines import Outcome
from accel_harness.records.merge import Merged
from accel_harness.records.record import Record
from accel_harness.selection.baseline import Selection, Setting
from accel_harness.selection.reach import reach_files, read_reach


def find_misses(
    merged: Merged, baseline: Sequence[Record], checkout: Checkout
) -> Iterator[tuple[Record, str]]:
    """Yield each failed case that selection would have taken for unaffected, after its run."""
    for record in merged.records:
        standing = merged.standing[record]
        failed = [
            node for node, result in standing.items() if result.outcome in (Outcome.FAILED, Outcome.ERROR)
        ]
        own_reach = reach_files(record.path)
        if not failed or not own_reach or record.sole_backend is None:
            continue
        try:
            dependencies = read_reach(own_reach[0]).dependencies
        except HarnessError:
            continue
        selection = Selection(
            baseline, checkout, Setting(record.sole_backend, record.package, record.head, dependencies)
        )
        for node in failed:
            if selection.why_selected(node) is None:
                yield record, node
