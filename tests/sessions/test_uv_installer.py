"""uv's own settings, in the project and in variables, against what a session asks for."""

import shutil
import subprocess
from importlib import metadata

import pytest

from accel_harness.hardware.machine import Machine
from accel_harness.hardware.registry import load_backend
from accel_harness.sessions.dependencies import Dependencies
from accel_harness.sessions.indexes import torch_indexes
from support.wheels import Index


def explicit(name, index):
    return f'[[tool.uv.index]]\nname = "{name}"\nurl = "{index.url}"\nexplicit = true\n'


def lock(*options):
    subprocess.run(["uv", "lock", "-q", *options], check=True)


@pytest.mark.parametrize("setting", ['sources.torch.index = "cpu"', 'torch-backend = "cpu"'])
def test_cuda_gets_the_default_build_though_the_project_asks_for_cpu(sessions, monkeypatch, setting):
    monkeypatch.setenv("UV_OFFLINE", "1")
    tables = f"[tool.uv]\n{setting}\n" + explicit("cpu", sessions.indexes["cpu"])
    sessions.write(tables, "torch", installable=True)
    cuda = load_backend("cuda")
    cuda.torch_indexes = lambda machine, release: [None, "unused"]
    indexes = torch_indexes(cuda, None, None, Machine(env={}, system="linux"))
    assert sessions.prepare(backend="cuda", indexes=indexes)["torch"] == "2.9.0"


def test_without_an_index_of_its_own_a_cpu_session_follows_the_projects_source(sessions):
    sessions.write(
        '[tool.uv]\nsources.torch.index = "cpu"\n' + explicit("cpu", sessions.indexes["cpu"]), "torch"
    )
    assert sessions.prepare()["torch"] == "2.8.0+cpu"


@pytest.mark.parametrize(("index_names", "expected"), [(["cpu"], "2.6.1+cpu"), ([], "2.6.1")])
def test_an_override_does_not_replace_the_torch_axis(sessions, index_names, expected):
    sessions.write('[tool.uv]\noverride-dependencies = ["torch>=2.6"]', "torch")
    assert sessions.prepare(*index_names, torch="2.6")["torch"] == expected
    assert any(f"torch {expected} (" in line for line in sessions.said)


@pytest.mark.parametrize("where", ["pyproject.toml", "uv.toml", "variable"])
def test_torch_backend_does_not_replace_the_sessions_index(sessions, monkeypatch, where):
    monkeypatch.setenv("UV_OFFLINE", "1")
    Index(sessions.project / "private").add("helper", "0.5")
    settings = 'index = [{ url = "./private" }]\n'
    if where == "variable":
        monkeypatch.setenv("UV_TORCH_BACKEND", "cu126")
    else:
        settings += 'pip.torch-backend = "cu126"\n'
    if where == "uv.toml":
        (sessions.project / where).write_text(settings)
        settings = ""
    sessions.write(f"[tool.uv]\n{settings}", "torch", "helper")
    assert sessions.prepare("cpu") == {"torch": "2.8.0+cpu", "helper": "0.5"}


def test_constraints_in_a_variable_hold_and_are_watched(sessions, monkeypatch):
    constraints = sessions.project / "c.txt"
    monkeypatch.setenv("UV_CONSTRAINT", "c.txt")
    for release in ("2.6.0", "2.6.1"):
        constraints.write_text(f"torch=={release}")
        assert sessions.prepare("cpu")["torch"] == f"{release}+cpu"


def test_a_uv_of_the_required_version_is_installed(sessions, tmp_path, monkeypatch):
    real, on_path, sessions.bin = shutil.which("uv"), tmp_path / "path", tmp_path / "bin"
    for folder in (on_path, sessions.bin):
        folder.mkdir()
    (on_path / "uv").write_text('#!/bin/sh\necho "uv 99.0"\nexit 2\n')
    (on_path / "uv").chmod(0o755)
    monkeypatch.setenv("PATH", str(on_path), prepend=":")
    installed = []

    def install(requirement):
        installed.append(requirement)
        (sessions.bin / "uv").symlink_to(real)

    sessions.install = install
    sessions.write(f'[tool.uv]\nrequired-version = "{metadata.version("uv")}"', "torch")
    assert sessions.prepare("cpu")["torch"] == "2.8.0+cpu"
    assert f"=={metadata.version('uv')}" in installed[0]


@pytest.mark.parametrize("installable", [True, False])
def test_an_add_on_that_is_locked_to_cuda_gets_the_backends_build(sessions, tmp_path, installable):
    cuda, cpu = Index(tmp_path / "cuda"), Index(tmp_path / "cpu")
    for index, tag in ((cuda, "cu126"), (cpu, "cpu")):
        index.add_torch(f"2.8.0+{tag}")
        index.add("torchao", f"0.15.0+{tag}")
    cpu.add("torchao", "0.16.0+cpu")
    sources = '[tool.uv.sources]\ntorch.index = "cuda"\ntorchao.index = "cuda"\n'
    sessions.write(sources + explicit("cuda", cuda), "torch", "torchao", installable=installable)
    lock()
    sessions.indexes = {"cpu": cpu}
    versions = sessions.prepare("cpu")
    assert (versions["torch"], versions["torchao"]) == ("2.8.0+cpu", "0.15.0+cpu")


def test_the_lock_holds_a_torch_that_is_only_in_conflicting_extras(sessions):
    tables = """
optional-dependencies = { cpu = ["torch"], gpu = ["torch"] }
[tool.uv]
conflicts = [[{ extra = "cpu" }, { extra = "gpu" }]]
sources.torch = [{ index = "cpu", extra = "cpu" }, { index = "gpu", extra = "gpu" }]
"""
    sessions.write(
        tables + explicit("cpu", sessions.indexes["cpu"]) + explicit("gpu", sessions.indexes["old"])
    )
    lock("-Ptorch==2.6.0")
    assert sessions.prepare("cpu")["torch"] == "2.6.0+cpu"


def test_exclude_newer_chooses_the_release_and_a_mirror_needs_no_dates(sessions, tmp_path, monkeypatch):
    default = Index(tmp_path / "dated")
    default.add_torch("2.6.1", cuda="12.6")
    default.add_torch("2.8.0", cuda="12.6")
    page = default.folder / "torch" / "index.html"
    text = page.read_text()
    for release, year in (("2.6.1", 2020), ("2.8.0", 2022)):
        link = f'href="torch-{release}-'
        text = text.replace(link, f'data-upload-time="{year}-01-01T00:00:00Z" {link}')
    page.write_text(text)
    monkeypatch.setenv("UV_DEFAULT_INDEX", default.url)
    sessions.write('[tool.uv]\nexclude-newer = "2021-01-01T00:00:00Z"', "torch")
    assert sessions.prepare("cpu", optional=True)["torch"] == "2.6.1+cpu"


@pytest.mark.parametrize(("resolution", "expected"), [(None, "2"), ("lowest-direct", "1")])
def test_torchs_index_gives_only_what_no_other_has(sessions, tmp_path, resolution, expected):
    index = Index(tmp_path / "rocm")
    index.add_torch("2.8.0+rocm7", "helper", "triton-rocm")
    index.add("helper", "1.5")
    index.add("triton-rocm", "3")
    sessions.indexes = {"rocm": index}
    sessions.write("[tool.uv]\nmanaged = true")
    versions = sessions.prepare(
        "rocm", declared=Dependencies(requirements=("helper>=1",)), torch="2.8", resolution=resolution
    )
    assert versions == {"torch": "2.8.0+rocm7", "helper": expected, "triton-rocm": "3"}
