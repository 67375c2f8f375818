"""A pull request that runs only what it can reach, through real pytest runs and the real commands."""

import shutil
import zipfile

import pytest

from accel_harness.records.checkout import Checkout
from accel_harness.selection.baseline import read_baseline
from accel_harness.selection.carry_over import write_record_if_nothing_to_run
from support.pipeline import ci  # noqa: F401

LIBRARY = """
    import torch

    def changed():
        return 1

    def on_gpu(device):
        if device.type == "cuda":
            return torch.tensor([[1.0]], device)
"""
SUITE = """
    import os, lib
    def test_changed(): lib.changed()
    def test_gpu(device): lib.on_gpu(device)
    @pytest.mark.parametrize("n", "abcd")
    def test_more(n): assert n != os.environ.get("BROKEN")
"""
MEASURED = ("--cov=lib", "--cov-branch", "--cov-report=")
SELECTED = (*MEASURED, "--harness-baseline=out-base")


@pytest.fixture
def pull(ci, request):  # noqa: F811
    """A project with a baseline in out-base, and a commit since then that changes one function."""
    project = ci.project
    (project.path / "test_base.py").unlink()
    project.declare(ci.DECLARED + 'backend.cuda.select = "changed"')
    project.write("lib.py", LIBRARY)
    project.tests(SUITE)
    project.commit()
    ci.job("cuda", *MEASURED, *getattr(request, "param", ())).passed()
    (project.path / "out").rename(project.path / "out-base")
    project.write("lib.py", LIBRARY.replace("return 1", "one = 1\n        return one"))
    project.commit()
    return ci


@pytest.mark.parametrize(("pull", "options"), [((), ()), (("-n2",), ("-n1",))], indirect=["pull"])
def test_it_runs_what_the_change_reaches_and_the_gate_checks_the_rest(pull, options):
    project = pull.project
    chosen = project.harness("select", "out-base", "--backend=cuda", "--json").passed().json
    why = "changed changed in lib.py"
    assert chosen["selected"] == [{"reason": why, "count": 1, "cases": ["test_it.py::test_changed"]}]
    assert "1 test would run" in project.harness("select", "out-base", "--backend=cuda").out

    ran = pull.job("cuda", *SELECTED, *options).passed()
    assert ran.outcomes == {"test_changed": "passed"}
    assert "5 of 6 tests left out as unaffected" in ran.out
    assert f"1 selected: {why}" in ran.out

    found = pull.gate(
        "--strict",
        "--require=cuda",
        "--baseline=out-base",
        "--html=out/page",
        "--junit=out/junit",
        plan=["cuda"],
    )
    assert sorted(found["unaffected"]) == sorted(chosen["unaffected"])
    assert (found["ok"], found["lost"]) == (True, [])
    assert found["backends"]["cuda"] == {"executed": 1, "used_device": 0, "at_limit": 0}
    assert "give --baseline" in pull.gate()["problems"][0]

    shutil.rmtree(project.path / "out")
    pull.job("cuda", *MEASURED).passed()
    assert found["coverage"] == pull.gate()["coverage"]


def test_shards_divide_what_is_left(pull):
    pull.project.tests(SUITE + "    def test_new(): pass")
    for number in "12":
        assert len(pull.job("cuda", *SELECTED, f"--harness-shard={number}/2", name=number).outcomes) == 1
    assert pull.gate("--strict", "--baseline=out-base")["ok"]


@pytest.mark.parametrize("options", [("--harness-baseline=absent", *MEASURED), (*SELECTED, "-Wignore")])
def test_with_no_baseline_that_fits_everything_runs(pull, options):
    ran = pull.job("cuda", *options).passed()
    assert (len(ran.outcomes), "the baseline has no finished run of cuda" in ran.out) == (6, True)


def test_a_full_run_names_what_selection_would_have_missed(pull):
    pull.job("cuda", *MEASURED, env={"BROKEN": "b"})
    notices = pull.gate("--baseline=out-base")["notices"]
    assert notices == ["selection would have missed test_it.py::test_more[b], which failed in cuda"]


def test_a_job_with_nothing_to_run_needs_no_pytest(pull):
    project = pull.project
    checkout = Checkout.around(project.path)
    baseline = read_baseline(project.path / "out-base", checkout)
    assert write_record_if_nothing_to_run(baseline, "cuda", checkout, project.path / "out") is None
    project.write("lib.py", LIBRARY)
    project.write("README.md", "more")
    project.commit()
    assert write_record_if_nothing_to_run(baseline, "other", checkout, project.path / "out") is None
    assert write_record_if_nothing_to_run(baseline, "cuda", checkout, project.path / "out")
    found = pull.gate("--strict", "--baseline=out-base", plan=["cuda"])
    assert (found["ok"], len(found["unaffected"]), found["coverage"]["cuda"] > 80) == (True, 6, True)


def test_a_project_that_does_not_ask_for_it_pays_nothing(ci):  # noqa: F811
    ci.project.tests(
        "import sys\ndef test_a(): assert not (sys.getprofile() or 'accel_harness.selection' in sys.modules)"
    )
    ci.project.commit()
    command = ci.project.pytest_command(
        "--cov=.", "--harness-out=out", "--harness-backends=cuda", "--harness-baseline=out"
    )
    ci.project.run(*command).passed()
    assert not list(ci.project.path.glob("out/*.reach"))


def test_what_torch_compiles_by_itself_and_an_id_with_a_secret(project):
    project.declare('backends = "cpu"\nbackend.cpu.select = "changed"')
    project.write("lib.py", "def up(x): return x + 1\ndef down(x): return x - 1")
    project.tests("""
        import os, torch, lib
        def test_cond(): torch.cond(torch.tensor(True), lib.up, lib.down, (torch.ones(1),))
        @pytest.mark.parametrize("token", [os.environ["HF_TOKEN"]])
        def test_secret(token): pass
        def test_other(): pass
    """)
    project.write("preload.py", "import torch._dynamo")  # which takes ten times as long while it is traced
    project.commit()
    project.pytest("-ppreload", "--cov=lib", "--harness-out=out", env={"HF_TOKEN": "made-up-token"}).passed()
    project.write("lib.py", "def up(x): return x + 2\ndef down(x): return x - 1")
    assert project.harness("select", "out", "--backend=cpu", "--json").json["unaffected"] == [
        "test_it.py::test_other"
    ]
    [path] = project.path.glob("out/*.reach")
    assert b"made-up-token" not in zipfile.ZipFile(path).read("reach.json")
