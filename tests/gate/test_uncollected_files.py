"""The test files that no job collects, by the settings that pytest would use."""

import pytest

from accel_harness.config.declaration import load_config
from accel_harness.errors import HarnessError
from accel_harness.gate.uncollected_files import files_in_no_suite
from accel_harness.records.lines import Selection
from support.records import listed

DECLARED = 'ci.suites = { unit = ["unit", "test_top.py::test_a"] }\n'
FILES = "unit/test_a.py test_top.py more/test_b.py more/c_test.py more/check_d.py more/deep/test_e.py build/test_f.py env/test_g.py env/pyvenv.cfg conda/test_h.py conda/conda-meta/history more/check_i.txt"
USUAL = "more/c_test.py more/deep/test_e.py more/test_b.py"


def found(project):
    return " ".join(name for _, name in files_in_no_suite(load_config(project.path)))


@pytest.mark.parametrize(
    ("settings", "unclaimed"),
    [
        ({}, USUAL),
        ({"pytest.ini": "[pytest]\npython_files = check_*.py"}, "more/check_d.py"),
        (
            {".pytest.ini": "\ufeff[pytest]\r\npython_files =\r\n  check_*.py\r\n  '*_test.py'"},
            "more/c_test.py more/check_d.py",
        ),
        ({"tox.ini": "[pytest]\npython_files = check_*"}, "more/check_d.py"),
        ({"tox.ini": "[tox]", "setup.cfg": "[tool:pytest]\npython_files = deep/*.py"}, "more/deep/test_e.py"),
        ({"pytest.toml": '[pytest]\npython_files = ["check_*.py"]'}, "more/check_d.py"),
        ({"pyproject.toml": '[tool.pytest.ini_options]\npython_files = "check_*.py"'}, "more/check_d.py"),
        ({"pyproject.toml": '[tool.pytest]\npython_files = ["check_*.py"]'}, "more/check_d.py"),
        ({"pyproject.toml": '[tool.pytest]\npython_files = ["check_*.py"]', "pytest.ini": ""}, USUAL),
        (
            {"pytest.ini": "[pytest]\ntestpaths = unit m*/deep more/check_d.py"},
            "more/check_d.py more/deep/test_e.py",
        ),
        ({"pytest.ini": "[pytest]\ntestpaths = . .."}, USUAL),
        ({"pytest.ini": "[pytest]\ntestpaths = missing"}, USUAL),
        ({"pytest.ini": "[pytest]\nnorecursedirs = more"}, "build/test_f.py"),
        ({"pytest.ini": "[pytest]\naddopts = --ignore more/deep --ignore-glob=*_test.py"}, "more/test_b.py"),
        (
            {"pytest.ini": "[pytest]\naddopts = --ignore-glob */deep --ignore= --cov ."},
            "more/c_test.py more/test_b.py",
        ),
        ({"pytest.ini": "[pytest]\naddopts = --ignore=mor? --ignore=more=deep"}, USUAL),
        ({"pytest.ini": "[pytest]\naddopts = --ignore=a=b", "a=b/test_j.py": ""}, USUAL),
        ({"../pytest.ini": "[pytest]\ntestpaths = unit\npython_files = check_*"}, "more/check_d.py"),
    ],
)
def test_pytests_settings_say_what_a_test_file_is(project, settings, unclaimed):
    for name in FILES.split():
        project.write(name, "")
    for name, text in settings.items():
        project.write(name, text)
    project.declare(DECLARED + settings.get("pyproject.toml", ""))
    assert found(project) == unclaimed


def test_with_no_suites_every_file_is_collected(project):
    project.write("test_a.py", "")
    assert found(project) == ""


def test_a_package_inside_another_answers_for_itself(project):
    project.declare(DECLARED + 'ci.packages = [".", "inner"]')
    project.write("inner/unit/test_a.py", "")
    project.write("inner/test_b.py", "")
    assert list(files_in_no_suite(load_config(project.path))) == [(project.path / "inner", "test_b.py")]


@pytest.mark.parametrize("text", ["python_files = a", "[pytest]\npython_files = 'a"])
def test_settings_that_pytest_would_refuse(project, text):
    project.declare(DECLARED)
    project.write("pytest.ini", text)
    with pytest.raises(HarnessError, match=r"pytest\.ini"):
        found(project)


