"""`with stream:`. torch reads through a null pointer on leaving a stream that was never entered."""

from typing import Any

import torch

from accel_harness.sim.shared.patch_torch import patch

__tracebackhide__ = True


def install(device_type: str) -> None:
    """Make an unmatched `__exit__` raise, for good, on the streams of one type of device."""
    torch_enter = torch.Stream.__enter__
    torch_exit = torch.Stream.__exit__
    entered: dict[int, list[torch.Stream]] = {}  # by identity: equal streams do not share what they entered

    def enter(self: torch.Stream) -> Any:
        result = torch_enter(self)
        if self.device.type == device_type:
            entered.setdefault(id(self), []).append(self)
        return result

    def leave(self: torch.Stream, *exception: Any) -> Any:
        if self.device.type == device_type:
            if id(self) not in entered:
                raise RuntimeError("This stream was left more often than it was entered. Use `with stream:`.")
            entered[id(self)].pop()
            if not entered[id(self)]:
                del entered[id(self)]
        return torch_exit(self, *exception)

    patch("torch.Stream", __enter__=enter, __exit__=leave)
