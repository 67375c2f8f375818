"""Mistakes in marks, and the marks that choose by card."""

import pytest

from accel_harness import DeviceInfo
from support.machine import A100, T4

MISTAKES = {
    'requires(memroy="1GiB")': "unknown argument 'memroy'; did you mean 'memory'?",
    'requires(memory="16 bananas")': "memory: expected a size with its unit",
    'requires(backend="cdua")': "did you mean 'cuda'?",
    'requires(devices="2")': "devices: expected a whole number from 1 up, found '2'",
    "requires(capability=80)": 'such as "8.0", found 80',
    'requires("cuda")': "keyword arguments only",
    "requires": "keyword arguments only",
    'requires_gpu("cuda")': "requires_gpu takes no arguments",
    'modes("compiled")': "did you mean 'compile'?",
    'dtypes("flaot16")': "did you mean 'float16'?",
    "dtypes(float)": "expected a torch dtype or its name",
    'dtypes("float16")': "needs an argument `dtype`",
    'suppress_on(backend="cpu")': "needs reason=",
    'xfail_on(reason="why")': "backend= or mode=",
    'xfail_on(capability="8.0", reason="why")': 'capability: expected a range of compute capabilities such as "<8.0"',
    'xfail_on(capability="<80", reason="why")': "found '<80'",
    'suppress_on(capability="<8.0", reason="why")': "unknown argument 'capability'",
    "distributed": "keyword arguments only",
    "distributed(timeout=5)": "needs world_size=",
    'distributed(world_size=2, timeout="5s")': "a number of seconds",
    "isolated(True)": "takes no arguments",
}


def test_a_bad_mark_is_one_clear_message(faked):
    for number, mark in enumerate(MISTAKES):
        faked.tests(f"@{mark}\ndef test_a(device): pass", f"test_{number}.py")
    ran = faked.pytest("-rN")
    ran.refused(2)
    for number, message in enumerate(MISTAKES.values()):
        [line] = [line for line in ran.out.splitlines() if line.startswith(f"test_{number}.py::test_a: ")]
        assert message in line


def test_a_bad_mark_on_a_unittest_method_fails_only_that_test(faked):
    faked.tests("""
        import unittest

        class TestA(unittest.TestCase):
            @requires(backend="cdua")
            def test_a(self): pass
            def test_b(self): pass
    """)
    ran = faked.pytest()
    ran.refused(1, "did you mean 'cuda'?")
    assert ran.outcomes == {"TestA::test_a": "error", "TestA::test_b": "passed"}


@pytest.mark.parametrize(
    ("card", "outcomes"),
    [(T4, ["xfail", "failed", "failed"]), (A100, ["failed", "xfail", "passed"])],
    ids=["T4", "A100"],
)
def test_xfail_on_chooses_by_capability(faked, card, outcomes):
    faked.machine.nvidia(card)
    faked.declare('backends = ["cpu", "cuda"]')
    faked.tests("""
        @xfail_on(capability="<8.0", reason="old")
        def test_old(device): assert device.type == "cpu"
        @xfail_on(backend="cuda", capability=">=8.0, <9", reason="Ampere")
        def test_ampere(device): assert device.type == "cpu"
        @xfail_on(capability="==7.*", reason="mended since")
        def test_passes(device): pass
    """)
    found = list(faked.pytest().outcomes.values())
    assert (found[0::2], found[1::2]) == (["passed"] * 3, outcomes)


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        (DeviceInfo("cuda", "T4", capability=(7, 5)), "cuda"),
        (DeviceInfo("cuda", "A100", capability=(8, 0)), "sm80"),
        (DeviceInfo("cuda", "L4", capability=(8, 9)), "sm80"),
        (DeviceInfo("cuda", "H100", capability=(9, 0)), "sm90"),
        (DeviceInfo("cuda", "5090", capability=(12, 0)), "sm100"),
        (DeviceInfo("simcuda", "simulated", capability=(9, 0)), "sm90"),
        (DeviceInfo("rocm", "MI300", arch="gfx942"), "gfx942"),
        (DeviceInfo("rocm", "MI250", arch="gfx90a"), "default"),
        (DeviceInfo("cpu", "CPU"), "default"),
    ],
)
def test_pick_chooses_by_card(device, expected):
    keywords = ("default", "sm100", "sm80", "cuda", "sm90", "gfx942")
    assert device.pick(**{keyword: keyword for keyword in keywords}) == expected
