import pytest

from accel_harness.errors import HarnessError
from accel_harness.sessions.build_backend import PackageFacts, package_facts
from accel_harness.sessions.dependencies import (
    Dependencies,
    find_dependencies,
    group_requirements,
    line_arguments,
    project_arguments,
)
from accel_harness.sessions.project import Project
from support.wheels import write_package

STATIC = '[project]\nname = "My.Lib"\nversion = "1"\ndependencies = ["numpy"]\n'
POETRY = """
[tool.poetry]
name = "lib"
version = "1"
[tool.poetry.dependencies]
python = "^3.12"
numpy = "~1.26"
rich = { version = "^13", optional = true }
[tool.poetry.extras]
pretty = ["rich"]
[tool.poetry.group.test.dependencies]
pytest = "^8.1"
coverage = { version = "*", extras = ["toml"], python = "<3.13" }
"""


def read(project, files):
    for name, text in files.items():
        project.write(name, text)
    return Project.at(project.path)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, Dependencies()),
        (
            {
                "pyproject.toml": STATIC
                + "optional-dependencies = {Tests = [], dev = []}\n[dependency-groups]\ndev = []"
            },
            Dependencies(extras=("tests",)),
        ),
        (
            {"pyproject.toml": STATIC + "[dependency-groups]\ndev = []", "requirements.txt": ""},
            Dependencies(groups=("dev",)),
        ),
        ({"pyproject.toml": STATIC + '[tool.uv]\ndev-dependencies = ["a"]'}, Dependencies(groups=("dev",))),
        (
            {"pyproject.toml": STATIC + '[tool.pdm.dev-dependencies]\ntest = ["a"]'},
            Dependencies(groups=("test",)),
        ),
        ({"pyproject.toml": POETRY, "requirements.txt": ""}, Dependencies(groups=("test",))),
        (
            {"pyproject.toml": STATIC + "optional-dependencies.dev = []", "requirements/_tests.txt": ""},
            Dependencies(requirements=("-r requirements/_tests.txt",)),
        ),
        (
            {"requirements.txt": "", "dev_requirements.txt": ""},
            Dependencies(requirements=("-r requirements.txt", "-r dev_requirements.txt")),
        ),
        (
            {"requirements-dev.txt": "", "tests/requirements.txt": ""},
            Dependencies(requirements=("-r tests/requirements.txt",)),
        ),
        (
            {
                "setup.py": "import setuptools\nsetuptools.setup(name='a', extras_require={'test' + 'ing': ['b']})"
            },
            Dependencies(extras=("testing",)),
        ),
        (
            {
                "setup.py": "import setuptools\nsetuptools.setup()",
                "setup.cfg": "[metadata]\nname = a\n[options.extras_require]\ntest = b",
            },
            Dependencies(extras=("test",)),
        ),
    ],
)
def test_what_the_tests_need_is_found(project, files, expected):
    found = read(project, files)
    assert find_dependencies(found, package_facts(found)) == expected


def test_a_backend_that_fails_or_needs_torch_is_named(project):
    write_package(project.path, "lib")
    project.write("backend.py", "raise SystemExit('no CUDA_HOME')")
    with pytest.raises(HarnessError, match=r"cannot ask the build backend .*no CUDA_HOME.*`extras`"):
        package_facts(Project.at(project.path))
    needs_torch = read(project, {"pyproject.toml": '[build-system]\nrequires = ["torch==0.1"]'})
    with pytest.raises(HarnessError, match="would first download a torch"):
        package_facts(needs_torch)
    private = '[build-system]\nrequires = ["own-backend"]\n[tool.uv.sources]\nown-backend.path = "../it"'
    with pytest.raises(HarnessError, match="would not take own-backend from the project's source"):
        package_facts(read(project, {"pyproject.toml": private}))


def test_poetry_is_read_as_standard_requirements(project):
    found = read(project, {"pyproject.toml": POETRY})
    assert package_facts(found) == PackageFacts("lib", ("pretty",), ">=3.12,<4.0", ("numpy (>=1.26,<1.27)",))
    assert group_requirements(found, "test") == [
        "pytest (>=8.1,<9.0)",
        'coverage[toml] ; python_version < "3.13"',
    ]
    no_package = read(project, {"pyproject.toml": POETRY.replace('version = "1"', "package-mode = false")})
    assert project_arguments(no_package, ["pretty"]) == ["numpy (>=1.26,<1.27)", "rich (>=13,<14)"]


def test_a_group_never_names_the_harness(project):
    groups = '[dependency-groups]\nbase = ["a", "Pytest_Accel.Harness[nox]"]\ntest = [{include-group = "base"}]\nloop = [{include-group = "loop"}]'
    found = read(project, {"pyproject.toml": groups})
    assert group_requirements(found, "Test") == ["a"]
    with pytest.raises(HarnessError, match=r"pyproject.toml: dependency group loop"):
        group_requirements(found, "loop")


def test_only_a_package_is_installed(project):
    assert project_arguments(read(project, {"pyproject.toml": STATIC}), ["a", "b"]) == [
        "-e",
        f"{project.path}[a,b]",
    ]
    assert project_arguments(read(project, {"uv.lock": ""}), []) == ["numpy"]


def test_a_workspaces_lock_is_only_its_members(project):
    project.write("pyproject.toml", '[tool.uv.workspace]\nmembers = ["libs/*"]\nexclude = ["libs/b"]')
    lock = project.write("uv.lock", "")
    folders = [project.write(f"{name}/pyproject.toml", STATIC).parent for name in ("libs/a", "libs/b", "c")]
    assert [Project.at(folder).uv_lock for folder in folders] == [lock, None, None]


@pytest.mark.parametrize(
    ("line", "arguments"),
    [("numpy < 2", ["numpy < 2"]), (" -r  my tests.txt", ["-r", "my tests.txt"]), ("--pre", ["--pre"])],
)
def test_a_line_of_requirements(line, arguments):
    assert line_arguments(line) == arguments
