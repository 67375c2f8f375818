"""A suite's own switch for its device, and how to set it for a backend.

A suite that does not take the harness's `device` often stays on the CPU until it is told otherwise.
"""

from accel_harness.device_switch.advice import advice, override_for, steps_to_set
from accel_harness.device_switch.search import DeviceSwitch, SwitchKind, find_switches, sure_switch

__all__ = [
    "DeviceSwitch",
    "SwitchKind",
    "advice",
    "find_switches",
    "override_for",
    "steps_to_set",
    "sure_switch",
]
