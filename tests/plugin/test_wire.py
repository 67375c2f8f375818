import dataclasses
import json

from accel_harness.hardware.facts import Detection, DeviceInfo, Reason
from accel_harness.plugin import wire


@dataclasses.dataclass(frozen=True)
class Found(wire.Message):
    count: int
    hardware: dict[str, Detection] | None


@dataclasses.dataclass(frozen=True)
class Counted(wire.Message):
    count: int


def through_json(message):
    return wire.decode(json.loads(json.dumps(message.encode())), [Found, Counted])


def test_a_message_is_told_apart_by_its_class_and_not_by_its_keys():
    assert through_json(Counted(1)) == Counted(1)
    assert through_json(Found(1, None)) == Found(1, None)


def test_a_field_comes_back_typed():
    hardware = {
        "cuda": Detection((DeviceInfo("cuda", "T4", 2**30, (7, 5), dtypes=("float32",)),)),
        "rocm": Detection(reason=Reason("no-hardware", "none found")),
    }
    assert through_json(Found(2, hardware)) == Found(2, hardware)
