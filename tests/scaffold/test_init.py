import contextlib
import io
import json
import os
import sys

import pytest
import yaml
from packaging.specifiers import SpecifierSet

from accel_harness.cli import main
from accel_harness.config.locate import read_toml
from accel_harness.scaffold.layout import nearest_python
from accel_harness.scaffold.torch_pins import allows_from
from support.project import REPOSITORY, Ran
from support.wheels import write_package

WORKFLOW = ".github/workflows/harness.yml"
OWN = '# mine\r\n[project]\r\nname = "lib"   # aligned\r\nversion = "1"'


@pytest.fixture
def init(project, monkeypatch):
    """Run `harness init` in this process."""
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)

    def run(*arguments):
        with (
            contextlib.redirect_stdout(io.StringIO()) as out,
            contextlib.redirect_stderr(io.StringIO()) as err,
        ):
            status = main(["init", *arguments])
        return Ran(status, out.getvalue(), err.getvalue())

    return run


def contents(project):
    return {
        path: path.read_bytes()
        for path in project.path.rglob("*")
        if path.is_file() and ".git" not in path.parts
    }


def declared(project):
    return read_toml(project.path / "pyproject.toml")["tool"]["harness"]


def test_it_looks_at_the_project_keeps_its_text_and_changes_nothing_twice(project, init):
    project.write("pyproject.toml", OWN)
    project.write("lib/__init__.py", "")
    project.write("tests/__init__.py", "")
    project.write(".gitignore", ".nox\r\n\r\ncodecov.yml")
    project.commit()
    project.git("branch", "-m", "master")
    (project.path / ".git/info/exclude").unlink()
    assert init("--check").status == 1
    assert not (project.path / "noxfile.py").exists()

    ran = project.harness("init").passed()
    assert "nox -s tests-cpu tests-simcuda report " in ran.out
    assert "does not seem to use torch" in ran.err
    assert "Found for the tests: nothing" in ran.out
    assert "CI cannot reach the harness" in ran.err
    assert "git ignores codecov.yml" in ran.err
    text = (project.path / "pyproject.toml").read_bytes().decode()
    assert text.startswith(OWN)
    assert text.count("\n") == text.count("\r\n")
    table = declared(project)
    assert (table["backends"], table["source"]) == (["cpu", "simcuda", "cuda"], ["lib"])
    assert (table["install"], table["ci"]["default-branch"]) == (REPOSITORY.as_uri(), "master")
    assert f'"pytest-accel-harness @ {REPOSITORY.as_uri()}"' in (project.path / "noxfile.py").read_text()
    assert (project.path / ".gitignore").read_text().split() == [
        ".nox",
        "codecov.yml",
        "harness-results/",
        ".coverage",
    ]

    first = contents(project)
    init().passed()
    init("--check").passed()
    assert contents(project) == first


def test_it_writes_down_what_the_build_backend_and_the_files_say(project, init):
    write_package(project.path, "lib", extras=["dev", "testing"])
    with (project.path / "metadata.txt").open("a") as file:
        file.write(f"Requires-Python: >=3.{sys.version_info.minor + 1}\n")
    project.write("requirements.txt", "")
    project.write("uv.lock", "")
    ran = init().passed()
    python = f"3.{sys.version_info.minor + 1}"
    assert "Found for the tests: the extra testing, -r requirements.txt" in ran.out
    assert f"report --force-python {python}" in ran.out
    assert declared(project)["ci"] == {
        "python": [python],
        "installer": "uv",
        "extras": ["testing"],
        "requirements": ["-r requirements.txt"],
        "default-branch": "main",
    }


@pytest.mark.parametrize(
    ("name", "text", "warning"),
    [
        ("backend.py", "raise SystemExit('no CUDA_HOME')", "cannot ask the build backend"),
        (
            "pyproject.toml",
            '[build-system]\nrequires = ["torch==0.1"]',
            "only a session can look for its extras",
        ),
    ],
)
def test_a_build_backend_that_cannot_be_asked_is_a_warning(project, init, name, text, warning):
    write_package(project.path, "lib")
    project.write(name, text)
    project.write("requirements-dev.txt", "")
    assert warning in init().passed().err
    assert "requirements" not in declared(project)["ci"]  # That would keep the sessions from looking.


@pytest.mark.parametrize(
    ("requirements", "python"),
    [
        ([""], "3.11"),
        ([">=3.8"], "3.11"),
        ([">=3.11.4"], "3.11"),
        (["", ">=3.13"], "3.13"),
        (["<3.11"], "3.10"),
        (["<3.10"], None),
    ],
)
def test_the_python_follows_requires_python(requirements, python):
    assert nearest_python(requirements, "3.11") == python


TAKES_DEVICE = "def test_it(device): pass\n"
OWN_FIXTURE = "import pytest\n@pytest.fixture\ndef device({}): return 'cpu'\n"


