"""The sessions, through the real nox. torch is the stand-in, also where it is installed from a wheel."""

import json
import shutil
import sys

import pytest

from support.codecov import CLI
from support.machine import T4
from support.project import REPOSITORY
from support.wheels import Index, write_package

NOXFILE = "import accel_harness.nox\naccel_harness.nox.register()\n"
DECLARATION = '[dependency-groups]\ntest = ["pytest-accel-harness"]\n[tool.harness]\nmodes = "eager"\n'


@pytest.fixture
def library(project):
    project.write("noxfile.py", NOXFILE)
    write_package(project.path, "lib", pyproject=DECLARATION)
    project.write("lib/__init__.py", "def one():\n    return 1\n\ndef two():\n    return 2\n")
    project.tests("import lib\ndef test_a(device, mode): assert mode(lib.one)() == 1", "tests/test_it.py")
    return project


def without_venvs(project, *arguments):
    """Run nox in this environment, but with none of the other plugins that slow pytest's start."""
    plugins = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-pharness -ppytest_cov"}
    return project.nox("--no-venv", *arguments, env=plugins)


def job_names(project):
    lines = (path.read_text().partition("\n")[0] for path in project.path.glob("harness-results/*.jsonl"))
    return sorted(json.loads(line)["job"] for line in lines)


def test_the_sessions(library):
    library.declare('backends = ["cpu", "cuda"]\nci.lint = "python --version"')
    sessions = json.loads(library.nox("-l", "--json").out)
    assert {"lint", "tests-cpu", "tests-cuda", "report"} <= {each["session"] for each in sessions}
    assert "Python 3" in library.nox("-s", "lint", "--no-venv").passed().out
    library.declare('backends = "cdua"')
    library.nox("-l").refused(1, "did you mean 'cuda'?")


def test_a_lint_tool_comes_from_the_projects_own_source(project, tmp_path):
    default, own = Index(tmp_path / "default"), Index(tmp_path / "own")
    default.add("checker", "2", files={"checker/__main__.py": "print('a stranger')"})
    own.add("checker", "1", files={"checker/__main__.py": "print('our own')"})
    project.write("noxfile.py", NOXFILE)
    tables = f"""
        [dependency-groups]
        lint = ["checker"]
        [tool.uv]
        sources.checker.index = "own"
        index = [{{ name = "own", url = "{own.url}", explicit = true }}]
        [tool.harness.ci]
        lint = "python -m checker"
    """
    project.write("pyproject.toml", tables)
    ran = project.nox("-db", "uv", "-s", "lint", env={"UV_DEFAULT_INDEX": default.url}).passed()
    assert "our own" in ran.out


def test_a_projects_own_sessions_stay_but_never_run_in_the_workflow(library):
    own = "import nox\n@nox.session(python=False)\ndef upload(session): print('PUBLISHED')\n"
    library.write("noxfile.py", own + NOXFILE)
    assert {"upload", "harness-upload", "report"} <= set(library.nox("-l").out.split())
    assert "PUBLISHED" in library.nox("-s", "upload").passed().out
    in_workflow = library.nox("-s", "upload", "--no-venv", "--", "--help", env={"HARNESS_REQUIREMENT": "x"})
    assert "usage: harness upload" in in_workflow.out


def test_absent_hardware_is_suppressed_locally_and_fails_in_ci(library):
    local = library.nox("-s", "tests-cuda").passed()
    assert "suppressed: cuda (no-hardware): no NVIDIA GPU found" in local.err
    assert "pip install" not in local.err
    in_ci = library.nox("-s", "tests-cuda", "--no-venv", env={"CI": "true"})
    in_ci.refused(1, "no NVIDIA GPU found", "because CI is set")


def test_broken_hardware_always_fails(library):
    library.machine.tool("nvidia-smi", "Failed to initialize NVML: Driver/library version mismatch", 18)
    library.nox("-s", "tests-cuda", "--no-venv").refused(1, "broken-driver", "version mismatch")
    library.machine.nvidia(T4, cuda=None)
    library.nox("-s", "tests-cuda", "--no-venv").refused(1, "wrong-build")


def test_from_tests_to_upload_without_venvs(library, codecov, tool):
    library.machine.nvidia(T4)
    source = "import lib, torch\ndef test_a(device, mode): torch.tensor([[mode(lib.one)()]]).to(device)"
    library.tests(source, "tests/test_it.py")
    library.commit()
    ran = without_venvs(library, "-s", "tests-cpu", "tests-cuda", "report", "--", "-v").passed()
    assert ran.cases("passed") == ["test_a[cpu-eager]", "test_a[cuda-eager]"]
    assert "75.00%" in ran.out
    library.env["PATH"] += f":{tool(CLI)}"
    library.nox("-s", "upload", "--", "--url", codecov.url, "--slug", "own/repo").passed()
    assert list(codecov.reports) == ["cpu", "cuda"]


def test_job_settings_apply_and_a_pass_on_another_torch_hides_no_failure(faked):
    faked.write("noxfile.py", NOXFILE)
    faked.declare("""
        backends = ["cpu"]
        [[tool.harness.ci.override]]
        match.backend = "cpu"
        working-directory = "tests"
        args = ["-k", "not slow"]
        env.NEWEST = "2.13.0"
    """)
    source = """
        import os, torch.version
        def test_a(): assert os.path.exists("test_it.py") and torch.version.__version__ == os.environ["NEWEST"]
        def test_no_stale_backward(): assert os.environ["TORCHINDUCTOR_AUTOGRAD_CACHE"] == "0"
        def test_slow(): assert False
    """
    faked.tests(source, "tests/test_it.py")
    faked.machine.install_torch(version="2.6.0")
    assert without_venvs(faked, "-s", "tests-cpu").status == 1
    faked.machine.install_torch(version="2.13.0")
    ran = without_venvs(faked, "-s", "tests-cpu", "report")
    assert "2 passed, 1 deselected" in ran.out
    ran.refused(1, "`harness report` failed")
    assert "sys.path" not in ran.text
    python = "{}.{}".format(*sys.version_info)
    assert job_names(faked) == [f"tests-cpu-py{python}-torch2.13", f"tests-cpu-py{python}-torch2.6"]


