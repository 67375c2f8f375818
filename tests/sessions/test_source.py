import pytest

from accel_harness.sessions.project import Project
from accel_harness.sessions.source import coverage_options


@pytest.mark.parametrize(
    ("files", "source", "options"),
    [
        ({}, [], ["--cov=."]),
        ({"src/lib.py": ""}, [], ["--cov={}/src"]),
        ({"lib/__init__.py": "", "tests/__init__.py": "", "test_more/__init__.py": ""}, [], ["--cov={}/lib"]),
        ({"python/lib/__init__.py": "", ".venv/x/__init__.py": ""}, [], ["--cov={}/python/lib"]),
        ({"setup.cfg": "\ufeff[coverage:run]\r\nbranch = true\r\nsource = lib"}, [], ["--cov"]),
        ({"pyproject.toml": '[tool.coverage.run]\nsource_pkgs = ["lib"]'}, [], ["--cov"]),
        ({"pytest.ini": "[pytest]\naddopts =\n  -q\n  --cov=lib"}, [], []),
        ({"pyproject.toml": '[tool.pytest.ini_options]\naddopts = ["--cov"]'}, [], []),
        ({"pytest.toml": '[pytest]\naddopts = ["--cov=lib"]'}, [], []),
        ({".coveragerc.toml": '[run]\nsource = ["lib"]'}, [], ["--cov"]),
        ({"pytest.ini": "", "tox.ini": "[pytest]\naddopts = --cov"}, [], ["--cov=."]),
        ({"tox.ini": "[pytest]\naddopts = --cov-report=%d\n# --cov"}, [], ["--cov=."]),
        (
            {"src/a.py": "", "pytest.ini": "[pytest]\naddopts = --cov"},
            ["src", "other"],
            ["--cov={}/src", "--cov=other"],
        ),
    ],
)
def test_what_is_measured(project, files, source, options):
    for name, text in files.items():
        project.write(name, text)
    found = coverage_options(Project.at(project.path), project.path, source)
    assert found == [option.format(project.path) for option in options]
