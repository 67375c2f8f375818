"""A failure that goes away, and a run that never ends, through real pytest runs."""

import signal
import subprocess
import time

import pytest

FAILS_ONCE = """
    import pathlib
    def test_steady(): pass
    def test_flaky():
        marker = pathlib.Path("out/tried")
        if not marker.exists():
            marker.touch()
            raise TimeoutError("too slow")
"""
HANGS = """
    import pathlib, re
    def spin():
        pathlib.Path("hanging").touch()
        while True: re.match(r"(a+)+$", "a" * 60 + "b")  # in native code
    def test_before(): pass
    def test_hangs(): spin()
    def test_after(): pass
    def test_last(): pass
"""
RECORDED = ("--harness-out=out", "--harness-job=cpu")


@pytest.mark.parametrize("way", ["plugin", "job"])
def test_a_flake_passes_and_is_named_in_every_format(faked, way):
    faked.tests(FAILS_ONCE)
    if way == "plugin":
        ran = faked.pytest(*RECORDED, "-prerunfailures", "--reruns=1").passed()
        assert "flaky: test_it.py::test_flaky: TimeoutError at test_it.py:10" in ran.out
    else:
        faked.pytest(*RECORDED)
        faked.pytest(*RECORDED).passed()
    found = faked.harness("report", "out", "--check", "--json").passed().json
    assert (found["verdict"], found["flaky"]) == (
        "PASSED: 2 passed; 1 flaky on cpu",
        ["test_it.py::test_flaky"],
    )
    assert found["flaky_failures"][0]["location"] == "test_it.py:10"
    files = ("page", "junit", "markdown")
    options = ("--html=page", "--junit=junit", "--markdown=markdown")
    shown = faked.harness("report", "out", *options, env={"GITHUB_ACTIONS": "true"}).out
    assert "::warning file=test_it.py,line=10,title=Flaky" in shown
    for text in (shown, *((faked.path / name).read_text() for name in files)):
        assert "TimeoutError at test_it.py:10" in text
        assert "too slow" in text


@pytest.mark.parametrize("mended_by", ["an edit", "an option"])
def test_a_mended_failure_is_no_flake(faked, mended_by):
    faked.tests(FAILS_ONCE)
    faked.pytest(*RECORDED)
    if mended_by == "an edit":
        faked.tests(FAILS_ONCE + "    # mended")
    faked.pytest(*RECORDED, *(["-Wignore"] if mended_by == "an option" else [])).passed()
    assert faked.harness("report", "out", "--check", "--json").passed().json["flaky"] == []


def test_a_question_mark_holds_a_flake_and_another_error_is_reported(faked):
    faked.declare('backends = "cpu"\nbackend.cpu.known-failures = "known.txt"')
    faked.tests(FAILS_ONCE)
    faked.write("known.txt", "## KeyError at test_it.py:3\n## 'a'\n? test_it.py::test_flaky  # mine\n")
    notice = "listed as a known failure for KeyError in test_it.py, but now fails with TimeoutError at test_it.py:10"
    first = faked.pytest(*RECORDED).passed()
    assert (first.closing_line, notice in first.out) == ("1 passed, 1 xfailed", True)
    assert f"test_it.py::test_flaky: {notice}" in faked.harness("report", "out", "--json").json["notices"]
    assert faked.pytest(*RECORDED).closing_line == "2 passed"
    assert faked.harness("report", "out", "--check", "--json").passed().json["notices"] == []
    faked.harness("known-failures", "out", "--backend=cpu").passed()
    assert "? test_it.py::test_flaky  # mine" in (faked.path / "known.txt").read_text()


def assert_names_the_hang(project):
    stopped, never_began = project.harness("report", "out", "--json").json["causes"]
    assert (stopped["error"], stopped["cases"]) == ("Stopped", ["test_it.py::test_hangs"])
    assert "test_it.py::test_hangs" in stopped["command"]
    assert never_began["cases"] == ["test_it.py::test_after", "test_it.py::test_last"]
    return stopped["location"]


@pytest.mark.parametrize(
    ("stop", "location"),
    [(signal.SIGTERM, "test_it.py:7"), (signal.SIGINT, "test_it.py:7"), (signal.SIGKILL, None)],
)
def test_a_signal_names_the_case_that_was_running(faked, stop, location):
    faked.tests(HANGS)
    command = faked.pytest_command(*RECORDED)
    env = faked.env | {"TMPDIR": str(faked.path)}
    with subprocess.Popen(
        command,
        cwd=faked.path,
        env=env,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        while not (faked.path / "hanging").exists():
            assert process.poll() is None
            time.sleep(0.05)
        time.sleep(0.3)
        process.send_signal(stop)
    assert assert_names_the_hang(faked) == location


def test_so_does_pytest_timeout(faked):
    faked.tests(
        HANGS.replace("while True: re.match", "__import__('time').sleep(600); re.match").replace(
            "def test_hangs", "@pytest.mark.timeout(0.5, method='thread')\n    def test_hangs"
        )
    )
    faked.pytest(*RECORDED, "-ptimeout")
    assert assert_names_the_hang(faked) == "test_it.py:7"


def test_a_run_that_ends_leaves_no_stack(faked):
    faked.tests("def test_a(): pass")
    faked.pytest(*RECORDED, "-n1").passed()
    assert [path.suffix for path in faked.path.glob("out/*")] == [".jsonl"]
