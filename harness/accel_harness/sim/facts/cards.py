"""The GPUs that simcuda can be, from NVIDIA's data sheets and the CUDA programming guide."""

from dataclasses import dataclass

Capability = tuple[int, int]

DEFAULT_CARD = "a100"
# By compute capability: a multiprocessor's threads, its shared memory in KiB, and the most that one block
# may have of that. A capability that is not here takes the row before it.
_MULTIPROCESSORS = {
    (0, 0): (2048, 96, 48),
    (7, 0): (2048, 96, 96),
    (7, 5): (1024, 64, 64),
    (8, 0): (2048, 164, 163),
    (8, 6): (1536, 100, 99),
    (8, 7): (1536, 164, 163),
    (8, 9): (1536, 100, 99),
    (9, 0): (2048, 228, 227),
    (12, 0): (1536, 100, 99),
}


@dataclass(frozen=True)
class Card:
    """One model of GPU. What a multiprocessor has follows from the capability."""

    capability: Capability
    multiprocessors: int
    l2_cache_mib: int
    clock_mhz: int
    memory_clock_mhz: int
    memory_bus_width: int

    @property
    def threads_per_multiprocessor(self) -> int:
        """The most that are resident at once."""
        return self._multiprocessor()[0]

    @property
    def shared_memory_per_multiprocessor(self) -> int:
        """In bytes."""
        return self._multiprocessor()[1] * 1024

    @property
    def shared_memory_per_block(self) -> int:
        """The most bytes that a kernel can opt in to."""
        return self._multiprocessor()[2] * 1024

    def _multiprocessor(self) -> tuple[int, int, int]:
        return _MULTIPROCESSORS[max(known for known in _MULTIPROCESSORS if known <= self.capability)]


CARDS = {
    "t4": Card((7, 5), 40, 4, 1590, 5001, 256),
    "a100": Card((8, 0), 108, 40, 1410, 1215, 5120),
    "l4": Card((8, 9), 58, 48, 2040, 6251, 192),
    "h100": Card((9, 0), 132, 50, 1980, 2619, 5120),  # the SXM model
}


def card_with(capability: Capability) -> str:
    """The name of the card that has this capability, or else of the default one."""
    for name, card in CARDS.items():
        if card.capability == capability:
            return name
    return DEFAULT_CARD
