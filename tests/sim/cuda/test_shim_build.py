"""The shim's cache, with a stand-in compiler. The real one is used by every test on simcuda."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from accel_harness.hardware import simcuda
from accel_harness.hardware.build import TorchBuild
from accel_harness.hardware.machine import Machine
from accel_harness.hardware.simcuda import SimCuda
from accel_harness.sim import Unavailable, cuda_startup
from accel_harness.sim.cuda import shim_build
from accel_harness.sim.cuda.cuda_options import VARIABLE, CudaOptions

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="simcuda needs Linux")

WRITES_ITS_OUTPUT = 'for last; do :; done; echo run >> "$0.runs"; sleep 0.05; echo library > "$last"'


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """Make a shell script the compiler."""

    def install(script):
        path = tmp_path / "compiler"
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        monkeypatch.setenv("CXX", str(path))
        return path

    monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path / "cache"))
    return install


def build():
    return shim_build.ensure_built(shim_build.default_cache())


def test_of_several_at_once_one_compiles(compiler, capsys):
    runs = compiler(WRITES_ITS_OUTPUT).with_suffix(".runs")
    with ThreadPoolExecutor(4) as pool:
        [shim] = set(pool.map(lambda _: build(), range(4)))
    assert shim.library.read_text() == shim.no_driver.read_text() == "library\n"
    assert len(runs.read_text().split()) == 2
    assert capsys.readouterr().err.count("simcuda: compiling its shim") == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda shim: shim.library.write_text("lib"),
        lambda shim: shim.library.write_text(""),
        lambda shim: shim.library.write_text("LIBRARY\n"),
        lambda shim: shim.library.unlink(),
        lambda shim: shim.no_driver.unlink(),
        lambda shim: shutil.rmtree(shim.driver_folder),
        lambda shim: shim.checksum.write_bytes(b"\xff"),
    ],
    ids=["truncated", "empty", "altered", "no shim", "no driver", "no links", "bad checksum"],
)
def test_a_damaged_build_is_built_and_tested_again(compiler, capsys, damage):
    compiler(WRITES_ITS_OUTPUT)
    shim = build()
    shim.self_tested.touch()
    damage(shim)
    assert not shim_build.is_built()
    assert build() == shim
    assert shim.library.read_text() == (shim.driver_folder / "libcuda.so.1").read_text() == "library\n"
    assert not shim.self_tested.exists()
    assert "the cached one is damaged" in capsys.readouterr().err


def test_a_self_test_that_cannot_be_noted_still_counts(tmp_path, monkeypatch):
    shim = shim_build.BuiltShim(tmp_path)
    shim.self_tested.symlink_to("missing/folder")  # not even root can write there
    monkeypatch.setattr(cuda_startup, "_SELF_TEST", "open('ran', 'w').close()")
    cuda_startup._self_test(CudaOptions(cache=str(tmp_path)), shim)
    assert (tmp_path / "ran").exists()


def test_the_key_follows_the_source_and_torch(tmp_path, monkeypatch):
    monkeypatch.setattr(shim_build, "SOURCES", tmp_path)
    monkeypatch.setattr(shim_build, "_torch_folder", lambda: tmp_path)
    folders = set()
    for source, version in [("a", "1"), ("b", "1"), ("b", "2"), ("a", "1")]:
        (tmp_path / "guard.h").write_text(source)
        (tmp_path / "version.py").write_text(version)
        folders.add(shim_build.locate(tmp_path).folder)
    assert len(folders) == 3


def test_a_failed_compile_says_why_and_leaves_no_library(compiler):
    compiler('for last; do :; done; touch "$last"; echo "guard.h:1: error: no such member" >&2; exit 1')
    with pytest.raises(Unavailable, match=r"guard.h:1: error: no such member.*\.log.*g\+\+ 11"):
        build()
    assert not shim_build.is_built()


def test_a_cache_that_cannot_be_written_names_the_variable(compiler, tmp_path):
    compiler(WRITES_ITS_OUTPUT)
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(Unavailable, match="Set HARNESS_CACHE_DIR"):
        build()


def test_a_compiler_is_needed_only_until_the_shim_is_built(compiler):
    script = compiler(WRITES_ITS_OUTPUT)
    hidden = script.rename(script.with_name("elsewhere"))
    assert "names no program" in SimCuda().check_build(TorchBuild("2.13.0")).detail
    hidden.rename(script)
    build()
    script.unlink()
    assert SimCuda().check_build(TorchBuild("2.13.0")) is None


def test_no_compiler_on_the_path(monkeypatch, tmp_path):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path))
    assert "apt install g++" in SimCuda().check_build(TorchBuild("2.13.0")).detail


@pytest.mark.parametrize(
    ("torch", "advice"),
    [
        (TorchBuild("2.10.0"), "needs 2.11 or newer"),
        (TorchBuild("2.13.0", hip="7.0"), "a CPU or a CUDA build"),
        (TorchBuild("2.13.0", xpu="20250303"), "a CPU or a CUDA build"),
    ],
)
def test_an_unsuitable_torch_is_a_reason(torch, advice):
    assert advice in SimCuda().check_build(torch).detail


@pytest.mark.parametrize("system", ["darwin", "win32"])
def test_another_system_is_a_reason(system):
    assert "simcuda needs Linux" in SimCuda().survey(Machine(system=system)).detail


@pytest.mark.parametrize(("version", "warns"), [("2.16.1", False), ("2.17.0.dev20270101+cpu", True)])
def test_a_newer_torch_is_tried_with_a_warning(monkeypatch, capsys, version, warns):
    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.setattr(simcuda, "installed_build", lambda: TorchBuild(version))
    monkeypatch.setattr(cuda_startup, "take_over", lambda options: None)
    assert SimCuda().check_build(TorchBuild(version)) is None
    SimCuda().take_over_process()
    assert (f"supports torch 2.11 to 2.16, and this is torch {version}" in capsys.readouterr().err) == warns


@pytest.mark.parametrize(("host", "default"), [(64, 16), (16, 12), (8, 6)])
def test_the_default_memory_fits_the_host(monkeypatch, host, default):
    monkeypatch.setattr(simcuda, "host_memory", lambda: host * 2**30)
    assert SimCuda().describe()[0].memory == default * 2**30
    assert SimCuda(memory=80 * 2**30).describe()[0].memory == 80 * 2**30
