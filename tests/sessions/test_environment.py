"""Real pip and uv fill real environments, from local indexes of stand-in wheels."""

import subprocess

import pytest

from accel_harness.errors import HarnessError
from accel_harness.sessions import fingerprints
from accel_harness.sessions.dependencies import Dependencies
from accel_harness.sessions.project import Project
from accel_harness.sessions.torch_packages import TORCH_FAMILY
from support.wheels import Index, write_package

# The end of a build backend that needs torch, and one more package that only it can name.
USES_TORCH = """
import importlib.metadata, subprocess
torch_version = importlib.metadata.version("torch")

def get_requires_for_build_editable(config_settings=None):
    return ["helper"]

def build_editable(*arguments, **options):
    subprocess.run(["python", "-c", "import helper"], check=True)  # as CMake scripts do
    pathlib.Path("built-against").write_text(torch_version)
    return build_wheel(*arguments, **options)
"""


def needs(*lines):
    return Dependencies(requirements=lines)


def family(versions):
    return [versions[name] for name in TORCH_FAMILY if name in versions]


@pytest.mark.parametrize(
    ("lines", "index_names", "torch", "expected"),
    [
        ([], ["cpu"], None, ["2.8.0+cpu"]),
        (["holds-back"], ["cpu"], None, ["2.6.0+cpu"]),
        (["timm"], ["cpu"], None, ["2.8.0+cpu", "0.8.0+cpu"]),
        (["torchvision<0.8"], ["cpu"], None, ["2.6.1+cpu", "0.6.1+cpu"]),
        ([], ["cpu"], "2.6", ["2.6.1+cpu"]),
        ([], [], "2.6", ["2.6.1"]),
        (["timm"], ["nightly"], "nightly", ["2.10.0.dev2+cpu", "0.10.0.dev2+cpu"]),
        ([], ["new", "old"], "latest", ["2.9.0+cu126"]),
        ([], ["empty", "new", "old"], "2.8", ["2.8.0+cu130"]),
        (["holds-back", "timm"], ["new", "old"], None, ["2.6.0+cu126", "0.6.0+cu126"]),
    ],
)
def test_the_family_comes_from_one_index(sessions, lines, index_names, torch, expected):
    sessions.project.joinpath("pyproject.toml").unlink()
    assert family(sessions.prepare(*index_names, declared=needs(*lines), torch=torch)) == expected


def test_pip_keeps_the_build_under_a_pin_that_only_the_backend_knows(sessions, monkeypatch):
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", sessions.indexes["default"].url)
    write_package(sessions.project, "lib", "torch<2.8", "timm", 'helper; extra == "test"', extras=["test"])
    versions = sessions.prepare("cpu", installer="pip", declared=None)
    assert family(versions) == ["2.6.1+cpu", "0.6.1+cpu"]
    assert versions["helper"] == "2"
    assert "Found for the tests: the extra test" in sessions.said


@pytest.mark.parametrize(
    ("index_names", "changes", "message"),
    [
        (["cpu"], {"declared": needs("torch==2.7.0")}, "would take torch 2.7.0, which .*cpu lacks"),
        (["cpu"], {"declared": needs("holds-back"), "torch": "2.8"}, "holds-back"),
        (
            ["cpu"],
            {"declared": needs("holds-back"), "torch": "2.8", "installer": "pip"},
            "holds-back 1 depends on torch<2.6.1",
        ),
        (["bare"], {"declared": needs("timm")}, "needs torchvision 0.8.0 or older, which this index lacks"),
        (["empty"], {}, "No torch>=2.2 for this Python"),
        (["cpu"], {"backend": "cuda"}, "cannot drive cuda"),
        ([], {"declared": Dependencies(extras=("test",))}, "unknown extra 'test'"),
        ([], {"declared": Dependencies(groups=("test",))}, "unknown dependency group 'test'"),
    ],
)
def test_what_cannot_be_right_fails_and_is_not_kept(sessions, index_names, changes, message):
    with pytest.raises(HarnessError, match=message):
        sessions.prepare(*index_names, **changes)
    assert not list(sessions.nox_folder.glob("*/harness-stamp.json"))


