"""The marks that users import.

They keep their arguments unread. Reading happens at collection, where a mistake can be
reported against its test and without a traceback. That is why each takes `*misplaced` and `**misspelt`.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import pytest

from accel_harness.plugin import mark_names

Names = str | Sequence[str]


def requires(
    *misplaced: Any,
    backend: Names | None = None,
    gpu: bool | None = None,
    devices: int | None = None,
    memory: str | int | None = None,
    capability: str | tuple[int, int] | None = None,
    arch: Names | None = None,
    dtype: object = None,
    real: bool | None = None,
    **misspelt: Any,
) -> pytest.MarkDecorator:
    """Run only on hardware that meets all of these. `real=True` keeps the test off simulated backends."""
    keywords = {
        "backend": backend,
        "gpu": gpu,
        "devices": devices,
        "memory": memory,
        "capability": capability,
        "arch": arch,
        "dtype": dtype,
        "real": real,
    }
    return _mark("requires", misplaced, {**keywords, **misspelt})


def modes(*names: Names, **misspelt: Any) -> pytest.MarkDecorator:
    """Run in these modes, in place of the declared ones."""
    return _mark("modes", names, misspelt)


def dtypes(*names: object, **misspelt: Any) -> pytest.MarkDecorator:
    """Run once for each of these names or torch dtypes. The test receives a `torch.dtype` as `dtype`."""
    return _mark("dtypes", names, misspelt)


def suppress_on(
    *misplaced: Any,
    backend: Names | None = None,
    mode: Names | None = None,
    reason: str | None = None,
    **misspelt: Any,
) -> pytest.MarkDecorator:
    """Suppress the matching cases, for this reason."""
    return _mark("suppress_on", misplaced, {"backend": backend, "mode": mode, "reason": reason, **misspelt})


def xfail_on(
    *misplaced: Any,
    backend: Names | None = None,
    mode: Names | None = None,
    capability: str | None = None,
    reason: str | None = None,
    **misspelt: Any,
) -> pytest.MarkDecorator:
    """Expect the matching cases to fail. One that passes is a failure. `capability` is such as "<8.0"."""
    keywords = {"backend": backend, "mode": mode, "capability": capability, "reason": reason}
    return _mark("xfail_on", misplaced, {**keywords, **misspelt})


def distributed(
    *misplaced: Any, world_size: int | None = None, timeout: float | None = None, **misspelt: Any
) -> pytest.MarkDecorator:
    """Run in `world_size` processes whose process group is ready, for at most `timeout` seconds."""
    return _mark("distributed", misplaced, {"world_size": world_size, "timeout": timeout, **misspelt})


def __getattr__(name: str) -> pytest.MarkDecorator:
    """Make `isolated` or a shorthand when it is imported: pytest warns of a mark that is made too early."""
    if name == "isolated":
        return _mark(name, (), {})
    if name not in mark_names.SHORTHANDS:
        raise AttributeError(name)
    # Under its own name, so that `-m requires_gpu` finds it.
    decorator: pytest.MarkDecorator = getattr(pytest.mark, name)
    return _for_this_runner(decorator.with_args(**{mark_names.IMPORTED: True}))


def _mark(name: str, args: tuple[object, ...], kwargs: Mapping[str, object]) -> pytest.MarkDecorator:
    decorator: pytest.MarkDecorator = getattr(pytest.mark, mark_names.PREFIX + name)
    given = {key: value for key, value in kwargs.items() if value is not None}
    if len(args) == 1 and not given and _is_test(args[0]):
        # Used without parentheses. The test must stay, so that collection can report that.
        return decorator(args[0])
    return _for_this_runner(decorator.with_args(*args, **given))


def _for_this_runner(decorator: pytest.MarkDecorator) -> pytest.MarkDecorator:
    if mark_names.plugin_is_loaded():
        return decorator
    from accel_harness.plugin import unittest_skips

    return unittest_skips.also_for_unittest(decorator)


def _is_test(value: object) -> bool:
    if inspect.isclass(value):
        return any(name.startswith("test") for name in dir(value))
    return inspect.isfunction(value)
