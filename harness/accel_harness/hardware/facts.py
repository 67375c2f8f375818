"""The values that detection produces."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from accel_harness import plain_data
from accel_harness.config.names import BACKENDS
from accel_harness.enums import TextEnum
from accel_harness.errors import HarnessError

T = TypeVar("T")

AMD_ARCHITECTURE = r"gfx[0-9a-f]{3,4}"


class ReasonCode(TextEnum):
    """Why a backend is not usable, or why a case was suppressed."""

    NO_HARDWARE = "no-hardware"
    HIDDEN = "hidden"
    NO_TORCH = "no-torch"
    WRONG_BUILD = "wrong-build"
    BROKEN_DRIVER = "broken-driver"
    PROBE_FAILED = "probe-failed"
    PROBE_TIMEOUT = "probe-timeout"
    UNMET = "unmet"
    DECLARED = "declared"
    MODE_UNAVAILABLE = "mode-unavailable"
    CONFLICT = "conflict"


class _ReasonFields(NamedTuple):
    code: str
    detail: str
    requirement: str | None = None


class Reason(_ReasonFields):
    """Why something cannot run: a code, and a sentence that says what was found and what to do.

    `code` is a `ReasonCode`, or a word of an added backend's own. Compare it with `==`: it is kept as
    a plain string, because xdist cannot send an enum. For `unmet`, `requirement` says which one it was.
    """

    __slots__ = ()

    def __new__(cls, code: ReasonCode | str, detail: str, requirement: str | None = None) -> Reason:
        return super().__new__(cls, str(code), detail, requirement)


@dataclass(frozen=True)
class DeviceInfo:
    """One device. `memory` is its total in bytes, and `dtypes` are those it supports natively."""

    backend: str
    name: str
    memory: int | None = None
    capability: tuple[int, int] | None = None
    arch: str | None = None
    dtypes: tuple[str, ...] = ()

    def pick(self, **choices: T) -> T:
        """Return the value given for this device, by the most exact keyword that fits.

        `sm80`, `sm90` and so on stand for that compute capability and up, and the highest that fits wins.
        `gfx90a` and its like stand for that AMD architecture. Then come the backend's name, that of the
        backend which it simulates, and `default`.
        """
        __tracebackhide__ = True
        values: dict[str, T] = {}
        by_capability: dict[tuple[int, int], T] = {}
        for key, value in choices.items():
            if match := re.fullmatch(r"sm_?([1-9]\d?)(\d)", key):
                by_capability[int(match[1]), int(match[2])] = value
            elif key == "default" or re.fullmatch(AMD_ARCHITECTURE, key):
                values[key] = value
            else:
                values[BACKENDS.name(key)] = value
        if self.capability and (met := [each for each in by_capability if each <= self.capability]):
            return by_capability[max(met)]
        for name in (self.arch, self.backend, _backend_simulated_by(self.backend), "default"):
            if name in values:
                return values[name]
        raise HarnessError(f"pick() has no value for {self.backend!r}; add {self.backend}=... or default=...")


@dataclass(frozen=True)
class Detection:
    """The verdict on one backend: its devices, or the reason why it has none to offer."""

    devices: tuple[DeviceInfo, ...] = ()
    reason: Reason | None = None

    @property
    def usable(self) -> bool:
        """Whether cases can run on it."""
        return self.reason is None

    @property
    def detail(self) -> str:
        """The reason's sentence, or the devices, such as "2 x Tesla T4 (15 GiB, capability 7.5)"."""
        if self.reason:
            return self.reason.detail
        counts = Counter(_describe_device(device) for device in self.devices)
        return ", ".join(f"{count} x {kind}" for kind, count in counts.items())

    def to_json(self) -> dict[str, Any]:
        """The form used in records, in `harness doctor --json` and between processes."""
        return {
            "usable": self.usable,
            "reason": self.reason.code if self.reason else None,
            "detail": self.detail,
            "devices": [plain_data.encode(device) for device in self.devices],
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Detection:
        """Read what `to_json` wrote."""
        devices = tuple(plain_data.decode(DeviceInfo, device) for device in data["devices"])
        if data["usable"]:
            return cls(devices)
        return cls(devices, Reason(data["reason"], data["detail"]))


def describe_reasons(reasons: Iterable[tuple[str | None, Reason]]) -> str:
    """Say why a case was suppressed, from each (backend, reason) against it."""
    sentences = []
    for backend, reason in reasons:
        words = (backend, f"({reason.code}):", reason.detail)
        sentences.append(" ".join(word for word in words if word))
    return " | ".join(sentences)


def gibibytes(size: int) -> str:
    """Write a number of bytes for people, such as "15.5 GiB"."""
    number = f"{size / 2**30:.2f}".rstrip("0").rstrip(".")
    return f"{number} GiB"


def _backend_simulated_by(name: str) -> str | None:
    try:
        backend_class = BACKENDS.load_class(name)
    except HarnessError:  # a `DeviceInfo` can name a backend that is not installed here
        return None
    return getattr(backend_class, "simulates", None)


def _describe_device(device: DeviceInfo) -> str:
    facts = []
    if device.memory:
        facts.append(gibibytes(device.memory))
    if device.capability:
        major, minor = device.capability
        facts.append(f"capability {major}.{minor}")
    if device.arch:
        facts.append(device.arch)
    if not facts:
        return device.name
    return f"{device.name} ({', '.join(facts)})"
