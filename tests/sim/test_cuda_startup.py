"""simcuda from the outside: it reaches every child process, and the product never takes it for a GPU."""

import sys

import pytest

from accel_harness.sim.cuda.cuda_options import device_uuid
from support.project import Project

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="simcuda needs Linux")

LIBRARY = """
    import torch

    class Double(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return 2 * x

        @staticmethod
        def backward(context, gradient):
            return 2 * gradient
"""
RANK = """
    import pathlib, torch

    total = torch.ones(2, device="cuda").sum()
    number = torch.cuda.get_device_properties(0).pci_bus_id
    pathlib.Path("seen").write_text(f"{torch.cuda.device_count()} {number} {total.device}")
"""
SUITE = """
    import os, subprocess, sys, torch, lib

    JOINED = "import torch; assert torch.ones(1, device='cuda:2').is_cuda"

    @pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
    def test_backward():
        assert torch.cuda.get_device_properties(2).multi_processor_count == 58
        x = torch.ones(1, device="cuda:2", requires_grad=True)
        lib.Double.apply(x).backward()
        assert x.grad == 2

    def test_torchrun():
        command = [sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1"]
        command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "rank.py"]
        subprocess.run(command, env={**os.environ, "CUDA_VISIBLE_DEVICES": "2,1"}, check=True)

    def test_own_pythonpath():
        subprocess.run([sys.executable, "-I", "-c", JOINED], env={**os.environ, "PYTHONPATH": "src"}, check=True)

    def test_child_that_does_not_join():
        code = "import ctypes, os; print(ctypes.CDLL('libcuda.so.1').cuInit(0), os.environ['CUDA_VISIBLE_DEVICES'])"
        with open("unjoined", "w") as output:
            subprocess.run([sys.executable, "-S", "-c", code], stdout=output, check=True)

    def test_naming_cuda():
        command = [sys.executable, "-m", "pytest", "-pharness", "--harness-backends=cuda", "--collect-only"]
        assert "cuda was named, but is not usable" in subprocess.run(command, capture_output=True, text=True).stderr
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A project, and the one run of its tests on three simulated GPUs, in an xdist worker."""
    folder = tmp_path_factory.mktemp("startup")
    project = Project(folder / "project", folder / "machine")
    project.declare(
        'backends = ["simcuda", "cuda"]\nsource = ["lib"]\nbackend.simcuda = {devices = 3, gpu = "l4"}'
    )
    project.write("lib/__init__.py", LIBRARY)
    project.write("rank.py", RANK)
    project.tests(SUITE)
    project.commit()
    options = ("--harness-backends=simcuda", "-n1", "--cov=lib", "--harness-out=out")
    ran = project.pytest(*options, env={"CUDA_VISIBLE_DEVICES": "7"})  # as a scheduler would set it
    return project, ran


def test_a_worker_has_the_declared_devices(finished):
    _, ran = finished
    assert ran.outcomes["test_backward"] == "passed", ran


def test_a_rank_of_torchrun_sees_the_devices_that_its_environment_selects(finished):
    project, ran = finished
    assert ran.outcomes["test_torchrun"] == "passed", ran
    assert (project.path / "seen").read_text() == "2 2 cuda:0"


def test_a_child_with_a_pythonpath_of_its_own_has_the_devices(finished):
    _, ran = finished
    assert ran.outcomes["test_own_pythonpath"] == "passed", ran


def test_a_child_without_simcuda_gets_no_real_gpu(finished):
    project, ran = finished
    assert ran.outcomes["test_child_that_does_not_join"] == "passed", ran
    status, visible = (project.path / "unjoined").read_text().split()
    assert status == "100"  # CUDA_ERROR_NO_DEVICE, from the stand-in driver
    assert visible.split(",") == [f"GPU-{device_uuid(number)}" for number in range(3)]


def test_cuda_stays_unusable_inside_it(finished):
    _, ran = finished
    assert ran.outcomes["test_naming_cuda"] == "passed", ran


def test_a_custom_backward_is_covered_in_a_figure_of_its_own(finished):
    project, _ = finished
    report = project.harness("report", "out", "--json").json
    assert report["coverage"] == {"simcuda": 100}
    assert "test_it.py::test_backward" in report["simulated_only"]


def test_its_coverage_does_not_reach_codecov(finished, codecov):
    project, _ = finished
    ran = project.harness("upload", "out", "--url", codecov.url, "--slug=own/repo")
    ran.refused(2, "only simcuda ran, and simulated coverage is not uploaded")
    assert codecov.posts == []
