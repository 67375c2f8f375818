"""Read and check the arguments of the harness's marks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from accel_harness.cases.spec import Condition, Requirement, Spec, World
from accel_harness.config import schema
from accel_harness.config.names import BACKENDS, MODES
from accel_harness.errors import HarnessError, unknown, wrong_type
from accel_harness.hardware.dtypes import dtype_name
from accel_harness.hardware.facts import AMD_ARCHITECTURE
from accel_harness.hardware.quantities import capability_range, compute_capability, size_in_bytes

Arguments = Sequence[object]
Keywords = Mapping[str, object]

_CONDITION: dict[str, schema.Reader] = {"backend": BACKENDS.names, "mode": MODES.names, "reason": schema.word}


def read_spec(marks: Iterable[tuple[str, Arguments, Keywords]]) -> Spec:
    """Read (name, args, kwargs) triples, closest to the test first. The closest modes and dtypes win."""
    spec = Spec()
    for name, args, kwargs in marks:
        try:
            spec = _with_mark(spec, name, args, kwargs)
        except HarnessError as error:
            raise HarnessError(f"{name}(): {error}") from None
    return spec


def _with_mark(spec: Spec, name: str, args: Arguments, kwargs: Keywords) -> Spec:
    if name == "requires":
        return replace(spec, requirements=(*spec.requirements, _requirement(args, kwargs)))
    if name == "suppress_on":
        return replace(spec, suppressions=(*spec.suppressions, _condition(_CONDITION, args, kwargs)))
    if name == "xfail_on":
        readers = {**_CONDITION, "capability": capability_range}
        return replace(spec, xfails=(*spec.xfails, _condition(readers, args, kwargs)))
    if name == "modes":
        modes = MODES.names(_positional(args, kwargs))
        return replace(spec, modes=spec.modes or modes)
    if name == "dtypes":
        dtypes = tuple(dict.fromkeys(map(dtype_name, _positional(args, kwargs))))
        return replace(spec, dtypes=spec.dtypes or dtypes)
    if name == "distributed":
        world = _world(args, kwargs)
        return replace(spec, world=spec.world or world)
    assert name == "isolated"
    if args or kwargs:
        raise HarnessError("takes no arguments")
    return replace(spec, isolated=True)


def _requirement(args: Arguments, kwargs: Keywords) -> Requirement:
    readers: dict[str, schema.Reader] = {
        "backend": BACKENDS.names,
        "gpu": _boolean,
        "real": _boolean,
        "devices": schema.count,
        "memory": size_in_bytes,
        "capability": compute_capability,
        "arch": schema.list_of(_arch),
        "dtype": schema.list_of(dtype_name),
    }
    return Requirement(**_keywords(readers, args, kwargs))


def _condition(readers: Mapping[str, schema.Reader], args: Arguments, kwargs: Keywords) -> Condition:
    found = _keywords(readers, args, kwargs)
    if "reason" not in found or len(found) == 1:
        choices = " or ".join(f"{key}=" for key in readers if key != "reason")
        raise HarnessError(f"needs reason=, and {choices}")
    return Condition(**found)


def _world(args: Arguments, kwargs: Keywords) -> World:
    if len(args) == 1 and "world_size" not in kwargs:
        return _world((), {**kwargs, "world_size": args[0]})
    found = _keywords({"world_size": schema.count, "timeout": schema.seconds}, args, kwargs)
    if "world_size" not in found:
        raise HarnessError("needs world_size=")
    return World(found.pop("world_size"), **found)


def _keywords(readers: Mapping[str, schema.Reader], args: Arguments, kwargs: Keywords) -> dict[str, Any]:
    """Check each keyword argument with its reader. One that is None counts as not given."""
    if args or not kwargs:
        raise HarnessError(f"takes keyword arguments only, and at least one of: {', '.join(readers)}")
    found = {}
    for key, value in kwargs.items():
        if key not in readers:
            raise unknown("argument", key, readers)
        if value is not None:
            with schema.under(key):
                found[key] = readers[key](value)
    return found


def _positional(args: Arguments, kwargs: Keywords) -> list[object]:
    """The values given one by one, or in lists."""
    values: list[object] = []
    for argument in args:
        if isinstance(argument, list | tuple):
            values.extend(argument)
        else:
            values.append(argument)
    if kwargs or not values:
        raise HarnessError("takes one or more names, and no keyword arguments")
    return values


def _arch(value: object) -> str:
    name = schema.text(value).lower()
    if not re.fullmatch(AMD_ARCHITECTURE, name):
        raise wrong_type('an AMD architecture such as "gfx90a" (for NVIDIA, use capability=)', value)
    return name


def _boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise wrong_type("True or False", value)
    return value
