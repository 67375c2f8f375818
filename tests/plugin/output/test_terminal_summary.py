"""The causes that close pytest's output, and the commands that they give."""

import re
import shlex

import pytest

from support.machine import T4

LIBRARY = """
    import json

    def place(device):
        if device.type == "cuda":
            json.loads("")
"""


@pytest.fixture
def gpu(faked):
    faked.machine.nvidia(T4)
    faked.declare('backends = ["cpu", "cuda"]')
    faked.write("lib.py", LIBRARY)
    return faked


def without_plugins(line):
    """The tests load their plugins with -p, which the printed commands repeat."""
    return re.sub(r" -p\w+", "", line)


def causes_in(ran):
    """The lines from the heading of the causes to just before pytest's last."""
    lines = [without_plugins(line).strip("= ") for line in ran.out.splitlines()]
    [start] = [number for number, line in enumerate(lines) if re.match(r"\d+ failures? from", line)]
    return lines[start:-1]


def titles_in(ran):
    return [line.partition(". ")[2] for line in causes_in(ran) if re.match(r"\d\. ", line)]


@pytest.mark.parametrize("options", [[], ["-n2"], ["--tb=no"]], ids=["serial", "xdist", "no-tracebacks"])
def test_the_causes_come_last_and_are_those_of_the_report(gpu, options):
    gpu.tests(
        """
        import lib

        @pytest.mark.parametrize("n", range(20))
        def test_many(device, n):
            lib.place(device)

        @isolated
        def test_in_a_process_of_its_own(device):
            lib.place(device)

        def test_other(device):
            raise KeyError("eps")
        """
    )
    found = causes_in(gpu.pytest(*options, "--harness-out=out"))
    assert found == [
        "23 failures from 2 causes",
        "1. JSONDecodeError at lib.py:5: 21 cases on cuda; passes on cpu",
        "Expecting value: line 1 column 1 (char 0)",
        "pytest 'test_it.py::test_many[0-cuda]' --harness-backends cuda",
        "2. KeyError at test_it.py:15: 2 cases on cpu, cuda",
        "'eps'",
        "pytest 'test_it.py::test_other[cpu]' --harness-backends cpu",
    ]
    report = gpu.harness("report", "out").out.partition("\n\n")[0]
    assert [without_plugins(line).strip(": ") for line in report.splitlines()] == found


def test_a_green_run_has_no_causes(gpu):
    gpu.tests("def test_a(device): pass\n@pytest.mark.xfail\ndef test_b(device): assert False")
    assert "cause" not in gpu.pytest().passed().out.partition("collected")[2]


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="subtests came with pytest 9")
def test_each_kind_of_failure_is_placed_in_the_projects_own_code(gpu):
    gpu.write(".venv/lib/site-packages/theirs.py", "def f():\n    raise ValueError")
    gpu.write("test_syntax.py", "\nx = 1\ndef f(:\n")
    gpu.write("test_import.py", "import absent")
    gpu.tests(
        """
        import sys
        sys.path.append(".venv/lib/site-packages")
        import theirs

        class Unprintable(Exception):
            __str__ = None

        def test_dependency():
            theirs.f()

        def test_subtest(subtests):
            with subtests.test():
                raise Unprintable

        @requires_cuda
        @pytest.mark.xfail(strict=True)
        def test_passes():
            pass
        """
    )
    ran = gpu.pytest("--continue-on-collection-errors", "--harness-out=out")
    assert titles_in(ran) == [
        "ModuleNotFoundError at test_import.py:1: 1 case",
        "SyntaxError at test_syntax.py:2: 1 case",
        "UnexpectedPass: 1 case on cuda",
        "Unprintable at test_it.py:16: 1 case on cpu",
        "ValueError at test_it.py:12: 1 case on cpu",
    ]
    report = gpu.harness("report", "out").out
    assert [title for title in titles_in(ran) if f" {title}\n" not in report] == []


def test_tests_that_lack_the_same_fixture_are_one_cause(gpu):
    gpu.tests("def test_a(device, mocker): pass\ndef test_b(mocker): pass")
    assert causes_in(gpu.pytest())[:3] == [
        "3 failures from 1 cause",
        "1. FixtureLookupError: 3 cases on cpu, cuda",
        "fixture 'mocker' not found",
    ]


@pytest.mark.parametrize("options", [[], ["--doctest-continue-on-failure"]])
def test_doctests_are_placed_on_their_failing_example(gpu, options):
    gpu.write("maths.py", 'def one():\n    """\n    >>> 1\n    2\n    """\n\n\ndef two():\n    ">>> 1 / 0"\n')
    gpu.write("guide.md", "Text\n\n>>> 1\n2\n")
    gpu.write("more.md", ">>> import lib\n>>> lib.place(None)\n")
    gpu.tests("def test_a(device): pass")
    ran = gpu.pytest("--doctest-modules", "--doctest-glob=*.md", *options)
    assert "expected '2', got '1'" in causes_in(ran)
    assert titles_in(ran) == [
        "AttributeError at lib.py:4: 1 case on cpu",
        "DocTestFailure at guide.md:3: 1 case on cpu",
        "DocTestFailure at maths.py:3: 1 case on cpu",
        "ZeroDivisionError at maths.py:9: 1 case on cpu",
    ]


def test_each_printed_command_runs_its_case_again(gpu):
    gpu.write("maths.py", 'def one():\n    """\n    >>> 1\n    2\n    """\n')
    gpu.write("guide.md", ">>> 1 / 0\n")
    gpu.tests(
        """
        import lib

        @pytest.mark.parametrize("name", ["##[error]it's $HOME"])
        def test_a(device, name):
            lib.place(device)
        """
    )
    ran = gpu.pytest("--doctest-modules", "--doctest-glob=*.md", "--harness-out=out")
    commands = [line for line in causes_in(ran) if line.startswith("pytest ")]
    causes = gpu.harness("report", "out", "--json").json["causes"]
    assert (len(commands), "##[" in "".join(commands)) == (3, False)
    for command, cause in zip(commands, causes, strict=True):
        for each in {command, cause["command"]}:
            again = gpu.pytest(*shlex.split(each)[1:])
            assert again.closing_line == "1 failed"
            assert f"FAILED {cause['cases'][0]}" in again.out


def test_the_command_works_from_the_folder_where_pytest_was_started(gpu):
    gpu.write("pytest.ini", "[pytest]")  # pytest 8.0 takes no root from a pyproject.toml without its table
    gpu.tests("@requires_cuda\ndef test_a(device): assert False", "tests/test_it.py")
    command = causes_in(gpu.pytest(cwd="tests"))[-1]
    assert command == "pytest 'test_it.py::test_a[cuda]' --harness-backends cuda"
