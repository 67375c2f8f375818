"""What becomes of a case that meets a simulator's limit or finding, whatever it does with the error."""

import pytest

HELPERS = """
    import contextlib, torch

    def limit(): torch.cuda.current_blas_handle()

    def swallow(action):
        with contextlib.suppress(Exception): action()

    def race():
        x = torch.zeros(4, device="cuda")
        with torch.cuda.stream(torch.cuda.Stream()): x.add_(1)
"""
SUITE = """
    import multiprocessing, unittest, torch
    from helpers import limit, race, swallow

    def test_fine(): torch.ones(1).cuda()

    def test_race_caught(): swallow(race)
    def test_race_expected():
        with pytest.raises(RuntimeError): race()
    def test_race_then_skip(): swallow(race); pytest.skip("never mind")
    def test_race_then_limit(): swallow(race); limit()
    @pytest.mark.xfail(strict=True)
    def test_race_xfail(): swallow(race)

    def test_limit(): limit()
    def test_limit_caught(): swallow(limit)
    def test_limit_expected():
        with pytest.raises(Exception): limit()
    def test_limit_then_failure(): swallow(limit); assert False, "the fallback is wrong"
    @pytest.mark.xfail(strict=True)
    def test_limit_xfail(): limit()
    def test_limit_in_torchscript():
        @torch.jit.script
        def quantize(x: torch.Tensor): return torch.quantize_per_tensor(x, 0.1, 0, torch.quint8)
        with pytest.raises(RuntimeError): quantize(torch.ones(2).cuda())

    @pytest.fixture
    def before(): swallow(limit)
    def test_limit_in_setup(before): pass
    @pytest.fixture
    def after(): yield; limit()
    def test_limit_in_teardown(after): pass
    def test_failure_then_limit_in_teardown(after): assert False

    @pytest.fixture(scope="module")
    def shared(): swallow(limit)
    @pytest.mark.parametrize("n", "12")
    def test_limit_in_shared_fixture(shared, n): pass

    def test_failure_then_limit_in_finally():
        try: torch.ones(2).cuda() + torch.ones(2)
        finally: limit()
    def test_other_failure_then_limit():
        try: torch.ones(2).cuda().numpy()
        finally: limit()
    def test_limit_in_a_handler():
        try: {}["missing"]
        except KeyError: limit()

    class TestCleanUp(unittest.TestCase):
        def tearDown(self): limit()
        def test_failure_then_limit(self): self.fail()
        def test_limit(self): pass

    def test_typo(): torch._C._cuda_getCurrentRawStreem(0)
    def test_own_error(): raise RuntimeError("Found no NVIDIA driver on your system")
    def test_fine_again(): pass
"""


def run_on_simcuda(project, *options):
    project.write("helpers.py", HELPERS)
    ran = project.pytest("--harness-backends=simcuda", "--harness-out=out", *options)
    results = [line for line in project.record() if line["type"] in ("result", "collect")]
    return ran, {line["id"].removeprefix("test_it.py::"): line for line in results}


def outcome(line):
    if line.get("at_limit"):
        assert (line["outcome"], line.get("executed", False)) == ("skipped", False)
        return "limit"
    return line["outcome"]


@pytest.mark.filterwarnings("ignore")
def test_each_way_to_meet_one(project):
    project.tests(SUITE)
    _, results = run_on_simcuda(project)
    expected = {}
    for name in results:
        expected[name] = "limit" if "test_limit" in name else "failed"
    expected |= {"test_fine": "passed", "test_fine_again": "passed", "test_race_xfail": "xfailed"}
    assert len(results) == 25
    assert {name: outcome(line) for name, line in results.items()} == expected
    assert results["test_race_caught"]["raised"]["location"] == "helpers.py:10"
    assert results["test_other_failure_then_limit"]["raised"]["type"] == "TypeError"
    assert "the fallback is wrong" in results["test_limit_then_failure"]["text"]


def test_at_import_and_in_other_processes(project):
    imports = "from helpers import *\n"
    project.write("test_stops.py", imports + "limit()\ndef test_a(): pass")
    project.write("test_catches.py", imports + "swallow(limit)\ndef test_a(): pass")
    project.write("test_races.py", imports + "swallow(race)\ndef test_a(): pass")
    project.write("probes.py", imports + "swallow(limit)")
    project.tests("""
        import subprocess, sys, probes

        def test_beside_a_library_that_probes(): pass

        def test_child():
            code = "from helpers import *; swallow(race)"
            subprocess.run([sys.executable, "-c", code], check=True)
    """)
    ran, results = run_on_simcuda(project, "--continue-on-collection-errors")
    assert {name: outcome(line) for name, line in results.items()} == {
        "test_stops.py": "limit",
        "test_catches.py::test_a": "limit",
        "test_races.py": "error",
        "test_beside_a_library_that_probes": "passed",
        "test_child": "failed",
    }
    assert results["test_child"]["allocated"] is True
    assert "harness: outside any test: simcuda cannot" in ran.out
    report = project.harness("report", "out", "--json").json
    assert report["at_limit"] == ["test_catches.py::test_a", "test_stops.py"]
    assert report["backends"]["simcuda"] == {"executed": 2, "used_device": 1, "at_limit": 2}
    assert all("--harness-backends simcuda" in failure["command"] for failure in report["failures"])
