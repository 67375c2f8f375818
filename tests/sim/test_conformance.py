"""`ci/conformance`, on a small file in the style of PyTorch's tests."""

import subprocess
import sys

import pytest

from support.project import REPOSITORY

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or sys.version_info < (3, 11), reason="needs Linux and tomllib"
)

TESTS = """
import os, unittest, torch

class TestCuda(unittest.TestCase):
    def test_1_crashes(self):
        os._exit(9)

    def test_fails(self):
        torch.ones(2, device="cuda") + torch.ones(2)

    def test_is_mended(self):
        assert torch.ones(2, device="cuda").sum() == 2

    def test_swallows_a_limit(self):
        with self.assertRaises(Exception):
            torch.cuda.current_blas_handle()

    def test_skips(self):
        self.skipTest("no")
"""
EXPECTED = """
[[expected]]
kind = "fault"
reason = "Made up."
tests = ["test_it.py::TestCuda::test_1_crashes", "test_it.py::TestCuda::test_is_mended"]

[[expected]]
kind = "limit"
reason = "Made up."
tests = ["test_it.py::TestCuda::test_swallows_a_limit"]
"""


def test_it_outlives_a_crash_and_names_what_the_list_has_wrong(tmp_path):
    (tmp_path / "test_it.py").write_text(TESTS)
    (tmp_path / "expected.toml").write_text(EXPECTED)
    command = [sys.executable, REPOSITORY / "ci" / "conformance.py", tmp_path, tmp_path / "out"]
    options = ["--files", "test_it.py", "--expected", tmp_path / "expected.toml"]
    ran = subprocess.run([*command, *options], capture_output=True, text=True, check=False)
    new, mended, total, *counts = ran.stdout.splitlines()
    assert ran.returncode == 1
    assert new.startswith("test_it.py::TestCuda::test_fails: fail: RuntimeError: Expected all tensors")
    assert mended.endswith("test_is_mended is listed as fault, and is a pass; take it off the list")
    assert total.startswith("5 tests, of which 1 skip")
    assert [line.split()[:2] for line in counts] == [["1", "25.00%"]] * 4
