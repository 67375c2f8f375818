"""The lists on which the gate names cases, and which of them fail it."""

from __future__ import annotations

from accel_harness.enums import TextEnum


class GateList(TextEnum):
    """A list of the verdict. Its value is its key in `harness report --json`."""

    RAN_NOWHERE = "ran_nowhere"
    LOST = "lost"  # it executed on a backend in the baseline, and no longer does
    SKIPPED_EVERYWHERE = "skipped_everywhere"
    DESELECTED_EVERYWHERE = "deselected_everywhere"
    DEFERRED = "deferred"
    NO_RUNNER = "no_runner"
    ALLOWED = "allowed"
    UNAFFECTED = "unaffected"  # the change cannot reach it. A problem says so if no baseline backs that
    AT_LIMIT = "at_limit"  # a simulator could not run it
    SIMULATED_ONLY = "simulated_only"  # it executed, but on no real hardware
    UNUSED_DEVICE = "unused_device"  # it passed on a GPU without allocating there
    FLAKY = "flaky"  # it failed and then passed, on the same code and backend

    def fails(self, *, strict: bool) -> bool:
        """Whether a case on this list fails the gate."""
        if self in (GateList.RAN_NOWHERE, GateList.LOST):
            return True
        return strict and self in (GateList.SKIPPED_EVERYWHERE, GateList.DESELECTED_EVERYWHERE)
