"""What simcuda's runs count for, in coverage, in a patch, on Codecov and at the gate. The runs are real."""

import functools
import shutil
import sys
from xml.etree import ElementTree

import pytest

from support.plans import plan_text
from support.project import Project
from support.records import harness

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="simcuda needs Linux")

LIBRARY = """
    import torch

    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad * 2

    def double(x):
        if x.is_cuda:
            return Double.apply(x)
        return x + x

    def fused(x):  # harness: cuda
        return x.cuda()
"""
ONLY_ON_A_GPU = [6, 10, 14]
OWNED_BY_CUDA = [17, 18]
SUITE = """
    import pytest, torch, lib

    def test_host():
        lib.double(torch.ones(1))

    @pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    def test_by_hand():
        lib.double(lib.fused(torch.ones(1)).requires_grad_()).sum().backward()
"""
FILE = "lib/__init__.py"


def record(project, backend):
    options = (f"--harness-backends={backend}", f"--harness-job={backend}", f"--harness-out=out/{backend}")
    project.pytest("--cov=lib", "--cov-report=", *options).passed()


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A commit that adds the library, with the records of a cpu job and of a simcuda job."""
    folder = tmp_path_factory.mktemp("simcuda")
    project = Project(folder / "project", folder / "machine")
    project.harness = functools.partial(harness, project)
    project.declare('backends = ["cpu", "simcuda"]')
    project.commit()
    project.write(FILE, LIBRARY)
    project.write("test_it.py", SUITE)
    project.commit()
    record(project, "cpu")
    record(project, "simcuda")
    return project


@pytest.fixture
def counted(recorded, project):
    """The same records, under a declaration that counts simcuda's coverage."""
    shutil.copytree(recorded.path, project.path, dirs_exist_ok=True)
    project.declare('backends = ["cpu", "simcuda"]\nbackend.simcuda.count-coverage = true')
    return project


def uploads(project, *arguments):
    """The missed lines in each report that would be sent."""
    ran = project.harness("upload", *arguments, "--dry-run", "--json", "--slug=owner/name").passed()
    missed = {}
    for upload in ran.json["uploads"]:
        lines = ElementTree.parse(project.path / upload["file"]).iter("line")
        missed[upload["flag"]] = [int(line.get("number")) for line in lines if line.get("hits") == "0"]
    return missed


def test_its_own_figure_takes_in_cudas_lines_and_a_custom_backward(recorded):
    found = recorded.harness("coverage", "out", "--json").passed().json
    own, total = found["backends"]["simcuda"], found["total"]
    assert (own["missing"], own["statements"]) == ({FILE: []}, total["statements"] + len(OWNED_BY_CUDA))
    assert (total["missing"], found["unmeasured"]) == ({FILE: ONLY_ON_A_GPU}, {FILE: OWNED_BY_CUDA})


def test_a_changed_line_that_only_it_reached_is_missed_and_says_so(recorded):
    found = recorded.harness("patch", "out", "--base=HEAD~1", "--json").passed().json
    assert found["missed_lines"] == {FILE: ONLY_ON_A_GPU}
    assert found["simulated_only_lines"] == {"simcuda": {FILE: [*ONLY_ON_A_GPU, 18]}}
    ran = recorded.harness("patch", "out", "--base=HEAD~1", "--target=100")
    ran.refused(1, "Added line #L14 ran only on simcuda, which is a simulation")
    recorded.harness("patch", "out/simcuda", "--base=HEAD~1").refused(2, "only simcuda ran")


def test_by_default_it_never_reaches_codecov(recorded):
    assert uploads(recorded, "out") == {"cpu": ONLY_ON_A_GPU}
    recorded.harness("upload", "out/simcuda", "--dry-run", "--slug=owner/name").refused(2, "only simcuda ran")


def test_count_coverage_puts_it_in_the_total_the_patch_and_codecov(counted):
    records = ("out", "--commit=HEAD")
    found = counted.harness("coverage", *records, "--json").passed().json
    assert (found["total"]["percent"], found["unmeasured"]) == (100, {})
    counted.harness("patch", *records, "--base=HEAD~1", "--target=100").passed()
    assert uploads(counted, *records) == {"cpu": ONLY_ON_A_GPU, "simcuda": []}


def test_a_test_that_only_it_ran_passes_and_is_named_in_the_verdict(recorded):
    found = recorded.harness("report", "out", "--strict", "--json").passed().json
    assert found["simulated_only"] == ["test_it.py::test_by_hand"]
    assert found["verdict"] == "PASSED: 3 passed, 1 skipped; 1 ran only in simulation, on simcuda"


def test_it_never_satisfies_a_planned_gpu_job_nor_require(recorded, tmp_path):
    plan = tmp_path / "plan.json"
    plan.write_text(plan_text("simcuda:cuda"))
    recorded.harness("report", "out", "--check", "--plan", plan).refused(1, "is a cuda job, but ran simcuda")
    found = recorded.harness("report", "out", "--require=cuda", "--json").json
    assert (found["ok"], found["ran_nowhere"]) == (False, ["test_it.py::test_by_hand"])
