import pytest

from accel_harness.errors import HarnessError
from accel_harness.hardware.backend import Backend
from accel_harness.hardware.machine import Machine
from accel_harness.hardware.registry import load_backend
from accel_harness.sessions.indexes import PYTORCH, TorchIndexes, shown, torch_indexes

CPU, CU128 = f"{PYTORCH}/cpu", f"{PYTORCH}/cu128"


def for_gpu(*urls, optional=False):
    return TorchIndexes(urls, optional, needs_gpu_build=True)


def cuda_with(*choices):
    backend = load_backend("cuda")
    backend.torch_indexes = lambda machine, release: choices
    return backend


@pytest.mark.parametrize(
    ("backend", "system", "torch", "expected"),
    [
        (load_backend("cpu"), "linux", None, TorchIndexes((CPU,), optional=True)),
        (load_backend("sim"), "linux", "2.13", TorchIndexes((CPU,), optional=True)),
        (load_backend("cpu"), "darwin", None, TorchIndexes((), optional=True)),
        (load_backend("mps"), "darwin", "nightly", TorchIndexes((f"{PYTORCH}/nightly/cpu",))),
        (cuda_with(None, CU128), "linux", None, for_gpu(optional=True)),
        (cuda_with(None, CU128), "linux", "nightly", for_gpu(f"{PYTORCH}/nightly/cu128")),
        (cuda_with(CU128), "linux", None, for_gpu(CU128, optional=True)),
        (cuda_with(CU128), "win32", None, for_gpu(CU128)),
    ],
)
def test_the_usual_index(backend, system, torch, expected):
    assert torch_indexes(backend, None, torch, Machine(env={}, system=system, processor="x86_64")) == expected


def test_windows_on_arm_has_no_default_build():
    machine = Machine(env={}, system="win32", processor="ARM64")
    assert torch_indexes(load_backend("cpu"), None, None, machine).urls == (CPU,)


def test_the_backend_is_told_the_release():
    class Added(Backend):
        name = device_type = "added"

        def torch_indexes(self, machine, release):
            return [f"index-for-{release}"]

    assert torch_indexes(Added(), None, "2.10", Machine(env={})).urls == ("index-for-(2, 10)",)


@pytest.mark.parametrize(
    ("declared", "env", "urls"),
    [
        ("declared", {}, ("declared",)),
        ("", {}, ()),
        ("declared", {"HARNESS_TORCH_INDEX": " mine "}, ("mine",)),
        ("declared", {"HARNESS_TORCH_INDEX": ""}, ()),
        (CU128, {"HARNESS_TORCH_MIRROR": "file:///mirror/"}, ("file:///mirror/cu128",)),
    ],
)
def test_a_named_index_wins_and_is_binding(declared, env, urls):
    assert torch_indexes(load_backend("cpu"), declared, None, Machine(env=env)) == TorchIndexes(urls)


def test_nightly_needs_an_index():
    with pytest.raises(HarnessError, match="nightly torch needs an index"):
        torch_indexes(load_backend("cpu"), "", "nightly", Machine(env={}))


def test_a_message_never_holds_an_indexs_credentials():
    assert shown("https://me:token@example.com/cpu", "file:///a") == "https://example.com/cpu, file:///a"
