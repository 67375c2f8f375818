"""Real ranks, with gloo."""

import signal
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from accel_harness.plugin import report_notes
from accel_harness.plugin.isolation.child_process import Progress
from accel_harness.plugin.isolation.ranks import supervise
from support.machine import T4

HEADER = """
    import os, time, torch, torch.distributed as dist

    @pytest.fixture(autouse=True)
    def noted(): open(f"pid-{os.getpid()}", "w").close()
"""


@pytest.fixture
def cpu(project):
    project.declare('backends = ["cpu", "sim"]\nmodes = "inference"')
    return project


def survivors(project):
    """The ranks that are still there after a moment. A zombie that init has yet to collect is not."""

    def is_alive(path):
        try:
            return Path(f"/proc/{path.name[4:]}/stat").read_text().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False

    return eventually(lambda: list(filter(is_alive, project.path.glob("pid-*"))))


def eventually(find):
    """What is still found after a few seconds."""
    for _ in range(100):
        if not (found := find()):
            break
        time.sleep(0.1)
    return found


def test_all_reduce_with_fixtures_modes_and_coverage(cpu):
    cpu.write("lib/__init__.py", "def f(rank):\n    if rank:\n        return 2.0\n    return 1.0\n")
    cpu.tests(
        HEADER
        + """
    import lib

    @pytest.fixture(scope="module")
    def rank(device): return dist.get_rank()

    @distributed(world_size=2)
    def test_a(device, mode, rank):
        total = torch.tensor(lib.f(rank), device=device)
        dist.all_reduce(total)
        print("sum", total.item(), os.environ["RANK"])
        assert total == 3 and total.is_inference() and dist.get_backend() == "gloo"
    """
    )
    ran = cpu.pytest("-rP", "--cov=lib", "--harness-out=out").passed()
    assert ran.outcomes == {"test_a[cpu-inference]": "passed"}
    assert "[rank 0] sum 3.0 0\n" in ran.out
    assert "[rank 1] sum 3.0 1\n" in ran.out
    assert cpu.harness("coverage", "out", "--json").json["backends"]["cpu"]["percent"] == 100


def test_a_rank_that_raises_dies_or_hangs_is_one_failure(cpu):
    cpu.tests(
        HEADER
        + """
    def stuck_here(): time.sleep(600)

    @distributed(world_size=2, timeout=2)
    @pytest.mark.parametrize("fault", ["raises", "dies", "hangs", pytest.param("known", marks=pytest.mark.xfail(strict=True))])
    def test_a(device, fault):
        if dist.get_rank() == 1:
            if fault == "dies": os.kill(os.getpid(), 9)
            if fault == "hangs": stuck_here()
            raise ValueError("the first cause")
        if fault != "known": dist.all_reduce(torch.ones(1))
    """
    )
    ran = cpu.pytest("-rN")
    assert ran.closing_line == "3 failed, 1 xfailed"
    raised, died, hung = ran.out.split("_ test_a[")[1:]
    assert "ValueError: the first cause" in raised
    assert "rank 1 of 2 failed first" in raised
    assert "Rank 1 was killed by SIGKILL" in died
    rank_0, _, rank_1 = hung.partition("Rank 1:")
    assert ("within 2 s" in rank_0, "in all_reduce" in rank_0, "in stuck_here" in rank_1) == (
        True,
        True,
        True,
    )
    assert survivors(cpu) == []


@pytest.mark.parametrize(
    ("mark", "processes", "how"),
    [
        ("distributed(world_size=2)", 2, signal.SIGTERM),
        ("isolated", 1, signal.SIGKILL),
        ("isolated", 1, signal.SIGINT),
    ],
)
def test_no_process_or_folder_outlives_its_run_even_if_it_holds_the_gil(cpu, tmp_path, mark, processes, how):
    cpu.tests(f"""
        import ctypes, os

        @{mark}
        def test_a():
            open(f"pid-{{os.getpid()}}", "w").close()
            while True: ctypes.PyDLL(None).sleep(600)
    """)
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    env = cpu.env | {"TMPDIR": str(temporary)}
    interruptible = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    options = {"cwd": cpu.path, "env": env, "stdout": subprocess.DEVNULL, "preexec_fn": interruptible}
    with subprocess.Popen(
        cpu.pytest_command("--harness-backends=cpu", "--harness-out=out"), **options
    ) as run:
        while len(list(cpu.path.glob("pid-*"))) < processes:
            assert run.poll() is None
            time.sleep(0.1)
        assert list(temporary.glob("harness-*"))
        run.send_signal(how)
    assert survivors(cpu) == []
    assert eventually(lambda: list(temporary.glob("harness-*"))) == []
    [cause] = cpu.harness("report", "out", "--json").json["causes"]
    assert (cause["error"], cause["location"]) == ("Stopped", "test_it.py:9")


def rank_that_reported(outcome, *, stop=0.0, at_limit=False, allocated=False):
    reports = [
        pytest.TestReport("id", ("", 0, ""), {}, outcome, None, "call", stop=stop),
        pytest.TestReport("id", ("", 0, ""), {}, "passed", None, "teardown"),
    ]
    if at_limit:
        report_notes.note_at_limit(reports[0])
    report_notes.note_allocated(reports[1], allocated)
    return SimpleNamespace(poll=lambda: Progress(reports, done=True))


@pytest.mark.parametrize("peer", ["passed", "failed"])
def test_a_rank_at_a_limit_decides_the_case_whatever_then_becomes_of_its_peer(peer):
    ranks = [rank_that_reported(peer, stop=2), rank_that_reported("skipped", stop=1, at_limit=True)]
    assert report_notes.is_at_limit(supervise(ranks, timeout=1).reports[0])


def test_any_ranks_allocation_counts():
    ranks = [rank_that_reported("passed"), rank_that_reported("passed", allocated=True)]
    assert report_notes.allocated_of(supervise(ranks, timeout=1).reports[1]) is True


def test_too_few_gpus_suppresses(faked):
    faked.machine.nvidia(T4)
    faked.tests("@requires_cuda\n@distributed(world_size=2)\ndef test_a(device): pass")
    assert "needs 2 devices, and cuda has 1" in faked.pytest().passed().out


def test_each_rank_has_its_own_gpu(faked):
    faked.machine.nvidia(T4, T4, T4)
    stand_in = (
        "from unittest.mock import Mock\nFileStore, init_process_group, is_initialized = Mock(), Mock(), bool"
    )
    (faked.machine.site / "torch" / "distributed.py").write_text(stand_in)
    faked.tests("""
        import os, torch

        @requires_cuda
        @distributed(world_size=2)
        def test_a(device, devices):
            assert torch.distributed.init_process_group.call_args.args == ("nccl",)
            assert device.index == torch.cuda.current_device() == int(os.environ["RANK"])
            assert [each.index for each in devices] == [0, 1]
    """)
    assert faked.pytest().outcomes == {"test_a[cuda]": "passed"}