@pytest.mark.parametrize(
    ("test", "conftest", "has_sim"),
    [
        ("def test_it(): pass", "", False),
        (TAKES_DEVICE, "", True),
        ("class TestIt:\n    def test_it(self, device): pass", "", True),
        ("from accel_harness import DeviceTestCase", "", True),
        (TAKES_DEVICE, OWN_FIXTURE.format("device"), True),
        (TAKES_DEVICE, OWN_FIXTURE.format("request"), False),
        (OWN_FIXTURE.format("") + TAKES_DEVICE, "", False),
        (TAKES_DEVICE, "def pytest_generate_tests(metafunc): metafunc.parametrize('device', ['cpu'])", False),
        ("@pytest.mark.parametrize('size, device', CASES)\ndef test_it(size, device): pass", "", False),
        ("pytestmark = pytest.mark.parametrize('device', ['cpu'])\n" + TAKES_DEVICE, "", False),
        ("@pytest.mark.skip(reason='')\n" + TAKES_DEVICE, "", False),
        ("def test_it(device='cpu'): pass", "", False),
    ],
)
def test_sim_is_declared_if_a_test_takes_the_harnesss_device(project, init, test, conftest, has_sim):
    project.write("tests/test_it.py", f"import torch\n{test}")
    project.write("tests/conftest.py", conftest)
    assert "use torch" not in init().passed().err
    assert ("sim" in declared(project)["backends"]) == has_sim


def test_sim_is_declared_where_simcuda_cannot_run(project, init, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    ran = init().passed()
    assert declared(project)["backends"] == ["cpu", "sim", "simcuda", "cuda"]
    assert "sim is declared because simcuda cannot run here" in ran.out
    assert "nox -s tests-cpu tests-sim report " in ran.out


def test_the_suites_own_switch_is_set_for_the_gpu_jobs(project, init):
    project.write("tests/settings.py", "import os\nDEVICE = os.getenv('TEST_DEVICE', 'cpu')")
    assert "sets the suite's environment variable TEST_DEVICE" in init().passed().out
    assert declared(project)["ci"]["override"] == [
        {"match": {"backend": ["simcuda", "cuda"]}, "env": {"TEST_DEVICE": "cuda"}}
    ]


def test_a_switch_that_is_not_sure_is_only_named(project, init):
    project.write("tests/base.py", "class BaseTest:\n    device = 'cpu'")
    assert 'BaseTest.device = "cuda"' in init().passed().out
    assert "override" not in declared(project)["ci"]
    assert not list(project.path.rglob("conftest.py"))


def test_it_follows_the_workflows_that_run_tests(project, init):
    extras = "[project.optional-dependencies]\ntest = []\nfull = []\nall = []\ndocs = []"
    project.write("pyproject.toml", f'[project]\nname = "a"\nrequires-python = "<3.14"\n{extras}')
    project.write(".github/workflows/docs.yml", "python-version: '3.11'\nrun: pip install .[all]")
    project.write(
        ".github/workflows/ci.yaml",
        """
        python-version:
          - "3.9"
          - 3.12  # not 3.11
        include: [{ python: 3.10.0 }, { python: pypy-3.11 }, { python: 3.14 }]
        run: pip install ".[test,full]" && pytest
        """,
    )
    assert "Other extras, which are not installed: all, docs" in init().passed().out
    ci = declared(project)["ci"]
    assert (ci["python"], ci["extras"]) == (["3.10", "3.12"], ["test", "full"])


def test_credentials_are_copied_nowhere(project, init):
    project.declare("""
        install = "git+https://me:s3cr@t@example.com/harness@v1"
        backend.cpu.torch-index = "https://s3cr3t@example.com/whl/cpu?token=s3cr3t"
    """)
    ran = init().passed()
    assert "it holds credentials" in ran.err
    for name in ("noxfile.py", WORKFLOW):
        assert "git+https://example.com/harness@v1" in (project.path / name).read_text()
    assert [path.name for path, content in contents(project).items() if b"s3cr" in content] == [
        "pyproject.toml"
    ]
    assert "s3cr" not in ran.text + project.harness("matrix").passed().text


def test_a_changed_declaration_is_drift_and_is_followed(project, init):
    project.declare("# keep me\nbackends = ['cpu']  # and me\n\n[tool.other]\nx = 1\n")
    assert "nox -s tests-cpu report " in init().passed().out
    path = project.path / "pyproject.toml"
    assert path.read_text().startswith("[tool.harness]\n# keep me\nbackends = ['cpu']  # and me\ninstall = ")
    path.write_text(path.read_text().replace("['cpu']", "['cpu', 'xpu']"))
    assert init("--check", "--json").json == {"files": {"codecov.yml": "drifted"}}
    init().passed()
    assert list(yaml.safe_load((project.path / "codecov.yml").read_text())["flags"]) == ["cpu", "xpu"]


def test_what_a_person_wrote_is_never_overwritten(project, init):
    project.write("noxfile.py", "import nox\n@nox.session(name='report')\ndef docs(session): pass\n")
    project.write(".github/codecov.yml", "comment: false\n")
    ran = init().passed()
    assert "carryforward" in ran.out
    assert "tests-simcuda harness-report " in ran.out
    with (project.path / WORKFLOW).open("a") as file:
        file.write("# my edit\n")
    before = contents(project)
    assert init("--json").json["files"] == dict.fromkeys([WORKFLOW, ".github/codecov.yml"], "left alone")
    assert (contents(project), init("--check").status) == (before, 1)
    assert not (project.path / "codecov.yml").exists()


def test_a_projects_noxfile_keeps_its_default_sessions_and_needs_no_harness(project, init):
    project.write("noxfile.py", "import nox\n@nox.session\ndef docs(session): pass\n")
    init().passed()
    listing = project.nox("-l").out
    assert ("* docs" in listing, "- tests-simcuda" in listing) == (True, True)
    (project.machine.site / "sitecustomize.py").write_text(
        "import sys\nsys.modules['accel_harness'] = None\n"
    )
    assert [each["session"] for each in json.loads(project.nox("-l", "--json").out)] == ["docs"]


def test_a_monorepo_is_recognised(project, init):
    for name in ("libs/a", "libs/clients/b", "libs/a/inner", "examples/c", ".hidden/d"):
        project.write(f"{name}/pyproject.toml", f'[project]\nname = "{name[-1]}"')
        project.write(f"{name}/src/m.py", "")
    project.write("libs/a/requirements-test.txt", "")
    found = init("--json").passed().json["found"]
    assert found["libs/a"]["requirements"] == ["-r requirements-test.txt"]
    assert declared(project)["ci"]["packages"] == ["libs/a", "libs/clients/b"]
    assert declared(project)["source"] == ["libs/a/src", "libs/clients/b/src"]


def test_a_package_without_tests_is_declared_only_if_another_needs_it(project, init):
    for name, needs in {"app": ["Core>=1"], "core": ["base"], "base": [], "client": ["app"]}.items():
        project.write(f"libs/{name}/pyproject.toml", f'[project]\nname = "{name}"\ndependencies = {needs}')
    project.write("libs/app/tests/unit/test_it.py", "")
    project.write("libs/client/tests/__init__.py", "")
    project.write("libs/client/env/pyvenv.cfg", "")
    project.write("libs/client/env/test_of_a_stranger.py", "")
    ran = init().passed()
    assert declared(project)["ci"]["packages"] == ["libs/app", "libs/base", "libs/core"]
    assert "libs/client is left out of `packages`: it has no tests." in ran.out
    assert "libs/core has no tests, so its jobs will fail" in ran.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[tool.harness.ci]\nsetup = "echo ${{ github.head_ref }}"', "put it in `env`"),
        ('[tool.harness.ci]\nenv.CODECOV_TOKEN = "x"', "must not see CODECOV_TOKEN"),
        ("[project", "pyproject.toml"),
        ("project = 1", "project is not a table"),
        ("tool = { other = 1 }", "cannot add [tool.harness]"),
    ],
)
def test_bad_input_writes_nothing(project, init, text, message):
    path = project.write("pyproject.toml", text)
    init().refused(2, message)
    assert contents(project) == {path: text.encode()}


