"""Take arguments away from a project's own fixtures and parametrization."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pytest

from accel_harness.plugin import fixture_graph, pytest_compat
from accel_harness.plugin.collect.replaced_values import ReplacedValues
from accel_harness.plugin.pytest_compat import Fixture


@contextmanager
def taking_over(
    metafunc: pytest.Metafunc, replacements: Mapping[str, Sequence[Fixture]]
) -> Iterator[ReplacedValues]:
    """Put these fixtures in force, and leave their names out of everybody else's `parametrize` meanwhile."""
    chains = pytest_compat.chains(metafunc)
    replaced = ReplacedValues(dict(chains))
    reached_before = _reached(metafunc)
    chains.update(replacements)
    # Such as `device_name`, which only the project's `device` needed.
    unused = reached_before - _reached(metafunc)
    dropped = unused.union(replacements)
    real_parametrize = metafunc.parametrize

    def parametrize(
        argnames: str | Sequence[str], argvalues: Iterable[Any], *args: Any, **kwargs: Any
    ) -> None:
        names = split_names(argnames)
        if dropped.isdisjoint(names):
            real_parametrize(argnames, argvalues, *args, **kwargs)
            return
        given = dict(zip(("indirect", "ids", "scope"), args, strict=False)) | kwargs
        rows = [_as_parameter_set(row, argnames) for row in argvalues]
        for column, name in enumerate(names):
            if name in dropped:
                replaced.add(name, [row.values[column] for row in rows], _is_indirect(name, given))
        if kept := [name for name in names if name not in dropped]:
            real_parametrize(kept, _without(dropped, names, rows), **_options_for(kept, given))

    with pytest_compat.replacing_parametrize(metafunc, parametrize):
        yield replaced
    # Only now, so that the hooks have offered their values for these.
    metafunc.fixturenames[:] = [name for name in metafunc.fixturenames if name not in unused]


def split_names(argnames: str | Sequence[str]) -> list[str]:
    """The names in the first argument of `parametrize`."""
    if isinstance(argnames, str):
        argnames = argnames.split(",")
    return [name.strip() for name in argnames if name.strip()]


def _reached(metafunc: pytest.Metafunc) -> set[str]:
    return {request.name for request in fixture_graph.requests(metafunc)}


def _as_parameter_set(row: Any, argnames: str | Sequence[str]) -> Any:
    if isinstance(row, pytest_compat.ParameterSet):
        return row
    is_bare_value = isinstance(argnames, str) and len(split_names(argnames)) == 1
    if is_bare_value:
        return pytest.param(row)
    return pytest.param(*row)


def _without(dropped: Collection[str], names: Sequence[str], rows: Iterable[Any]) -> list[object]:
    """The rows less some columns. Of rows that differed only there, the first stays."""
    distinct: dict[Hashable, object] = {}
    for row in rows:
        kept = [value for name, value in zip(names, row.values, strict=True) if name not in dropped]
        distinct.setdefault(tuple(map(_identity, kept)), pytest.param(*kept, marks=row.marks))
    return list(distinct.values())


def _identity(value: object) -> Hashable:
    try:
        hash(value)
    except TypeError:
        return id(value)
    return type(value), value


def _is_indirect(name: str, given: Mapping[str, Any]) -> bool:
    indirect = given.get("indirect", False)
    if isinstance(indirect, bool):
        return indirect
    return name in indirect


def _options_for(kept: Sequence[str], given: Mapping[str, Any]) -> dict[str, Any]:
    ids = given.get("ids")
    return {
        "indirect": [name for name in kept if _is_indirect(name, given)],
        "ids": ids if callable(ids) else None,  # written ids name the old devices
        "scope": given.get("scope"),
    }
