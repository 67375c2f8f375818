"""Follow a test's arguments through the fixtures that answer them, to find those that are the harness's."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import pytest

from accel_harness.plugin import fixtures, pytest_compat

Fixture = pytest_compat.Fixture
Scope = Literal["function", "class", "module", "package", "session"]

_NARROWEST_FIRST: tuple[Scope, ...] = ("function", "class", "module", "package", "session")


class FixtureUse(NamedTuple):
    """One use of a name, by a test or by a fixture."""

    name: str
    fixture: Fixture | None  # the one that answers it
    users: tuple[Fixture, ...]  # those that led to it


def ours_to_supply(metafunc: pytest.Metafunc, taken_over: Collection[str]) -> dict[str, Scope]:
    """Our fixtures that the test reaches and nobody else parametrized, each with the scope it needs."""
    names = fixtures.NAMES.union(taken_over)
    if names.isdisjoint(metafunc.fixturenames):
        return {}
    if calls := pytest_compat.calls(metafunc):
        names = names.difference(calls[0].params)
    reached = requests(metafunc)
    found = set()
    for request in reached:
        if request.name in names and request.fixture and is_ours(request.fixture):
            found.add(request.name)
    return {name: scope_needed(name, reached) for name in sorted(found)}


def is_ours(fixture: Fixture) -> bool:
    """Whether the harness defines this fixture."""
    return getattr(fixture.func, "__module__", None) == fixtures.__name__


def scope_needed(name: str, reached: Iterable[FixtureUse]) -> Scope:
    """The widest scope among the fixtures that depend on this name."""
    scopes: list[Scope] = []
    for request in reached:
        if request.name == name:
            scopes += [user.scope for user in request.users]
    return widest(scopes)


def widest(scopes: Iterable[Scope]) -> Scope:
    """The one of these scopes that lasts longest."""
    return max(scopes, key=_NARROWEST_FIRST.index, default="function")


def requests(metafunc: pytest.Metafunc) -> list[FixtureUse]:
    """Every request that a test leads to."""
    return walk(pytest_compat.requested(metafunc), pytest_compat.chains(metafunc))


def walk(names: Sequence[str], chains: Mapping[str, Sequence[Fixture]]) -> list[FixtureUse]:
    """Every request that these names lead to."""
    found = []
    expanded = set()
    waiting: deque[tuple[str, tuple[Fixture, ...]]] = deque((name, ()) for name in names)
    while waiting:
        name, users = waiting.popleft()
        # A fixture that requests its own name gets the one that it overrides.
        remaining = [fixture for fixture in chains.get(name, ()) if fixture not in users]
        fixture = remaining[-1] if remaining else None
        found.append(FixtureUse(name, fixture, users))
        if fixture is None or fixture in expanded:
            continue
        expanded.add(fixture)
        for argument in fixture.argnames:
            if argument != "request":
                waiting.append((argument, (*users, fixture)))
    return found