def test_a_companion_of_another_build_is_refused(sessions, tmp_path):
    failing = {"torchvision/__init__.py": "raise RuntimeError('operator torchvision::nms does not exist')"}
    found = Index(tmp_path / "found")
    found.add_torch("2.9.0+cpu")
    wheel = found.add("torchvision", "0.9.0", files=failing)
    with pytest.raises(HarnessError, match=r"torchvision 0.9.0 does not fit torch 2.9.0\+cpu .*nms"):
        sessions.prepare(declared=needs(str(wheel), f"--find-links {(found.folder / 'torch').as_uri()}"))


def test_an_index_that_nobody_named_may_be_out_of_reach(sessions):
    assert sessions.prepare("empty", optional=True)["torch"] == "2.9.0"
    assert "Taking the default build" in sessions.said[-2]


def test_the_oldest_dependencies_with_the_newest_torch_of_the_axis(sessions):
    versions = sessions.prepare("cpu", declared=needs("helper>=1"), torch="2.6", resolution="lowest-direct")
    assert (versions["helper"], versions["torch"]) == ("1", "2.6.1+cpu")


def test_the_lock_file_holds_all_but_the_build_and_the_axis(sessions):
    text = """
[project]
name = "lib"
version = "1"
requires-python = ">=3.10"
dependencies = ["torch"]
[dependency-groups]
test = ["helper"]
"""
    (sessions.project / "pyproject.toml").write_text(text)
    subprocess.run(["uv", "lock", "-q", "-Ptorch==2.6.0", "-Phelper==1"], check=True)
    versions = sessions.prepare("cpu", declared=None)
    assert (versions["torch"], versions["helper"]) == ("2.6.0+cpu", "1")
    versions = sessions.prepare("cpu", declared=None, torch="latest")
    assert (versions["torch"], versions["helper"]) == ("2.8.0+cpu", "1")


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_harness_and_the_repositorys_packages_never_come_by_name(sessions, tmp_path, installer):
    harness = Index(tmp_path / "built").add("pytest-accel-harness", "1", "coverage>=2")
    write_package(tmp_path / "helper", "helper")
    write_package(tmp_path / "unused", "unused")
    write_package(sessions.project, "lib", "helper", "pytest-accel-harness[nox]")
    siblings = (Project.at(tmp_path / "helper"), Project.at(tmp_path / "unused"))
    versions = sessions.prepare(siblings=siblings, harness=harness.as_uri(), installer=installer)
    assert "pytest-accel-harness" in versions
    assert "unused" not in versions
    assert '"editable":true' in sessions.python.distributions()["helper"].read_text(
        "direct_url.json"
    ).replace(" ", "")


def test_only_what_has_changed_is_installed_again(sessions, tmp_path, monkeypatch):
    built = Index(tmp_path / "built")
    harness = built.add("pytest-accel-harness", "1", "coverage>=2").as_uri()
    (sessions.project / "outer.txt").write_text("-r deep/inner.in\ncoverage==1\n")
    inner = sessions.project / "deep" / "inner.in"
    inner.parent.mkdir()
    inner.write_text("helper\n")

    def prepare(**changes):
        return sessions.prepare(declared=needs("-r outer.txt"), harness=harness, **changes)

    assert prepare()["coverage"] == "2"
    assert "The harness needs a newer coverage, so 2 has replaced 1." in sessions.said
    with (sessions.project / "pyproject.toml").open("a") as file:
        file.write("[tool.ruff]\nline-length = 80\n")
    prepare(backend="sim")
    assert sessions.commands == []

    built.add("pytest-accel-harness", "1", files={"pytest_accel_harness/new.py": ""})
    monkeypatch.setattr(fingerprints, "of_harness", lambda origin: "another commit of the same version")
    prepare()
    assert len(sessions.commands) == 1
    assert (sessions.python.site_packages / "pytest_accel_harness" / "new.py").exists()

    inner.write_text("")
    sessions.options.no_install = True
    assert "helper" in prepare()
    sessions.options.no_install = False
    assert "helper" not in prepare()


