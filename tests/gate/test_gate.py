"""The gate through the front door: real pytest runs and the real command. The other files hold the tables."""

import shutil

from support.machine import A100, T4


def test_all_is_well(ci):
    ci.job("cpu")
    ci.job("cuda")
    found = ci.gate("--strict", plan=["cpu", "cuda"])
    assert (found["ok"], found["verdict"], found["reasons"]) == (True, "PASSED: 3 passed", [])
    assert ci.gate(plan=["cpu", "cuda", "old:cpu"])["missing_jobs"] == ["old"]


def test_a_multi_gpu_test_fails_by_name_until_a_job_runs_it(ci):
    ci.project.tests("@requires_multi_gpu\ndef test_two(devices): pass")
    ci.job("cuda")
    found = ci.gate()
    assert (found["ok"], found["ran_nowhere"]) == (False, ["test_it.py::test_two[cuda]"])
    assert "test_two[cuda]: cuda (unmet): needs 2 devices" in ci.project.harness("report", "out").passed().out
    ci.project.machine.nvidia(T4, T4)
    ci.job("cuda", name="big")
    assert ci.gate()["ok"]


def test_a_gpu_job_without_its_gpu(ci):
    ci.job("cuda", env={"CUDA_VISIBLE_DEVICES": ""})
    assert "CUDA_VISIBLE_DEVICES" in ci.gate()["problems"][0]


def test_a_failure_is_hidden_by_no_pass_and_no_narrower_run(ci):
    ci.project.tests("import os\ndef test_a(device): assert 'BREAK' not in os.environ")
    ci.job("cuda", env={"BREAK": "1"})
    ci.job("cuda", name="other")
    ci.job("cuda", "-k", "plain")
    ci.job(None, name="cuda", env={"CUDA_VISIBLE_DEVICES": ""})
    found = ci.gate()
    assert (found["ok"], [failure["job"] for failure in found["failures"]]) == (False, ["cuda"])
    ci.job(None, name="cuda")
    assert ci.gate()["ok"]


def test_unnamed_records_replace_nothing(faked):
    faked.tests("import os\ndef test_a(): assert 'BREAK' not in os.environ")
    faked.pytest("--harness-out=out", env={"BREAK": "1"})
    faked.pytest("--harness-out=out").passed()
    faked.harness("report", "out", "--check").refused(1, "1 failed")


def test_a_later_attempt_wins_whatever_the_clocks_say(ci):
    ci.project.tests("import os\ndef test_a(): assert os.environ['GITHUB_RUN_ATTEMPT'] == '2'")
    for attempt in "21":
        ci.job("cpu", env={"GITHUB_RUN_ATTEMPT": attempt})
    assert ci.gate()["ok"]


def test_a_collection_error_stands_until_its_job_collects_the_module(ci):
    ci.project.write("test_it.py", "import missing")
    ci.job("cpu")
    ci.job("cpu", "test_base.py")
    found = ci.gate()
    assert (found["ok"], found["counts"]["errors"], found["failures"][0]["name"]) == (False, 1, "test_it.py")
    ci.project.tests("def test_a(): pass")
    ci.job("cpu")
    assert ci.gate()["ok"]


def test_a_killed_run(ci):
    ci.project.tests("import os\ndef test_kills(): os.kill(os.getpid(), 9)\ndef test_after(): pass")
    ci.job("cpu")
    found = ci.gate()
    assert (found["ok"], found["counts"]["passed"], found["counts"]["unfinished"]) == (False, 1, 2)


def test_shards_add_up_if_they_were_cut_alike(ci):
    ci.project.tests("def test_a(): pass")
    ci.job("cpu", "--harness-shard=1/2", name="one")
    ci.job("cpu", "--harness-shard=2/2", name="two")
    assert ci.gate("--strict")["ok"]
    shutil.copytree(ci.project.path / "out", ci.project.path / "earlier")
    ci.job("cpu", "--harness-shard=2/2", "--harness-durations=earlier", name="two")
    assert ci.gate()["problems"][0].startswith("the shards one and two were cut from different durations")


def test_what_is_always_skipped_fails_only_under_strict(ci):
    ci.project.tests("@pytest.mark.skip\ndef test_a(): pass")
    ci.project.write("test_optional.py", "import pytest\npytest.importorskip('missing')")
    ci.job("cuda")
    found = ci.gate()
    assert (found["ok"], found["skipped_everywhere"]) == (True, ["test_it.py::test_a", "test_optional.py"])
    assert not ci.gate("--strict")["ok"]
    ci.project.declare(ci.DECLARED + "ci.strict = true")
    assert not ci.gate()["ok"]


def test_a_backend_with_no_runner_or_a_deferred_one_passes(ci):
    ci.project.machine.nvidia()
    ci.job(None, name="cpu")
    for plan in (None, ["cpu"]):
        found = ci.gate("--strict", plan=plan)
        assert (found["ok"], found["no_runner"]) == (True, ["test_base.py::test_gpu[cuda]"])
    ci.project.declare(ci.DECLARED + 'backend.cuda = { runs-on = "gpu", when = "label:gpu" }')
    ci.job(None, name="cpu")
    found = ci.gate("--strict", plan=["cpu"])
    assert (found["ok"], found["deferred"]) == (True, ["test_base.py::test_gpu[cuda]"])


def test_allowed(ci):
    ci.project.tests("""
        pytestmark = requires_cuda
        @requires(devices=2)
        def test_by_name(device): pass
        @requires(capability="8.0")
        def test_by_need(device): pass
        @suppress_on(backend="cuda", reason="slow")
        def test_by_mark(device): pass
        @requires(memory="1TiB")
        def test_other_need(device): pass
    """)
    entries = (
        '"*::test_by_name[cuda]", "*::test_other_nee?[cuda]", { backend = "cuda", unmet = "capability" }'
    )
    ci.project.declare(f"{ci.DECLARED}allow-unrun = [{entries}]")
    ci.job("cuda")
    found = ci.gate()
    assert found["allowed"] == [f"test_it.py::test_by_{way}[cuda]" for way in ("mark", "name", "need")]
    assert found["ran_nowhere"] == ["test_it.py::test_other_need[cuda]"]
    assert found["warnings"] == ['allow-unrun: "*::test_other_nee?[cuda]" matches no unrun case']


def test_a_test_that_no_declared_backend_can_run(ci):
    ci.project.machine.nvidia(A100)
    ci.project.tests("@requires_rocm\ndef test_a(device): pass")
    ci.job("cuda")
    found = ci.gate()
    assert (found["ok"], found["ran_nowhere"]) == (False, ["test_it.py::test_a"])


def test_packages_do_not_collide(faked):
    for package, verdict in (("a", True), ("b", False)):
        faked.write(f"{package}/pytest.ini", "")
        faked.tests(f"def test_a(): assert {verdict}", f"{package}/test_it.py")
    faked.commit()
    for package in "ba":
        faked.pytest("--harness-out=../out", "--harness-job=same", cwd=package)
    found = faked.harness("report", "out", "--json").json
    assert (found["counts"]["passed"], found["failures"][0]["name"]) == (1, "b/test_it.py::test_a")
    assert found["failures"][0]["command"].startswith("cd b && pytest test_it.py::test_a")