def test_a_gitignore_in_another_encoding_is_left_alone(project, init):
    (project.path / ".gitignore").write_bytes("# café".encode("latin-1"))
    assert ".gitignore: left alone, because it cannot be read as UTF-8" in init().passed().out


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "-r deep/base.txt", "deep/base.txt": "Torch >=2.0, <2.11.0  # tested"},
        {"pyproject.toml": '[project]\nname = "a"\ndependencies = ["torch==2.8.0"]'},
        {"pyproject.toml": '[dependency-groups]\ntest = ["torch~=2.8.0"]'},
        {"uv.lock": '[[package]]\nname = "torch"\nversion = "2.8.0+cpu"'},
    ],
)
def test_a_simulator_that_the_pins_rule_out_is_not_declared(project, init, files):
    for name, text in files.items():
        project.write(name, text)
    ran = init().passed()
    assert "simcuda is left out: it needs torch 2.11 or newer" in ran.out
    assert "simcuda" not in declared(project)["backends"]
    assert "tests-simcuda" not in ran.out


@pytest.mark.parametrize(
    ("pins", "allowed"),
    [
        ("", True),
        ("~=2.8", True),
        ("==2.*", True),
        ("<3", True),
        ("==2.13.0", True),
        ("<2.11.1", True),
        ("<2.11", False),
        ("==2.10.*", False),
    ],
)
def test_what_a_pin_allows(pins, allowed):
    assert allows_from(SpecifierSet(pins), (2, 11)) == allowed
