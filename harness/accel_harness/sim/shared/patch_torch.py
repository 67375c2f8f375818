"""Replacing names in torch. Each must be listed in facts/patches/, and must exist.

That folder has every name that simcuda replaces, besides the functions of cuda_functions.toml that become
limits. The self-test checks that each was applied. Besides `owner` and `names`, a row may have:

    since, until  the first and the last release of torch that have the names
    lacking_in    "a CPU build", or "a new process" if torch adds them when it starts CUDA
    only          when they are patched, if not always
"""

from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import torch

from accel_harness.sim.exceptions import UnknownNameError
from accel_harness.sim.facts import rows
from accel_harness.sim.shared.torch_compat import RELEASE, replace_methods

_LIST = rows.FOLDER / "patches"
_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_IS_CUDA_BUILD: bool = torch._C._has_cuda  # read before simcuda changes it
_applied: dict[tuple[str, str], object] = {}  # by owner and name


@dataclass(frozen=True)
class Entry:
    """What the list says of one name."""

    in_this_release: bool
    must_exist: bool
    always_applied: bool


def patch(owner: str, /, **values: object) -> None:
    """Assign to a module or class such as "torch._C", for good. A name of other releases is passed over."""
    for name, value in values.items():
        entry = _entries().get((owner, name))
        if entry is None:
            raise UnknownNameError(f"{owner}.{name} is patched, but {_LIST} does not list it")
        if not entry.in_this_release:
            continue
        target = _resolve(owner)
        if entry.must_exist and not hasattr(target, name):
            raise UnknownNameError(f"simcuda patches {owner}.{name}, which torch {torch.__version__} lacks")
        if isinstance(target, type) and target.__flags__ & _IMMUTABLE_TYPE:
            replace_methods(target, **{name: value})
        else:
            setattr(target, name, value)
        _applied[owner, name] = value


def check_all_applied() -> None:
    """Raise if the list has a patch that was not applied, or that torch has since undone."""
    for (owner, name), entry in _entries().items():
        if not (entry.in_this_release and entry.always_applied):
            continue
        if (owner, name) not in _applied:
            raise UnknownNameError(f"{_LIST} lists {owner}.{name}, which was not patched")
        value = _applied[owner, name]
        if getattr(_resolve(owner), name) is not (
            value.__func__ if isinstance(value, staticmethod) else value
        ):
            raise UnknownNameError(f"torch has undone the patch of {owner}.{name}")


@cache
def _entries() -> dict[tuple[str, str], Entry]:
    entries = {}
    listed = [row for file in _LIST.glob("*.toml") for row in rows.read_rows(file)["patch"]]
    for row in listed:
        lacking_in = row.get("lacking_in")
        entry = Entry(
            in_this_release=rows.holds_for(row, RELEASE),
            must_exist=lacking_in is None or (lacking_in == "a CPU build" and _IS_CUDA_BUILD),
            always_applied="only" not in row,
        )
        for name in row["names"].split():
            entries[row["owner"], name] = entry
    return entries


def _resolve(owner: str) -> Any:
    return reduce(getattr, owner.split(".")[1:], torch)
