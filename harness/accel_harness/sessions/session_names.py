"""What the sessions are called."""

from __future__ import annotations

from collections.abc import Container

TESTS_TAG = "tests"
PUSH_TAG = "harness-push"
RESULTS_FOLDER = "harness-results"
WORKFLOW_VARIABLE = "HARNESS_REQUIREMENT"  # Every generated workflow sets it.


def free_name(name: str, taken: Container[str]) -> str:
    """The session's usual name, or `harness-NAME` where the project has a session of that name."""
    if name in taken:
        return f"harness-{name}"
    return name
