"""Suites that use nothing of the harness, through real pytest runs and the real command."""

import re

import pytest

SWITCHED = """
    import os, torch
    DEVICE = os.environ.get("SUITE_DEVICE", "cpu")
"""
SUITE = """
    import torch
    from conftest import DEVICE
    def test_a(): torch.tensor([[1.0]], torch.device(DEVICE))
    def test_b(): pass
"""


@pytest.fixture
def suite(ci):
    (ci.project.path / "test_base.py").unlink()
    ci.project.write("tests/conftest.py", SWITCHED)
    ci.project.write("tests/test_a.py", SUITE)
    ci.project.write("tests/test_other.py", "def test_c(): pass")
    return ci


def test_an_idle_device_is_red_and_the_advice_makes_it_green(suite):
    suite.job("cpu")
    assert suite.gate()["verdict"] == "PASSED: 3 passed; no runner for cuda, so nothing ran there"
    ran = suite.job("cuda", "tests").passed()
    assert "no case used the device on cuda" in ran.out
    assert "The gate fails" in ran.out
    found = suite.gate()
    assert found["verdict"] == "FAILED: 6 passed; no case used the device on cuda; 1 problem"
    for text in (ran.out, found["advice"][0], suite.project.harness("report", "out").out):
        assert 'env = { SUITE_DEVICE = "cuda" }' in text

    assert "no case used" not in suite.job("cuda", env={"SUITE_DEVICE": "cuda"}).out
    found = suite.gate("--strict")
    assert (found["verdict"], found["counts"]["passed"]) == ("PASSED: 6 passed", 3)
    assert found["backends"] == {
        "cpu": {"executed": 3, "used_device": None, "at_limit": 0},
        "cuda": {"executed": 3, "used_device": 1, "at_limit": 0},
    }
    table = suite.project.harness("report", "out").out
    assert re.search(r"cpu +3 +-\ncuda +3 +1 of 3", table)


@pytest.mark.parametrize(
    ("options", "declared", "ok"),
    [
        (["tests/test_other.py"], "", True),
        (["-k", "test_b"], "", True),
        (["-k", "test_b"], 'ci.args = ["-k", "test_b"]', False),
        (["tests/test_other.py"], 'ci.suites = { other = "tests/test_other.py" }', False),
        ([], '[tool.pytest.ini_options]\naddopts = "-k test_b"', False),
    ],
)
def test_only_the_users_own_narrowing_excuses_it(suite, options, declared, ok):
    suite.project.declare(suite.DECLARED + declared)
    suite.job("cuda", *options)
    found = suite.gate()
    assert (found["ok"], "no case used the device on cuda" in found["verdict"]) == (ok, True)


def test_another_gpu_library_may_have_used_the_device(suite):
    suite.project.write("tests/cupy.py", "")
    suite.project.tests("import cupy\n@requires_cuda\ndef test_cupy(): pass", "tests/test_cupy.py")
    suite.job("cuda")
    found = suite.gate(plan=["cuda"])
    assert (found["ok"], found["backends"]["cuda"]["used_device"]) == (True, None)


def test_but_not_a_simulated_one_that_the_suite_has_hidden(project):
    project.declare('backends = ["cpu", "simcuda"]')
    project.write("jax.py", "")
    project.write("test_0.py", "import os, jax\nos.environ['CUDA_VISIBLE_DEVICES'] = ''")
    project.write(
        "test_a.py",
        "import torch\ndef test_a(): torch.ones(1, device='cuda' if torch.cuda.is_available() else 'cpu')",
    )
    project.pytest("--harness-backends=simcuda", "--harness-out=out").passed()
    project.harness("report", "out", "--check").refused(1, "no case used the device on simcuda", "0 of 1")


def test_a_sim_job_with_no_test_that_takes_a_device(project):
    project.declare('backends = ["cpu", "sim"]')
    project.write("test_a.py", "def test_a(): pass")
    for backend in ("cpu", "sim"):
        project.pytest(f"--harness-backends={backend}", "--harness-out=out").passed()
    project.harness("report", "out", "--check").refused(1, "nothing ran on sim", "take sim out of `backends`")


@pytest.mark.parametrize("option", ["--harness-out", "--harness-durations"])
def test_a_folder_that_would_move_the_rootdir(faked, option):
    faked.write("pytest.ini", "[pytest]\nfilterwarnings = error")
    faked.write("test_a.py", "import warnings\ndef test_a(): warnings.warn('old')")
    (faked.path / "../results").mkdir()
    (faked.path / "inside").mkdir()
    faked.pytest(option, "../results").refused(4, f"write {option}=../results")
    for options in ([f"{option}=../results"], [option, "inside"]):
        assert faked.pytest(*options).closing_line.startswith("1 failed")


@pytest.mark.parametrize(("argument", "ok"), [("test_a::test_a", False), ("test_a", True)])
def test_pyargs_vouches_only_for_whole_files(faked, argument, ok):
    faked.write("test_a.py", "def test_a(): pass\ndef test_b(): pass")
    faked.pytest("--pyargs", argument, "--harness-out=out").passed()
    assert faked.harness("report", "out", "--strict", "--json").json["ok"] == ok


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="subtests came with pytest 9")
def test_a_case_whose_subtests_all_skip_has_not_executed(faked):
    faked.tests("""
        import unittest
        class TestIt(unittest.TestCase):
            def run_on(self, *devices):
                for device in devices:
                    with self.subTest(device):
                        if device == "gpu": self.skipTest("no GPU")
            def test_all(self): self.run_on("gpu", "gpu")
            def test_some(self): self.run_on("cpu", "gpu")
    """)
    faked.pytest("--harness-out=out").passed()
    assert faked.harness("report", "out", "--json").json["skipped_everywhere"] == [
        "test_it.py::TestIt::test_all"
    ]


def test_a_switch_of_branch_and_back_during_the_run(ci):
    ci.project.commit()
    ci.project.git("branch", "other")
    ci.project.write("lib.py", "")
    ci.project.tests("""
        import os
        def test_switch(): assert os.system("git checkout -q other && git checkout -q main") == 0
    """)
    ci.project.commit()
    ci.job("cpu").passed()
    assert "git changed lib.py while it ran" in ci.gate()["problems"][0]


def test_a_record_that_is_deleted_during_the_run(faked):
    faked.tests("import shutil\ndef test_a(): shutil.rmtree('out')")
    faked.pytest("--harness-out=out").refused(3, "was deleted during the run")
