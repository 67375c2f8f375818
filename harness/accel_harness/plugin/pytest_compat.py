"""Every use of pytest's private API. tests/plugin/test_pytest_compat.py has a test for each."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pytest
from _pytest.config.findpaths import determine_setup

if TYPE_CHECKING:
    from _pytest.python import CallSpec2

Fixture: TypeAlias = "pytest.FixtureDef[Any]"

ParameterSet = type(pytest.param())

_LAST_FAILED = "cache/lastfailed"


def calls(metafunc: pytest.Metafunc) -> list[CallSpec2]:
    """The parameter sets so far, each with `params` and `marks`. Changing the list changes the cases."""
    return metafunc._calls


def all_marks(metafunc: pytest.Metafunc) -> Iterator[pytest.Mark]:
    """The marks of a test and of each of its parameter sets."""
    yield from metafunc.definition.iter_markers()
    for call in calls(metafunc):
        yield from call.marks


@contextmanager
def replacing_parametrize(metafunc: pytest.Metafunc, replacement: Callable[..., None]) -> Iterator[None]:
    """Meanwhile this gets every call of `parametrize`, also those for marks and for fixtures."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(metafunc, "parametrize", replacement)
        yield


def requested(metafunc: pytest.Metafunc) -> Sequence[str]:
    """The fixtures that the test asks for itself, or gets through autouse and `usefixtures`."""
    return metafunc.definition._fixtureinfo.initialnames


def chains(owner: pytest.Metafunc | pytest.Item) -> dict[str, Sequence[Fixture]]:
    """For each name that the test reaches, its fixtures. Each overrides the one before it."""
    if isinstance(owner, pytest.Metafunc):
        return owner._arg2fixturedefs
    info = getattr(owner, "_fixtureinfo", None)
    return info.name2fixturedefs if info else {}


def parameters(item: pytest.Item) -> dict[str, object]:
    """An item's parameters by name. Changing them before its set-up changes what it receives."""
    callspec = getattr(item, "callspec", None)
    return callspec.params if callspec else {}


def rootdir_and_settings_file(config: pytest.Config, paths: list[str]) -> tuple[Path, Path | None]:
    """What pytest would have chosen, had it known from the start that only these arguments are paths."""
    arguments: dict[str, Any] = {
        "inifile": config.option.inifilename,
        "args": paths,
        "rootdir_cmd_arg": config.option.rootdir or None,
        "invocation_dir": config.invocation_params.dir,
    }
    if pytest.version_tuple >= (9,):
        arguments["override_ini"] = None
    rootdir, settings_file, *_ = determine_setup(**arguments)
    return rootdir, settings_file


def used_fixtures(item: pytest.Item) -> list[str]:
    """The names of a running test's fixtures, also those that it got with `getfixturevalue`."""
    request = getattr(item, "_request", None)
    return list(request.fixturenames) if request else []


def visible_fixtures(node: pytest.Item, name: str) -> Sequence[Fixture]:
    """All the fixtures of this name that the node could use, even if it is parametrized over the name."""
    where: Any = node if pytest.version_tuple >= (8, 1) else node.nodeid
    return node.session._fixturemanager.getfixturedefs(name, where) or ()


def give_way_to_other_plugins(session: pytest.Session, names: Collection[str], module: str) -> None:
    """Make this module's fixtures the ones that all others override, in whichever order plugins loaded."""
    manager: Any = session._fixturemanager

    def is_foreign(fixture: Fixture) -> bool:
        return getattr(fixture.func, "__module__", None) != module

    for name in names:
        if hasattr(manager, "_arg2node2fixturedefs"):  # pytest 9.2: the winner comes first
            manager._arg2node2fixturedefs.get(name, {}).get(session, []).sort(key=is_foreign, reverse=True)
        else:
            getattr(manager, "_arg2fixturedefs", {}).get(name, []).sort(key=is_foreign)


def tear_down_for(session: pytest.Session, item: pytest.Item | None) -> None:
    """End the scopes that this item is not in, or all of them."""
    session._setupstate.teardown_exact(item)


def replace_phases(item: Any, setup: Callable[[], None]) -> None:
    """Make this an item's whole set-up, and leave its call and its teardown nothing to do."""
    item.setup = setup
    item.runtest = item.teardown = lambda: None


def drop_fixture_values(item: Any) -> None:
    """Let go of the values that a test received. pytest does too, but only after the last report."""
    if getattr(item, "funcargs", None):
        item.funcargs = {name: value if name == "request" else None for name, value in item.funcargs.items()}


def unittest_had_problem(item: pytest.Item) -> bool:
    """Whether a unittest method failed or skipped, which its call does not raise."""
    return bool(getattr(item, "_excinfo", None))


def collection_error(report: pytest.CollectReport) -> BaseException | None:
    """What a collector raised. It is there only while `pytest_make_collect_report` runs."""
    call = getattr(report, "call", None)
    return call.excinfo.value if call and call.excinfo else None


def is_subtest(report: pytest.TestReport) -> bool:
    """Whether this is the report of a subtest, from pytest 9 or from pytest-subtests."""
    return hasattr(report, "context")


def is_unexpected_pass(report: pytest.TestReport | pytest.CollectReport) -> bool:
    """Whether the test failed only because it passed, under a strict xfail mark."""
    return isinstance(report.longrepr, str) and report.longrepr.startswith("[XPASS(strict)]")


def is_worker_crash(report: pytest.TestReport | pytest.CollectReport) -> bool:
    """Whether xdist made this report, for the test that a worker was running when it died."""
    return report.when == "???"


def has_pytest_cov(config: pytest.Config) -> bool:
    """Whether pytest-cov was told to measure. Unlike `coverage_compat`, this does not load coverage.py."""
    return config.pluginmanager.hasplugin("_cov")


def last_failed(config: pytest.Config) -> set[str]:
    """The ids that `--lf` would run."""
    cache = getattr(config, "cache", None)  # absent under `-p no:cacheprovider`
    return set(cache.get(_LAST_FAILED, {})) if cache else set()


def add_to_last_failed(config: pytest.Config, ids: Iterable[str]) -> None:
    """Have the next `--lf` run these too. Call it after pytest has saved its own, as the session finishes."""
    config.cache.set(_LAST_FAILED, config.cache.get(_LAST_FAILED, {}) | dict.fromkeys(ids, True))


def leave_cache_unchanged(config: pytest.Config) -> None:
    """Keep this run from saving what `--lf` and `--nf` read."""
    for name in ("lfplugin", "nfplugin"):
        if config.pluginmanager.hasplugin(name):
            config.pluginmanager.unregister(name=name)


def as_subclass(
    decorator: pytest.MarkDecorator, subclass: type[pytest.MarkDecorator]
) -> pytest.MarkDecorator:
    """The same mark in a subclass of its decorator."""
    return subclass(decorator.mark, _ispytest=True)


def ends_with_pytest() -> bool:
    """Whether pytest is this process's program, and not a call of `pytest.main` that the process outlives."""
    frame = inspect.currentframe()
    innermost_main = None
    while frame:
        if frame.f_globals is vars(sys.modules["_pytest.config"]):
            if frame.f_code.co_name.endswith("console_main"):
                return True
            if frame.f_code.co_name.endswith("main"):
                innermost_main = frame
        elif innermost_main:
            return False
        frame = frame.f_back
    return False