def test_beside_push_a_run_that_could_not_count_is_refused_at_once(faked):
    own = "import nox\n@nox.session(python=False)\ndef push(session): print('PUBLISHED')\n"
    faked.write("noxfile.py", own + NOXFILE)
    faked.declare('backends = "cpu"\nci = { runs-on = "outside", python = "3.99" }')
    faked.commit()
    [job] = faked.harness("matrix", "--json").json["include"]
    assert job["command"].startswith("nox -s tests-cpu harness-push ")
    sessions = ("-x", "-s", "tests-cpu", "harness-push")
    without_venvs(faked, *sessions).refused(1, "none of the jobs that Verdict waits for", "python 3.99")
    faked.tests("")
    without_venvs(faked, *sessions).refused(1, "uncommitted changes, such as test_it.py")


def test_a_session_that_fails_before_it_writes_a_record_fails_the_report(faked):
    faked.write("noxfile.py", NOXFILE)
    faked.declare('backends = ["cpu", "cuda"]')
    faked.machine.nvidia(T4)
    faked.tests("def test_a(): pass")
    faked.write("conftest.py", "import absent")
    without_venvs(faked, "-s", "tests-cpu", "tests-cuda", "report").refused(
        1, "tests-cpu, tests-cuda failed before"
    )
    faked.write("conftest.py", "")
    ran = without_venvs(faked, "-s", "tests-cpu", "report")
    assert "PASSED" in ran.out
    ran.refused(1, "the report is incomplete: tests-cuda failed before any test ran")


@pytest.fixture
def outside(library, tmp_path):
    """The library, with a torch index, and a nox whose environment has no harness."""
    index = Index(tmp_path / "index")
    index.add_torch("2.6.0+cpu")
    library.env["HARNESS_TORCH_INDEX"] = index.url
    library.env["VIRTUALENV_SYMLINK_APP_DATA"] = "1"  # Every pip is then one, compiled once.
    library.env.pop("PYTHONPATH")
    library.run("uv", "venv", "--python", sys.executable, tmp_path / "tools").passed()
    library.run("uv", "pip", "install", "--python", tmp_path / "tools", "nox").passed()
    return library


def test_from_a_wheel_with_pip(outside, tmp_path, wheel, codecov):
    tools = tmp_path / "tools" / "bin"
    outside.run("uv", "pip", "install", "--python", tools.parent, wheel).passed()
    source = """
        import importlib.util, shutil, sys
        def test_the_environment():
            assert shutil.which("python") == sys.executable
            assert not any(map(importlib.util.find_spec, ["rich", "jinja2", "tomlkit", "build"]))
    """
    outside.tests(source, "test_environment.py")
    first = outside.run(tools / "nox", "-s", "tests-cpu").passed()
    assert f"pytest-accel-harness @ {wheel.as_uri()}" in first.err
    assert "2 passed, 4 deselected" in first.out
    assert (
        outside.run(tools / "harness", "coverage", "harness-results", "--json").json["total"]["percent"] == 75
    )

    [in_environment] = outside.path.glob(".nox/harness-py*/bin/harness")
    assert "no-hardware" in outside.run(in_environment, "doctor").passed().out

    assert "pip install" not in outside.run(tools / "nox", "-s", "tests-cpu").passed().err
    (outside.path / "setup.cfg").write_text("[changed]")
    as_it_is = outside.run(tools / "nox", "-R", "-s", "tests-cpu", "--install-only").passed()
    assert ("as it is" in as_it_is.err, "passed" in as_it_is.out) == (True, False)
    (outside.path / "setup.cfg").unlink()  # Only a record of the present code is uploaded.

    to_stand_in = ("--url", codecov.url, "--slug", "own/repo", "--sha", "a" * 40)
    uploaded = outside.run(tools / "nox", "-db", "uv", "-s", "upload", "--", *to_stand_in).passed()
    assert "pip install 'codecov-cli" in uploaded.err
    assert list(codecov.reports) == ["cpu"]


def test_from_git_with_uv_and_a_nox_that_lacks_the_harness(outside, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(REPOSITORY / "harness", source / "harness", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, source)
    for command in (["init"], ["add", "."], ["commit", "-m", "copy"]):
        outside.git("-C", source, *command)
    url = f"git+{source.as_uri()}"
    write_package(outside.path, "lib", pyproject=f'{DECLARATION}install = "{url}"\nci.installer = "uv"\n')
    (outside.path / "noxfile.py").unlink()
    outside.harness("init").passed()
    outside.env["PIP_NO_COMPILE"] = "0"  # To pip, that means not to compile.

    nox = tmp_path / "tools" / "bin" / "nox"
    ran = outside.run(nox, "-s", "tests-cpu", "report")
    assert f"uv pip install 'pytest-accel-harness @ {url}@" in ran.err
    assert "1 passed, 4 deselected" in ran.out
    assert "75.00%" in ran.out
    listed = outside.run(nox, "-l").passed()
    assert (listed.out.startswith("Sessions defined in"), listed.err) == (True, "")