def test_it_is_built_anew_once_on_request(sessions, monkeypatch):
    sessions.prepare()
    monkeypatch.setattr("accel_harness.sessions.environment._built_by_this_process", set())
    sessions.options.reuse_venv = "never"
    sessions.prepare()
    assert sessions.commands
    sessions.prepare()
    assert not sessions.commands


def test_an_extension_is_built_again_for_new_sources_and_for_another_torch(sessions):
    source, log = sessions.project / "kernel.cpp", sessions.project / "builds.log"

    def builds(torch):
        log.unlink(missing_ok=True)
        sessions.prepare(torch=torch)
        return log.exists()

    source.write_text("// one")
    assert [builds("2.6"), builds("2.6")] == [True, False]
    source.write_text("// two")
    assert builds("2.6")
    sessions.prepare(torch="2.8")
    assert [builds("2.6"), builds("2.6")] == [True, False]


def test_a_build_that_uses_torch_gets_the_sessions_own(sessions):
    write_package(sessions.project, "lib", "holds-back", 'timm; extra == "test"', extras=["test"])
    (sessions.project / "setup.py").write_text("from torch.utils import cpp_extension")
    with (sessions.project / "backend.py").open("a") as backend:
        backend.write(USES_TORCH)
    versions = sessions.prepare("cpu", declared=None)
    assert family(versions) == ["2.6.0+cpu", "0.6.0+cpu"]
    assert (sessions.project / "built-against").read_text() == "2.6.0+cpu"


def test_uvs_sources_apply_but_not_to_torch(sessions):
    member = sessions.project / "member"
    write_package(member, "helper", pyproject='[project]\nname = "helper"\nversion = "1"\n')
    tables = f"""
[project]
name = "lib"
version = "1"
dependencies = ["torch"]
[dependency-groups]
dev = ["helper"]
[tool.uv]
workspace.members = ["member"]
sources = {{ torch.index = "cuda", helper.workspace = true }}
index = [{{ name = "cuda", url = "{sessions.indexes["old"].url}", explicit = true }}]
"""
    write_package(sessions.project, "lib", "torch", pyproject=tables)
    assert Project.at(sessions.project).uv_workspace() == [sessions.project, member]
    versions = sessions.prepare("cpu", declared=None, siblings=(Project.at(member),))
    assert (versions["torch"], versions["helper"]) == ("2.8.0+cpu", "1")


def test_the_harness_brings_only_what_the_plugin_needs(sessions, tmp_path):
    harness = Index(tmp_path / "built").add("pytest-accel-harness", "1", "coverage>=2", "helper")
    assert set(sessions.prepare(harness=harness.as_uri())) == {
        "coverage",
        "lib",
        "pytest-accel-harness",
        "torch",
    }


def test_only_a_variable_that_a_build_may_read_gets_an_environment_of_its_own(sessions):
    def environments(**variables):
        sessions.prepare(variables=variables)
        return len(list(sessions.nox_folder.glob("*/harness-stamp.json")))

    (sessions.project / "setup.py").write_text("import os; os.environ.get('LIB_FLAVOUR')")
    assert [environments(), environments(PYTEST_TORCH_DEVICE="cuda:0")] == [1, 1]
    assert [environments(LIB_FLAVOUR="x"), environments(CMAKE_ARGS="x")] == [2, 3]
    (sessions.project / "kernel.cpp").write_text("")
    assert environments(PYTEST_TORCH_DEVICE="cuda:0") == 4


def test_pip_keeps_the_backends_index_when_a_requirements_file_names_its_own(sessions):
    (sessions.project / "r.txt").write_text(f"--index-url {sessions.indexes['default'].url}\ntorch\n")
    assert sessions.prepare("cpu", declared=needs("-r r.txt"), installer="pip")["torch"] == "2.8.0+cpu"
