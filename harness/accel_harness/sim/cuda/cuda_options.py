"""simcuda's options, and how they travel to child processes."""

from __future__ import annotations

import json
import os
import uuid
from dataclasses import asdict, dataclass, replace

from accel_harness.sim.facts.cards import CARDS, DEFAULT_CARD, Card

NAME = "simcuda"
VARIABLE = "HARNESS_SIMCUDA"
DEVICE_NAME = "Simulated GPU"


def device_uuid(number: int) -> uuid.UUID:
    """The UUID of a simulated device, which no real card has."""
    return uuid.uuid5(uuid.NAMESPACE_OID, f"{DEVICE_NAME} {number}")


@dataclass(frozen=True)
class CudaOptions:
    """The keys of [tool.harness.backend.simcuda] that change the device, and where its shim is kept."""

    cache: str
    devices: int = 2
    capability: tuple[int, int] = (8, 0)
    memory: int = 16 * 2**30  # bytes, on each device
    perturb: bool = False
    gpu: str = DEFAULT_CARD

    @property
    def card(self) -> Card:
        """The named card, with the declared capability."""
        return replace(CARDS[self.gpu], capability=self.capability)

    def to_json(self) -> str:
        """The value of `VARIABLE` that gives a child these options."""
        return json.dumps(asdict(self))

    @classmethod
    def from_environment(cls) -> CudaOptions | None:
        """The options of the simcuda run that this process belongs to, if it belongs to one."""
        if VARIABLE not in os.environ:
            return None
        fields = json.loads(os.environ[VARIABLE])
        fields["capability"] = tuple(fields["capability"])
        return cls(**fields)
