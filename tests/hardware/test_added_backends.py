"""A backend that another package adds."""

from accel_harness.hardware.facts import Reason, ReasonCode

PLUGIN = """
from accel_harness import Backend, DeviceInfo, Reason

class Plain(Backend):
    device_type = "cpu"
    real = False

    def survey(self, machine): return Reason("unplugged", "plug it in") if "UNPLUGGED" in machine.env else None
    def describe(self): return [DeviceInfo("plain", "plain device")]
"""


def test_it_is_detected_and_may_give_a_reason_code_of_its_own(host):
    host.add_plugin(PLUGIN, backends={"plain": "Plain"})
    assert host.detect("plain").detail == "1 x plain device"
    assert host.detect("plain", UNPLUGGED="1").to_json()["reason"] == "unplugged"


def test_a_reason_holds_a_plain_string_which_xdist_can_send():
    reason = Reason(ReasonCode.CONFLICT, "why")
    assert type(reason.code) is str
    assert reason == Reason("conflict", "why") == (ReasonCode.CONFLICT, "why", None)
