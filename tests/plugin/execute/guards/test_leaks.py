"""No device memory stays behind a case. sim is the accelerator here, and simcuda for plain tests."""

import sys

import pytest


def test_a_failure_pins_no_memory_and_a_leak_is_named(project):
    project.declare('backends = "sim"')
    project.tests("""
        import torch
        kept = []

        @pytest.fixture
        def batch(device): return torch.ones(1000, device=device)

        def test_fails(batch):
            big = batch * 2
            assert big.sum() < 0

        def test_after_the_failure(device): assert torch.sim.memory_allocated() == 0

        class TestScoped:
            @pytest.fixture(scope="class")
            def model(self, device): return torch.ones(1000, device=device)
            def test_tidy(self, model, batch): cycle = [batch + model]; cycle.append(cycle)
            def test_leaks(self, model, device): kept.append(torch.ones(256, device=device))

        def test_innocent(batch): pass
    """)
    ran = project.pytest("--harness-leaks")
    assert (ran.cases("failed"), ran.cases("error")) == (["test_fails[sim]"], ["TestScoped::test_leaks[sim]"])
    assert "test_it.py::TestScoped::test_leaks[sim] kept 1024 bytes of device memory" in ran.out


@pytest.mark.skipif(sys.platform != "linux", reason="simcuda needs Linux")
def test_a_plain_tests_leak_is_named(project):
    project.tests("""
        import unittest, torch
        kept = []

        def test_tidy(): torch.ones(256).cuda()
        def test_leaks(): kept.append(torch.ones(256).cuda())

        class TestPlain:
            def setup_method(self): self.batch = torch.ones(256).cuda()
            def test_attribute(self): pass

        class TestUnit(unittest.TestCase):
            @classmethod
            def setUpClass(cls): cls.model = torch.ones(256).cuda()
            def setUp(self): self.batch = torch.ones(256).cuda()
            def test_first(self): pass
            def test_last(self): pass
    """)
    ran = project.pytest("--harness-backends=simcuda", "--harness-leaks")
    assert ran.cases("error") == ["test_leaks"], ran
    assert "test_it.py::test_leaks kept 1024 bytes of device memory" in ran.out


def test_the_debugger_still_sees_the_failure(faked):
    faked.tests("""
        import sys
        @requires(backend="cpu")
        def test_a(device): held = 42; assert False
    """)
    command = " ".join(faked.pytest_command("--pdb"))
    assert "(Pdb) 43" in faked.run("sh", "-c", f"printf 'p held + 1\\nc\\n' | {command}").out
