import pytest

from accel_harness.errors import HarnessError
from accel_harness.sessions.dependencies import Dependencies
from support.wheels import Index

OVERRIDE = '[tool.uv]\noverride-dependencies = ["helper==2"]'


def test_an_environment_without_torch_is_refused(sessions):
    sessions.write('[tool.uv]\nexclude-dependencies = ["torch"]')
    with pytest.raises(HarnessError, match=r"torch==2.6.\* was asked for, but the environment has no torch"):
        sessions.prepare(torch="2.6")


def test_a_jobs_own_requirement_must_hold(sessions):
    sessions.write(OVERRIDE)
    with pytest.raises(HarnessError, match="helper<2 was asked for, but the environment has helper 2"):
        sessions.prepare(declared=Dependencies(requirements=("helper<2",)))
    assert not list(sessions.nox_folder.glob("*/harness-stamp.json"))


def test_a_requirement_that_the_project_overrules_is_named_and_no_other(sessions):
    sessions.write(
        OVERRIDE, "helper<2", "absent; python_version < '3'", "absent; extra == 'docs'", installable=True
    )
    (sessions.project / "r.txt").write_text("-c c.txt\ncoverage")
    (sessions.project / "c.txt").write_text("absent==1")
    sessions.prepare(declared=Dependencies(requirements=("-r r.txt",)))
    assert [line.partition(" was")[0] for line in sessions.said if "asked for" in line] == ["helper<2"]


def test_packages_that_were_built_for_another_torch_are_named(sessions, tmp_path, monkeypatch):
    index = Index(tmp_path / "default")
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    index.add_torch("2.15.0", cuda="13.2")
    index.add_torch("2.8.0+cpu")
    index.add("torchaudio", "2.11.0", files={"torchaudio/__init__.py": "raise OSError('needs CUDA 13.0')"})
    index.add("torch-scatter", "2.1+pt28cu126")
    sessions.prepare(declared=Dependencies(requirements=("torchaudio",)))
    assert "torchaudio 2.11.0 does not fit torch 2.15.0 (OSError: needs CUDA 13.0)." in sessions.said
    sessions.prepare(declared=Dependencies(requirements=("torch-scatter",)), torch="2.8")
    assert "torch-scatter 2.1+pt28cu126 does not fit torch 2.8.0+cpu, by its version." in sessions.said
