import html
import json
import re
from xml.etree import ElementTree

import pytest

from support.machine import T4

SUITE = """
    def test_a(device): pass
    def test_b(device): pass
    def test_skips(): pytest.skip("own choice")
    def test_last(device): pass
"""


@pytest.mark.parametrize("parallel", [[], ["-n2"]])
def test_it_is_counted_apart_in_the_terminal_and_in_junit(faked, parallel):
    faked.tests(SUITE)
    ran = faked.pytest("--junitxml=junit.xml", *parallel).passed()
    assert ran.closing_line == "3 passed, 1 skipped, 12 suppressed"
    assert ran.out.count("harness: not usable: cuda (no-hardware), rocm (no-hardware)") == 1
    assert "harness: cpu: 1 x " in ran.out
    assert "no-hardware:\n  3 on cuda: no NVIDIA GPU found" in ran.out
    messages = [each.get("message") for each in ElementTree.parse(faked.path / "junit.xml").iter("skipped")]
    assert sorted(message.partition(" ")[0] for message in messages) == ["own"] + ["suppressed:"] * 12


def test_every_unmet_reason_is_given(faked):
    faked.machine.nvidia(T4)
    faked.tests("@requires(backend='cuda', devices=2, capability='8.0')\ndef test_a(device): pass")
    out = faked.pytest().out
    assert "needs 2 devices, and cuda has 1" in out
    assert "needs capability 8.0, and Tesla T4 has 7.5" in out


def test_a_reason_stays_text(faked):
    faked.tests(r"@suppress_on(backend='cpu', reason='a\n::error::b\x1b[2J')" "\ndef test_a(device): pass")
    out = faked.pytest("-q", "--junitxml=junit.xml").out
    assert r"1 on cpu: a\n::error::b\x1b[2J" in out
    assert "\n::error" not in faked.pytest("-vv").out


@pytest.mark.parametrize("parallel", [[], ["-n2"]])
def test_last_failed_survives_a_run_without_the_gpu(faked, parallel):
    faked.machine.nvidia(T4)
    faked.tests("def test_a(device): assert device.type == 'cpu'\ndef test_b(device): pass")
    assert faked.pytest().cases("failed") == ["test_a[cuda]"]
    faked.pytest(*parallel, env={"CUDA_VISIBLE_DEVICES": ""}).passed()
    assert faked.pytest("--lf").outcomes == {"test_a[cuda]": "failed"}


def test_scoped_fixtures_are_torn_down_after_suppressed_cases(faked):
    faked.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture(scope="module", params=[1, 2])
        def resource(request):
            print(f"<up {request.param}>")
            yield
            print(f"<down {request.param}>")
        """,
    )
    for name in ("test_one.py", "test_two.py"):
        faked.tests("def test_a(resource, device): pass", name)
    out = faked.pytest("-s").passed().out
    assert re.findall("<(.*?)>", out) == ["up 1", "down 1", "up 2", "down 2"] * 2


def test_a_listener_to_makereport_sees_every_case(faked):
    faked.declare()  # so that the harness starts before this conftest is loaded
    faked.write("late/conftest.py", "def pytest_runtest_makereport(item, call): print(f'<{call.when}>')")
    faked.tests(SUITE, "late/test_it.py")
    assert faked.pytest("-s").out.count("<setup>") == 16


@pytest.mark.parametrize("parallel", [[], ["-n2"]])
def test_other_reporters_list_every_case(faked, parallel):
    faked.tests(SUITE)
    faked.run("python", "-m", "pytest", "--html=report.html", "--json-report", *parallel).passed()
    report = json.loads((faked.path / ".report.json").read_text())
    assert sorted(test["nodeid"].partition("::")[2] for test in report["tests"]) == sorted(faked.ids())
    page = (faked.path / "report.html").read_text()
    listed = json.loads(html.unescape(re.search(r'data-jsonblob="(.*?)"', page)[1]))["tests"]
    assert sorted(case.partition("::")[2] for case in listed) == sorted(faked.ids())
