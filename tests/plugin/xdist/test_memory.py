"""Workers that share a faked GPU."""

import itertools

import pytest

from accel_harness.plugin.xdist.memory import MemoryQueue
from accel_harness.plugin.xdist.worker_messages import ReserveMemory
from support.machine import T4
from support.worker_notes import notes


class Worker:
    granted = False

    def send(self, message):
        self.granted = True


def ask(queue, size, *devices):
    worker = Worker()
    queue.reserve(worker, ReserveMemory(size, dict.fromkeys(devices, 64)))
    return worker


def test_requests_for_a_device_are_granted_in_order_as_they_fit():
    queue = MemoryQueue()
    first, second = ask(queue, 30, "a"), ask(queue, 34, "a")
    both, small, elsewhere = ask(queue, 60, "a", "b"), ask(queue, 1, "b"), ask(queue, 64, "c")
    assert [each.granted for each in (first, second, both, small, elsewhere)] == [1, 1, 0, 0, 1]
    queue.release(first)
    assert not both.granted
    queue.release(second)
    assert (both.granted, small.granted) == (True, True)


def test_a_worker_that_dies_waiting_holds_nobody_up():
    queue = MemoryQueue()
    _, dead, small = ask(queue, 30, "a"), ask(queue, 60, "a"), ask(queue, 1, "a")
    queue.release(dead)
    assert (dead.granted, small.granted) == (False, True)


@pytest.mark.parametrize(("cards", "devices"), [(1, 1), (2, 2)])
def test_cases_that_would_not_fit_together_take_turns(noted, cards, devices):
    noted.machine.nvidia(*[T4] * cards)
    noted.tests(f"""
        import time, where

        @requires(memory="10GiB", devices={devices})
        @pytest.mark.parametrize("n", range(2))
        def test_large(device, n):
            start = time.time()
            time.sleep(0.2)
            where.note(n, device, span=[start, time.time()])
    """)
    noted.pytest("-n2", "--dist=each", "--harness-backends=cuda").passed()
    spans = sorted(note["span"] for note in notes(noted))
    assert len(spans) == 4
    assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(spans))


@pytest.mark.parametrize(("cards", "memory"), [(1, "7GiB"), (2, "10GiB")])
def test_cases_that_fit_still_run_together(noted, cards, memory):
    noted.machine.nvidia(*[T4] * cards)
    noted.tests(f"""
        import os, pathlib, time

        @requires(memory="{memory}")
        def test_meets_the_other(device):
            pathlib.Path(os.environ["PYTEST_XDIST_WORKER"]).touch()
            deadline = time.monotonic() + 60
            while not (os.path.exists("gw0") and os.path.exists("gw1")):
                assert time.monotonic() < deadline
                time.sleep(0.01)
    """)
    assert noted.pytest("-n2", "--dist=each", "--harness-backends=cuda").closing_line == "2 passed"


def test_a_worker_that_crashes_gives_its_memory_back(noted):
    noted.machine.nvidia(T4)
    noted.tests("""
        import os

        @requires(memory="10GiB")
        @pytest.mark.parametrize("n", range(6))
        def test_large(device, n):
            if n == 0:
                os._exit(1)
    """)
    assert noted.pytest("-n2", "--harness-backends=cuda").closing_line == "1 failed, 5 passed"
