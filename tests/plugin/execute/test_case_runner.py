"""What the backend has to say about a case that fails."""

import pytest

BACKEND = """
from accel_harness import Backend, DeviceInfo

class Npu(Backend):
    device_type = "npu"
    failure_note = "NPUs round differently"
    def describe(self): return [DeviceInfo("npu", "Added NPU")]
    def explain_limit(self, error):
        return "npu has no such op" if isinstance(error, NotImplementedError) else None
"""
SUITE = """
    def reach_a_limit(): raise NotImplementedError

    def test_limit(device): reach_a_limit()

    def test_wrapped(device):
        try: reach_a_limit()
        except Exception as error: raise RuntimeError("in the model") from error

    def test_finally(device):
        try: raise RuntimeError("Expected all tensors to be on the same device")
        finally: reach_a_limit()

    def test_assertion(device):
        try: reach_a_limit()
        except Exception as error: raise AssertionError("no result") from error
"""


@pytest.mark.parametrize("mark", ["", "pytestmark = isolated"])
def test_a_limit_skips_unless_the_test_was_failing_already(faked, mark):
    faked.machine.add_plugin(BACKEND, backends={"npu": "Npu"})
    faked.declare('backends = "npu"')
    faked.tests(f"{SUITE}\n    {mark}")
    ran = faked.pytest("-rs")
    assert ran.cases("skipped") == ["test_limit[npu]", "test_wrapped[npu]", "test_assertion[npu]"]
    assert ran.cases("failed") == ["test_finally[npu]"]
    assert "npu has no such op" in ran.out
    assert ran.out.count("NPUs round differently") == 1
