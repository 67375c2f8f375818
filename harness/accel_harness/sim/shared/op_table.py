"""What each op does on CUDA: the files of `sim/facts`, as one table for the torch that is installed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

import torch

from accel_harness.sim.exceptions import UnknownNameError
from accel_harness.sim.facts import rows
from accel_harness.sim.shared import size_limits
from accel_harness.sim.shared.torch_compat import RELEASE, op_names, schema_of


class Place(Enum):
    """Where one argument may be. The section `placement` has these names in lower case."""

    DEVICE = "on the op's device"
    SCALAR = "or a 0-dim CPU tensor, at most one a call"
    SCALARS = "or a 0-dim CPU tensor"
    ITEM = "or a 0-dim tensor on any device"
    FILL_VALUE = "as ITEM, except that a device's tensor may not fill the CPU's"
    PUT_VALUE = "as ITEM; or one CPU element, when the only index is a mask on the op's device"
    INDEX = "on the CPU, or with the indexed tensor"
    ANYWHERE = "on any device"
    HOST = "on the CPU"


class Wait(Enum):
    """When the host waits for an op."""

    ALWAYS = "always"
    FOR_INDICES = "for_indices"
    FOR_INDICES_UNLESS_FILL = "for_indices_unless_fill"
    WITHOUT_OUTPUT_SIZE = "without_output_size"
    FOR_BLOCKING_COPY = "for_blocking_copy"


class MemoryUse(Enum):
    """What an op does with memory, if it does not read its arguments' values."""

    ALLOCATES = "allocates"
    RESIZES = "resizes"
    METADATA = "metadata"
    READS_SHAPES = "reads_shapes"


class Unspecified(Enum):
    """What CUDA leaves open about an op's result."""

    TIES = "ties"
    DUPLICATE_WRITES = "duplicate_writes"
    ORDER_OF_SUMS = "order_of_sums"
    SIGNS = "signs"


def _dtypes(names: str) -> frozenset[torch.dtype]:
    return frozenset(getattr(torch, name) for name in names.split())


def _places(names: Mapping[str, str]) -> dict[str, Place]:
    return {argument: Place[name.upper()] for argument, name in names.items()}


# Each section, with the function that reads its values. facts/ops.toml says what they mean.
SECTIONS: dict[str, Any] = {
    "placement": _places,
    "cpu_only": bool,
    "cuda_only": bool,
    "missing_dtypes": _dtypes,
    "extra_dtypes": _dtypes,
    "kernel_name": str,
    "nondeterministic": str,
    "device_assert": str,
    "synchronizes": Wait,
    "may_synchronize": bool,
    "memory_use": MemoryUse,
    "uses_cublas": bool,
    "computed_as": str,
    "sums_in_a_tree": bool,
    "divides_by_zero": bool,
    "tf32_factors": tuple,
    "unspecified": Unspecified,
    "size_limits": size_limits.read,
    "result_layouts": tuple,
}
_VALUES_NAME_ARGUMENTS = ("placement", "tf32_factors")
_KEYS = {"ops", "value", "when", "since", "until", "source"}


@dataclass(frozen=True)
class Row:
    """One fact about one overload."""

    op: str  # its full name, such as `aten::add.Tensor`
    value: Any  # None if the row says that the fact does not hold
    when: Mapping[str, list[object]]
    source: str


class OpTable:
    """The rows of some files, by section and overload."""

    def __init__(self) -> None:
        self._rows: dict[str, dict[tuple[str, str], Row]] = {section: {} for section in SECTIONS}

    def read(self, file: Path, *, strict: bool = True) -> None:
        """Add a file's rows. Unless it is strict, ops and arguments that this torch lacks are passed over."""
        for section, entries in rows.read_rows(file, RELEASE).items():
            for entry in entries:
                try:
                    self._add(section, entry, strict)
                except (AttributeError, KeyError, TypeError, ValueError, UnknownNameError) as error:
                    cause = f"[[{section}]] has a wrong row ({type(error).__name__}: {error})"
                    raise UnknownNameError(f"{file}: {cause}") from error

    def rows(self, section: str) -> list[Row]:
        """The rows of a section that hold."""
        return [row for row in self._rows[section].values() if row.value is not None]

    def value(self, section: str, op: str, default: Any = None) -> Any:
        """The value of an op's row that has no `when`, or the default if it has no such row."""
        row = self._rows[section].get((op, ""))
        return default if row is None else row.value

    def _add(self, section: str, entry: dict[str, Any], strict: bool) -> None:
        if unknown_keys := entry.keys() - _KEYS:
            raise KeyError(*unknown_keys)
        read_value = SECTIONS[section]
        value = None if entry["value"] in ("", False) else read_value(entry["value"])
        when = entry.get("when", {})
        ops = []
        for name in entry["ops"].split():
            if strict or name in _overloads_by_name():
                ops += all_overloads_of(name)

        arguments = set(when)
        if value and section in _VALUES_NAME_ARGUMENTS:
            arguments.update(value)
        if value and section == "size_limits":
            arguments.update(size_limits.arguments_of(value))
        if strict:
            _require_arguments(arguments, ops)
        for op in ops:
            self._rows[section][op, str(when or "")] = Row(op, value, when, entry["source"])


@cache
def for_this_torch() -> OpTable:
    """The table for the torch that is installed. Raises `UnknownNameError` if it does not fit."""
    derived = rows.derived_file(RELEASE)
    derived_for = rows.release_of(derived.stem)
    is_older_than_simcuda = derived_for > RELEASE  # sim runs on one such release
    table = OpTable()
    for name in ("ops.toml", "arithmetic.toml", "size_limits.toml", "result_layouts.toml"):
        table.read(rows.FOLDER / name, strict=not is_older_than_simcuda)
    table.read(derived, strict=derived_for == RELEASE)
    table.read(rows.OBSERVED, strict=not is_older_than_simcuda)
    return table


def family_of(op: str) -> str:
    """What an op shares with its overloads and its in-place form: "add" for `aten::add_.Tensor`."""
    name = op.removeprefix("aten::").partition(".")[0]
    return name if name.endswith("__") else name.removesuffix("_")


def all_overloads_of(name: str) -> list[str]:
    """The full names that a family, such as "add", or an overload, such as "add.Tensor", stands for."""
    if name not in _overloads_by_name():
        raise UnknownNameError(f"torch {torch.__version__} has no op aten::{name}")
    return _overloads_by_name()[name]


@cache
def _overloads_by_name() -> dict[str, list[str]]:
    overloads = defaultdict(list)
    for op in op_names("aten"):
        name = op.removeprefix("aten::")
        overloads[family_of(op)].append(op)
        overloads[name if "." in name else f"{name}.default"].append(op)
    return dict(overloads)


def _require_arguments(names: set[str], ops: list[str]) -> None:
    for op in ops:
        if names:
            names = names - {argument.name for argument in schema_of(op).arguments}
    if names:
        raise UnknownNameError(f"none of its ops has an argument named {min(names)!r}")