@pytest.fixture
def files(runs, tmp_path):
    """The file that holds `runs`' usual cases, and two more."""
    (tmp_path / "pytest.ini").write_text("[pytest]\npython_files = ?.py")
    (tmp_path / "more").mkdir()
    for name in ("t.py", "more/u.py", "more/v.py"):
        (tmp_path / name).touch()


def uncollected(verdict):
    return listed(verdict).get("deselected_everywhere")


ONE_FILE = Selection(("t.py",))
THE_OTHERS = "more/u.py more/v.py"


@pytest.mark.parametrize(
    ("cases", "selection", "names"),
    [
        ("a=passed", Selection((".",)), None),
        ("a=passed", Selection(("t.py", "more")), None),
        ("a=passed", None, None),
        ("a=passed", ONE_FILE, THE_OTHERS),
        ("a=passed", Selection(("t.py::a", "more")), "t.py"),
        ("a=passed installed.py::a=passed", ONE_FILE, THE_OTHERS),
        ("t.py=skipped", ONE_FILE, THE_OTHERS),
        ("a=passed", Selection((".",), collection=("--ignore more",)), THE_OTHERS),
        ("a=passed", Selection((".",), collection=("--ignore-glob *v.py", "-c more")), "more/v.py"),
        ("a=passed", Selection(("t.py", "more"), collection=("--ignore t.py",)), None),
        ("a=passed more/u.py=skipped", Selection(()), "more/v.py t.py"),
        ("installed.py::a=passed", Selection(()), None),
    ],
)
def test_a_file_that_no_run_was_asked_for(files, runs, cases, selection, names):
    runs.run("cpu", cases, selection=selection)
    assert uncollected(runs.gate()) == names


def test_runs_add_up_but_for_those_that_may_fail(files, runs):
    runs.run("cpu", "a=passed", selection=ONE_FILE)
    assert (runs.gate().ok, runs.gate(strict=True).ok) == (True, False)
    assert runs.gate(strict=True, allow_unrun=["more/*"]).ok
    runs.run("cpu", "more/u.py::a=failed", selection=Selection(("more",)), job="flaky")
    assert uncollected(runs.gate(may_fail={"flaky"})) == THE_OTHERS
    assert uncollected(runs.gate()) is None


def test_one_whole_run_is_enough(files, runs):
    runs.run("cpu", "a=passed", selection=None, job="older")
    runs.run("cpu", "a=passed", selection=ONE_FILE)
    assert runs.gate(strict=True).ok


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"plan": ["cpu"]}, THE_OTHERS),
        ({"plan": ["cpu"], "files_in_no_suite": [(".", "more/u.py")]}, THE_OTHERS),
        ({"plan": ["cpu"], "deferred": ["slow:cpu"]}, None),
        ({"plan": ["cpu", "flaky:cpu"], "may_fail": {"flaky"}}, THE_OTHERS),
        ({"plan": ["cpu"], "deferred": ["flaky:cpu"], "may_fail": {"flaky"}}, THE_OTHERS),
        ({"plan": ["cpu", "missing:cpu"]}, None),
        ({"commit": "aaaa"}, None),
    ],
)
def test_unless_another_job_may_collect_it_or_the_code_is_another(files, runs, options, names):
    runs.run("cpu", "a=passed", selection=ONE_FILE, commit="a" * 40)
    assert uncollected(runs.gate(**options)) == names


def test_each_package_answers_for_its_own_files(files, runs, tmp_path):
    (tmp_path / "more/pytest.ini").write_text("[pytest]\npython_files = ?.py")
    runs.run("cpu", "a=passed", selection=ONE_FILE)
    runs.run("cpu", "u.py::a=passed", selection=Selection(("u.py",)), package="more")
    runs.run("cpu", "a=passed", package="absent")
    runs.run("cpu", "a=passed", selection=ONE_FILE, package="../outside")
    assert uncollected(runs.gate()) == "more/v.py"


def test_a_declared_package_with_no_record(files, runs, tmp_path):
    (tmp_path / "more/pytest.ini").write_text("[pytest]\npython_files = ?.py")
    runs.run("cpu", "a=passed")
    assert uncollected(runs.gate(packages=[".", "more"])) == THE_OTHERS


def test_a_folder_that_is_in_no_declared_package(project):
    project.declare('ci.packages = ["a"]')
    project.write("a/test_a.py", "")
    project.write("new/test_b.py", "")
    assert found(project) == "new/test_b.py"
