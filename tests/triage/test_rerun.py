import subprocess

import pytest

from accel_harness.records.lines import Invocation
from accel_harness.text import one_line
from accel_harness.triage.rerun import Rerun


def rerun_command(node, folder=".", package=None, takeover=(), options=(), env=None, **more):
    return Rerun(Invocation(folder, options, env or {}), package or folder, takeover).command(node, **more)


@pytest.mark.parametrize(
    ("node", "options", "command"),
    [
        ("a.py::test_a", {}, "pytest a.py::test_a"),
        ("", {"folder": "libs/a b"}, "cd 'libs/a b' && pytest"),
        (
            "tests/a.py::b[../c]",
            {"folder": "lib/tests", "package": "lib", "options": ("--device", "a b"), "env": {"A": "$1"}},
            "cd lib/tests && A='$1' pytest 'a.py::b[../c]' --device 'a b'",
        ),
        ("-a.py::test_a", {"known": True}, "pytest ./-a.py::test_a --runxfail"),
        (
            "test_a.py::test_a[0.5]",
            {"backend": "sim"},
            "pytest 'test_a.py::test_a[0.5]' --harness-backends sim",
        ),
        (
            "a.py::test_a",
            {"mode": "export", "takeover": ["device", "dev"]},
            "pytest a.py::test_a --harness-modes export --harness-takeover --harness-takeover-arg dev",
        ),
        ("lib/a.py::lib.a.f", {}, "pytest lib/a.py::lib.a.f --doctest-modules"),
        ("a.py::a", {}, "pytest a.py::a --doctest-modules"),
        ("test_a.py::test_a", {"error": "DocTestFailure"}, "pytest test_a.py::test_a --doctest-modules"),
        ("docs/a.md::a.md", {}, "pytest docs/a.md::a.md --doctest-glob=a.md"),
    ],
)
def test_commands(node, options, command):
    assert rerun_command(node, **options) == command


@pytest.mark.parametrize("parameter", ["##[error]x", "it's $HOME `x` !!", "a\nb\x1b[31m\u2028", "é\\n"])
def test_a_shell_reads_the_printed_id_back(parameter):
    node = f"a.py::test_a[{parameter}]"
    printed = one_line(rerun_command(node))
    script = 'pytest() { printf %s "$1"; }; ' + printed
    assert subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout.decode() == node
