"""Isolated cases."""

import re

import pytest

LIBRARY = "def f(n):\n    if n == 0:\n        return 'first'\n    if n == 19:\n        return 'last'\n"
ISOLATED = """
    import os, signal, sys, unittest, warnings
    import lib
    sys.touched = False

    def test_first(): sys.touched = True

    @pytest.fixture
    def broken(): raise OSError("in set-up")

    @isolated
    class TestA:
        def test_passes(self, device, tmp_path, request, record_property):
            assert not sys.touched and request.config.getoption("--own") == "given"
            warnings.warn("careful"), record_property("kept", 1), lib.f(0)
        def test_fails(self): print("said"); assert 1 == 2
        def test_skips(self): pytest.skip("own reason")
        @xfail_on(backend="cpu", reason="known")
        def test_xfails(self, device): assert False
        @xfail_on(backend="cpu", reason="known")
        def test_xpasses(self, device): pass
        def test_errors(self, broken): pass
        @pytest.mark.xfail
        def test_crashes(self): os.kill(os.getpid(), signal.SIGSEGV)
        def test_exits(self): os._exit(0)

    class TestB(DeviceTestCase, unittest.TestCase):
        @isolated
        @modes("eager")
        def test_unittest(self): assert not sys.touched and self.device.type == "cpu"

    def test_last(tmp_path_factory): assert sys.touched and tmp_path_factory.getbasetemp().exists()
"""


@pytest.mark.parametrize("options", [[], ["-n1"]])
def test_isolated_outcomes_come_back_as_they_were(faked, options):
    faked.write("lib/__init__.py", LIBRARY)
    faked.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--own')")
    faked.tests(ISOLATED)
    measure = ("--cov=lib", "--harness-out=out", "--junitxml=junit.xml", "--basetemp=tmp")
    ran = faked.pytest("--own=given", "--harness-backends=cpu", "-rs", *measure, *options)
    assert {
        case.rpartition("::test_")[2].removeprefix("test_"): status for case, status in ran.outcomes.items()
    } == {
        **dict.fromkeys(["first", "passes[cpu]", "unittest[cpu-eager]", "last"], "passed"),
        **dict.fromkeys(["fails", "xpasses[cpu]", "crashes", "exits"], "failed"),
        "skips": "skipped",
        "xfails[cpu]": "xfail",
        "errors": "error",
    }
    for text in (
        "assert 1 == 2",
        "\nsaid\n",
        "own reason",
        "killed by SIGSEGV",
        "in test_crashes",
        "UserWarning: careful",
    ):
        assert text in ran.out
    assert 'name="kept"' in (faked.path / "junit.xml").read_text()
    assert faked.harness("coverage", "out", "--json").json["total"]["missing"] == {"lib/__init__.py": [4, 5]}
    assert len(re.findall("test_", (faked.path / ".pytest_cache/v/cache/lastfailed").read_text())) == 10


def test_a_fresh_process_starts_where_warnings_are_errors(faked):
    faked.write("pytest.ini", "[pytest]\nfilterwarnings = error")
    faked.tests("@isolated\ndef test_a(): pass")
    # Found as usual, by its entry point. pytest-asyncio has a warning of its own.
    assert faked.run("pytest", "-pno:asyncio").passed().closing_line == "1 passed"


def test_a_child_that_exits_badly_after_its_case_fails_it(faked):
    faked.tests("""
        import atexit, os
        pytestmark = isolated

        def test_crashes(): atexit.register(os.abort)
        def test_exits(): atexit.register(os._exit, 3)
    """)
    ran = faked.pytest()
    assert ran.closing_line == "2 failed"
    assert "After the case, its process was killed by SIGABRT" in ran.out
    assert "After the case, its process exited with status 3" in ran.out


def test_a_timeout_shows_where_the_child_hangs_even_in_native_code(faked):
    faked.tests("""
        import ctypes, os, signal

        def stuck_here():
            os.kill(os.getppid(), signal.SIGALRM)  # the parent's time is up, however slow this machine is
            while True: ctypes.PyDLL(None).sleep(600)

        @isolated
        def test_hangs(): stuck_here()
        def test_next(): pass
    """)
    ran = faked.pytest("-ppytest_timeout", "--timeout=300")
    assert ran.outcomes == {"test_hangs": "failed", "test_next": "passed"}
    assert re.search(r'Timeout.*test_it.py", line \d+ in stuck_here\n.* in test_hangs', ran.out, re.DOTALL)
    assert "pluggy" not in ran.out.partition("FAILURES")[2]


def test_a_childs_notes_and_reruns_reach_the_parent(faked):
    faked.write(
        "conftest.py",
        """
        import os, pytest

        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_makereport(item):
            report = yield
            report.harness_some_note = getattr(item, "note", None)
            return report

        def pytest_runtest_logreport(report):
            if report.when == "call": print(f"<{report.outcome} {report.harness_some_note}>")
        """,
    )
    faked.tests("""
        tries = []

        @isolated
        def test_flaky(request):
            tries.append(1)
            request.node.note = len(tries)
            assert len(tries) == 2
    """)
    ran = faked.pytest("-ppytest_rerunfailures", "--reruns=1").passed()
    assert re.findall("<(.*?)>", ran.out) == ["rerun 1", "passed 2"]
    assert ran.closing_line == "1 passed, 1 rerun"
