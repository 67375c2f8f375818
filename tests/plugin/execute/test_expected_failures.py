"""A backend's file of known failures, through pytest and the commands."""

import pytest

from support.machine import T4

SUITE = """
    import lib

    @pytest.fixture
    def model(device):
        lib.place(device, "model")

    @pytest.mark.parametrize("name", ["a # 1", "fine"])
    def test_call(device, name):
        lib.place(device, name)

    def test_setup(model):
        pass

    @isolated
    def test_alone(device):
        lib.place(device, "alone")
"""
LISTED = ["test_alone[cuda]", "test_call[a # 1-cuda]", "test_setup[cuda]"]


@pytest.fixture
def gpu(faked):
    faked.machine.nvidia(T4)
    faked.declare(
        """
        backends = ["cpu", "cuda"]

        [tool.harness.backend.cuda]
        known-failures = "known.txt"
        """
    )
    return faked


def break_on_cuda(project, *names):
    source = f"""
        def place(device, name):
            if device.type == "cuda" and name in {names!r}:
                raise RuntimeError("two devices")
            __import__("torch").tensor([[1.0]], device)
    """
    project.write("lib.py", source)


def list_as_known(project, *cases):
    project.write("known.txt", "".join(f"test_it.py::{case}\n" for case in cases))


def rewrite_the_list(project):
    return project.harness("known-failures", "out", "--backend=cuda", "--json").passed().json


@pytest.mark.parametrize("options", [[], ["-n1"]], ids=["serial", "xdist"])
def test_a_suite_with_old_bugs_turns_green_and_can_only_get_better(gpu, options):
    options = [*options, "--harness-out=out", "--harness-job=gpu"]
    gpu.tests(SUITE)
    break_on_cuda(gpu, "a # 1", "model", "alone")
    red = gpu.pytest(*options)
    assert (red.status, red.closing_line) == (1, "2 failed, 5 passed, 1 error")
    assert "harness: known.txt does not exist" in red.out

    assert rewrite_the_list(gpu)["added"] == [f"test_it.py::{case}" for case in LISTED]
    green = gpu.pytest(*options).passed()
    assert (green.closing_line, sorted(green.cases("xfail"))) == ("5 passed, 3 xfailed", LISTED)
    report = gpu.harness("report", "out", "--strict").passed()
    for text in (green.out, report.out):
        assert "3 known failures from 1 cause" in text
        assert "RuntimeError at lib.py:3: 3 cases on cuda; passes on cpu" in text

    break_on_cuda(gpu, "a # 1", "model", "fine")  # one bug is fixed, and one is new
    red = gpu.pytest(*options)
    assert (red.status, red.cases("failed")) == (1, ["test_call[fine-cuda]", "test_alone[cuda]"])
    assert "passed, but is listed as a known failure; remove line 6 of known.txt" in red.out
    report = gpu.harness("report", "out", "--check", "--json")
    errors = [cause["error"] for cause in report.json["causes"]]
    assert (report.status, errors) == (1, ["FixedKnownFailure", "RuntimeError"])
    changes = rewrite_the_list(gpu)
    assert changes["added"] == ["test_it.py::test_call[fine-cuda]"]
    assert changes["removed"] == ["test_it.py::test_alone[cuda]"]


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="subtests came with pytest 9")
def test_a_listed_case_is_expected_to_fail_however_it_fails(gpu):
    gpu.tests(
        """
        import os, unittest
        pytestmark = requires_cuda

        @pytest.fixture
        def untidy():
            yield
            raise OSError

        def test_one_subtest(subtests):
            for n in range(3):
                with subtests.test(n=n):
                    assert n != 1

        def test_no_subtest(subtests):
            with subtests.test():
                pass

        class TestOld(unittest.TestCase):
            def test_unittest(self):
                self.fail()

        def test_call_and_teardown(untidy):
            assert False

        def test_teardown_alone(untidy):
            pass

        @pytest.mark.xfail(strict=False)
        def test_passes_under_its_own_mark():
            pass

        def test_skips():
            pytest.skip()

        @isolated
        def test_crashes():
            os._exit(3)
        """
    )
    list_as_known(gpu, *gpu.ids())
    assert gpu.pytest("--harness-out=out").status == 1
    results = [line for line in gpu.record() if line["type"] == "result"]
    assert {line["id"].rpartition("::")[2]: line["outcome"] for line in results} == {
        "test_one_subtest": "xfailed",
        "test_no_subtest": "failed",
        "test_unittest": "xfailed",
        "test_call_and_teardown": "xfailed",
        "test_teardown_alone": "failed",
        "test_passes_under_its_own_mark": "failed",
        "test_skips": "skipped",
        "test_crashes": "xfailed",
    }


def test_a_crash_can_be_listed_unless_it_takes_a_worker_down(gpu):
    gpu.tests(
        """
        import os
        pytestmark = requires_cuda

        @isolated
        def test_alone():
            os._exit(3)

        def test_in_worker():
            os._exit(3)
        """
    )
    gpu.pytest("-n1", "--harness-out=out")
    changes = rewrite_the_list(gpu)
    assert changes["added"] == ["test_it.py::test_alone"]
    assert changes["warnings"] == [
        "1 case did not finish, and cannot be listed; the first is test_it.py::test_in_worker"
    ]


def test_the_list_excuses_nothing_on_another_backend_or_under_runxfail(gpu):
    gpu.tests("def test_a(device): assert False\ndef test_plain(): assert False")
    list_as_known(gpu, "test_a[cpu]", "test_a[cuda]", "test_plain")
    assert gpu.pytest().outcomes == {"test_a[cpu]": "failed", "test_a[cuda]": "xfail", "test_plain": "failed"}
    assert gpu.pytest("--harness-backends=cuda").passed().cases("xfail") == ["test_a[cuda]", "test_plain"]
    assert gpu.pytest("--runxfail").closing_line == "3 failed"


@pytest.mark.parametrize(
    ("options", "warnings"),
    [([], 1), (["-n2"], 1), (["-k", "test_a"], 1), (["test_it.py::test_a"], 0)],
    ids=["serial", "xdist", "deselected", "one-test"],
)
def test_a_line_that_matches_no_case_warns_once(gpu, options, warnings):
    gpu.tests("def test_a(device): pass\n@requires_cuda\ndef test_b(device): assert False")
    list_as_known(gpu, "test_b[cuda]", "test_renamed[cuda]")
    lines = gpu.pytest(*options).passed().out.splitlines()
    expected = "harness: known.txt:2: no case has the id test_it.py::test_renamed[cuda]"
    assert [line for line in lines if "known.txt" in line] == [expected] * warnings


@pytest.mark.parametrize("options", [[], ["-n1"]], ids=["serial", "xdist"])
def test_a_file_that_cannot_be_read_stops_the_run(gpu, options):
    gpu.tests("def test_a(device): pass")
    (gpu.path / "known.txt").write_text("test_it.py::test_a[cuda]", encoding="utf-16")
    gpu.pytest(*options).refused(4, "known.txt: not UTF-8")
