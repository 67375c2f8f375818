"""Backends and modes that were written for the first release keep working."""

import pytest

from accel_harness.hardware.facts import Reason, ReasonCode
from accel_harness.hardware.registry import load_backend

PLUGIN = """
import contextlib
from accel_harness import DeviceInfo, Mode, Reason

class MatchesBackend:
    name = "plain"
    device_type = "cpu"
    gpu = True
    real = False
    max_devices = compile_backend = collectives = None
    torch_index = "https://example.com/plain"
    impossible_dtypes = ()
    hide = {}

    def survey(self, machine): return Reason("unplugged", "plug it in") if "UNPLUGGED" in machine.env else None
    def check_build(self, build): return None
    def describe(self): return [DeviceInfo("plain", "plain device")]
    def rotate(self, env, count, by): return {"TURN": str(by)}
    def activate(self): return contextlib.nullcontext()
    def explain_limit(self, error): return None

class MatchesMode:
    def unavailable(self, target): return "lacking"
    def around_case(self, target): return contextlib.nullcontext()
    def around_call(self, target): return contextlib.nullcontext()
    def wrap(self, function, target): return function
    def doubt(self): return "doubtful"

class InheritsMode(Mode):
    def unavailable(self, target): return super().unavailable(target) or "lacking"
    def doubt(self): return super().doubt() or "doubtful"
"""


@pytest.fixture(autouse=True)
def plugin(host):
    modes = {"matches": "MatchesMode", "inherits": "InheritsMode"}
    host.add_plugin(PLUGIN, backends={"plain": "MatchesBackend"}, modes=modes)


def test_a_backend_that_does_not_inherit_gets_the_newer_defaults(host):
    backend = load_backend("plain")
    assert (backend.whole_process, backend.simulates, backend.counts_coverage) == (False, None, False)
    assert backend.torch_indexes(host.machine(), None) == ["https://example.com/plain"]
    assert backend.rotate({}, 2, 1) == {"TURN": "1"}
    assert host.detect("plain").detail == "1 x plain device"


def test_a_reason_code_of_its_own(host):
    assert host.detect("plain", UNPLUGGED="1").to_json()["reason"] == "unplugged"


def test_a_reason_holds_a_plain_string_which_xdist_can_send():
    reason = Reason(ReasonCode.CONFLICT, "why")
    assert type(reason.code) is str
    assert reason == Reason("conflict", "why") == (ReasonCode.CONFLICT, "why", None)
