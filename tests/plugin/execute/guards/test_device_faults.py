"""The cases after a poisoned device."""

import pytest

from support.machine import T4

CULPRIT = """
    import os, torch, lib
    pytestmark = requires_cuda

    @pytest.fixture(scope="module")
    def model(device):
        yield
        torch.cuda.synchronize()

    @pytest.mark.parametrize("n", range(20))
    def test_a(model, n):
        torch.cuda.init(), torch.cuda.synchronize(), lib.f(n)
        torch.cuda.poisoned = n in CULPRITS  # as after a device-side assert: no error until the next call
"""


@pytest.fixture
def gpu(faked):
    faked.machine.nvidia(T4)
    faked.write(
        "lib/__init__.py",
        "def f(n):\n    if n == 0:\n        return 'first'\n    if n == 19:\n        return 'last'\n",
    )
    return faked


@pytest.mark.parametrize("options", [[], ["-n1"], ["-n2", "--dist=worksteal"]])
def test_one_culprit_costs_one_case(gpu, options):
    gpu.tests(CULPRIT.replace("CULPRITS", "[2]"))
    ran = gpu.pytest(*options, "--cov=lib", "--harness-out=out", "--junitxml=junit.xml")
    assert (ran.closing_line, ran.cases("failed")) == ("1 failed, 19 passed", ["test_a[2-cuda]"])
    assert "device-side assert triggered" in ran.out
    assert "test_it.py::test_a[2-cuda] left cuda broken" in ran.out
    assert (gpu.path / "junit.xml").read_text().count("<testcase") == 20
    assert gpu.harness("coverage", "out", "--json").json["backends"]["cuda"]["percent"] == 100
    assert gpu.machine.torch_imports().count("probe") == 1


def test_more_culprits_than_xdist_would_restart_for(gpu):
    gpu.tests(CULPRIT.replace("CULPRITS", "[0, 1, 2, 5, 8, 19]"))
    assert gpu.pytest("-n1").closing_line == "6 failed, 14 passed"


@pytest.mark.parametrize("options", [[], ["-n1"]])
def test_a_card_that_faults_in_case_after_case_stops_the_run(gpu, options):
    gpu.tests(CULPRIT.replace("CULPRITS", "[0, *range(2, 20)]"))
    ran = gpu.pytest(*options, "--harness-out=out")
    ran.refused(2, "8 cases in a row left the device broken", "the card or its driver is faulty")
    counts = gpu.harness("report", "out", "--json").json["counts"]
    assert (counts["passed"], counts["failed"], counts["unfinished"]) == (1, 9, 10)


def test_expected_faults_do_not_stop_the_run(gpu):
    tests = CULPRIT.replace("CULPRITS", "range(8)").replace("range(20)", "range(9)")
    gpu.tests(tests.replace("= requires_cuda", "= [requires_cuda, pytest.mark.xfail]"))
    assert gpu.pytest().passed().closing_line == "8 xfailed, 1 xpassed"


def test_under_the_other_modes_the_run_stops_and_names_the_culprit(gpu):
    gpu.tests(CULPRIT.replace("CULPRITS", "[2]"))
    gpu.pytest("-n1", "--dist=loadfile", "--harness-out=out").refused(2, "test_a[2-cuda] left cuda broken")
    counts = gpu.harness("report", "out", "--json").json["counts"]
    assert (counts["passed"], counts["failed"], counts["unfinished"]) == (2, 1, 17)


def test_a_plain_test_or_a_teardown_can_be_the_culprit(gpu):
    gpu.tests("""
        import torch

        def poison(): torch.cuda.init(); torch.cuda.poisoned = True

        @pytest.fixture
        def late():
            yield
            poison()

        def test_plain(): poison()
        def test_late(device, late): pass
        def test_innocent(device): print("from the third process"); torch.cuda.synchronize()
    """)
    ran = gpu.pytest("--harness-backends=cuda", "-rP")
    assert ran.outcomes == {
        "test_plain": "failed",
        "test_late[cuda]": "error",
        "test_innocent[cuda]": "passed",
    }
    assert "from the third process" in ran.out
