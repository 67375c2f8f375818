"""The default index has `helper` 1 and 2. The project's own, which must win, has an older one."""

import pytest

from accel_harness.sessions.dependencies import Dependencies
from accel_harness.sessions.project import Project
from support.wheels import BUILD_SYSTEM, Index, write_package

UV_SOURCE = (
    '[tool.uv]\nsources.helper.index = "own"\nindex = [{ name = "own", url = "URL", explicit = true }]\n'
)
POETRY = '[tool.poetry]\nname = "lib"\nversion = "1"\n'
POETRY_SOURCE = '[[tool.poetry.source]]\nname = "own"\nurl = "URL"\npriority = "explicit"\n'


@pytest.fixture
def own(tmp_path):
    index = Index(tmp_path / "own")
    index.add("helper", "0.5")
    return index


@pytest.mark.parametrize(
    ("tables", "installable"),
    [
        pytest.param(UV_SOURCE, False, id="uv-no-build-system"),
        pytest.param(UV_SOURCE, True, id="uv-source"),
        pytest.param('[[tool.uv.index]]\nurl = "URL"', True, id="uv-index"),
        pytest.param('[[tool.pdm.source]]\nname = "own"\nurl = "URL"', True, id="pdm"),
        pytest.param('[[tool.poetry.source]]\nname = "own"\nurl = "URL"', True, id="poetry-primary"),
        pytest.param(
            '[tool.poetry.dependencies]\nhelper.source = "own"\n' + POETRY_SOURCE, True, id="poetry"
        ),
        pytest.param('[tool.poetry.dependencies]\nhelper.path = "WHEEL"\n', True, id="poetry-file"),
    ],
)
def test_a_package_comes_from_where_the_project_says_even_with_pip_declared(
    sessions, own, tables, installable
):
    wheel = next(own.folder.rglob("*.whl"))
    sessions.write(
        tables.replace("URL", own.url).replace("WHEEL", str(wheel)), "helper", installable=installable
    )
    versions = sessions.prepare("cpu", installer="pip")
    assert (versions["helper"], versions["torch"]) == ("0.5", "2.8.0+cpu")
    assert sessions.said[0].startswith("Installing with uv, since")


def test_an_index_in_uvs_variable_stays(sessions, own, monkeypatch):
    monkeypatch.setenv("UV_INDEX", own.url)
    sessions.write("", "helper", installable=True)
    assert sessions.prepare("cpu")["helper"] == "0.5"


def test_the_projects_source_also_holds_for_what_torch_needs(sessions, own, tmp_path):
    index = Index(tmp_path / "cpu")
    index.add_torch("2.8.0+cpu", "helper")
    index.add("helper", "2")
    sessions.indexes = {"cpu": index}
    sessions.write(UV_SOURCE.replace("URL", own.url), "helper")
    assert sessions.prepare("cpu")["helper"] == "0.5"


def test_a_member_inherits_its_workspaces_sources(sessions, own):
    sessions.write(UV_SOURCE.replace("URL", own.url) + 'workspace.members = ["member"]')
    (sessions.project / ".git").mkdir()
    member = sessions.project / "member"
    tables = '[project]\nname = "member"\nversion = "1"\n[dependency-groups]\ntest = ["helper"]'
    write_package(member, "member", pyproject=tables)
    versions = sessions.prepare("cpu", project=Project.at(member), declared=Dependencies(groups=("test",)))
    assert versions["helper"] == "0.5"


def test_poetrys_sources_bring_only_the_groups_and_extras_that_are_selected(sessions, own):
    tables = """
[tool.poetry.dependencies]
helper = { version = "*", source = "own", optional = true, python = ">=3.10" }
[tool.poetry.extras]
more = ["helper"]
[tool.poetry.group.docs.dependencies]
absent = { version = "*", source = "own" }
"""
    text = POETRY + "package-mode = false" + tables + POETRY_SOURCE.replace("URL", own.url)
    (sessions.project / "pyproject.toml").write_text(text)
    assert "helper" not in sessions.prepare("cpu")
    assert sessions.prepare("cpu", declared=Dependencies(extras=("more",)))["helper"] == "0.5"


@pytest.mark.parametrize(
    "head", [POETRY + "package-mode = false\n", BUILD_SYSTEM + POETRY], ids=["list", "package"]
)
def test_poetrys_pin_of_a_cuda_build_holds_only_the_release(sessions, head):
    write_package(sessions.project, "lib", "torch (==2.6.0+cu126)")
    pin = 'dependencies.torch = { version = "2.6.0+cu126", source = "own" }\n'
    source = POETRY_SOURCE.replace("URL", sessions.indexes["old"].url)
    (sessions.project / "pyproject.toml").write_text(head + pin + source)
    assert sessions.prepare("cpu", installer="pip")["torch"] == "2.6.0+cpu"
