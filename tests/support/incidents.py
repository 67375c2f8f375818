"""For tests that meet a simulator's limit or finding on purpose. The harness would otherwise judge them for it."""

import contextlib

import pytest

from accel_harness import incidents
from accel_harness.incidents import Kind


@contextlib.contextmanager
def noted(kind):
    """Gives a list, which at the end holds the messages of the block's incidents of this kind."""
    messages = []
    journal = incidents.Journal()
    try:
        yield messages
        messages += [incident.message for incident in journal.take() if incident.kind is kind]
    finally:
        journal.close()


@contextlib.contextmanager
def meets_limit(words):
    """Expect the block to note a limit with these words, and to raise."""
    with noted(Kind.LIMIT) as limits, pytest.raises(Exception, match=r".") as caught:
        yield caught
    assert any(words in limit for limit in limits), (limits, caught.value)
