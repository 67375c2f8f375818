"""The names of the harness's marks, and how to tell them from a project's own of the same name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

import pytest

from accel_harness.errors import HarnessError
from accel_harness.plugin.options import OPTIONS

PREFIX = "harness_"
DTYPES = "harness_dtypes"
MODES = "harness_modes"
IMPORTED = "accel_harness"  # the keyword that tells an imported shorthand from a project's own mark
SHORTHANDS: dict[str, dict[str, object]] = {
    "requires_gpu": {"gpu": True},
    "requires_multi_gpu": {"gpu": True, "devices": 2},
    "requires_cuda": {"backend": "cuda"},
    "requires_rocm": {"backend": "rocm"},
    "requires_mps": {"backend": "mps"},
    "requires_xpu": {"backend": "xpu"},
}
_PREFIXED = (
    "harness_requires",
    MODES,
    DTYPES,
    "harness_suppress_on",
    "harness_xfail_on",
    "harness_isolated",
    "harness_distributed",
)
_ALL = frozenset((*_PREFIXED, *SHORTHANDS))
_CREDIT = "(pytest-accel-harness)"

_plugin_is_loaded = False


def note_that_plugin_is_loaded() -> None:
    """From now on the plugin reads the marks in this process, so they need not act by themselves."""
    global _plugin_is_loaded
    _plugin_is_loaded = True


def plugin_is_loaded() -> bool:
    """False under another runner, such as `python -m unittest`."""
    return _plugin_is_loaded


def register(config: pytest.Config) -> None:
    """Make the marks known, for `--strict-markers` and `--markers`."""
    for name in _PREFIXED:
        _register(config, name, f"what accel_harness.{name.removeprefix(PREFIX)} adds")
    for name, requirement in SHORTHANDS.items():
        arguments = ", ".join(f"{key}={value!r}" for key, value in requirement.items())
        _register(config, name, f"short for requires({arguments})")


def register_backends(config: pytest.Config, names: Iterable[str]) -> None:
    """Make the marks known that `of_backend` gives."""
    for name in names:
        _register(config, PREFIX + name, f"a case of the backend {name}")


def of_backend(name: str) -> pytest.MarkDecorator:
    """The mark that each case of this backend gets, for `-m`."""
    decorator: pytest.MarkDecorator = getattr(pytest.mark, PREFIX + name)
    return decorator


def ours(marks: Iterable[pytest.Mark], config: pytest.Config | None) -> Iterator[pytest.Mark]:
    """The harness's among these marks. Outside pytest, with no `config`, only imported ones count."""
    for mark in marks:
        if mark.name not in _ALL:
            continue
        is_imported = mark.name in _PREFIXED or IMPORTED in mark.kwargs
        if is_imported or (config and not _is_the_projects(mark, config)):
            yield mark


def any_ours(marks: Iterable[pytest.Mark], config: pytest.Config) -> bool:
    """Whether one of these marks is the harness's."""
    return next(ours(marks, config), None) is not None


def meaning(mark: pytest.Mark) -> tuple[str, Sequence[object], Mapping[str, object]]:
    """One of our marks as the name and arguments that `read_spec` takes."""
    if mark.name in _PREFIXED:
        return mark.name.removeprefix(PREFIX), mark.args, mark.kwargs
    if mark.args or mark.kwargs.keys() - {IMPORTED}:
        raise HarnessError(f"{mark.name} takes no arguments; add @requires(...) for more")
    return "requires", (), SHORTHANDS[mark.name]


def stored_on(owner: object) -> list[pytest.Mark]:
    """The marks of a function, class or module itself, without those that it inherits."""
    stored = getattr(owner, "__dict__", {}).get("pytestmark", [])
    if not isinstance(stored, list | tuple):
        stored = [stored]
    return [mark.mark if isinstance(mark, pytest.MarkDecorator) else mark for mark in stored]


def _register(config: pytest.Config, name: str, description: str) -> None:
    config.addinivalue_line("markers", f"{name}: {description} {_CREDIT}")


def _is_the_projects(shorthand: pytest.Mark, config: pytest.Config) -> bool:
    """Whether `@pytest.mark.requires_gpu`, or its like, means something of the project's own."""
    for line in config.getini("markers"):
        registered_name = line.partition(":")[0].partition("(")[0].strip()
        if registered_name == shorthand.name and not line.endswith(_CREDIT):
            return True
    # Ours take no arguments. In a project that uses the harness, giving some is a mistake to report.
    has_arguments = bool(shorthand.args or shorthand.kwargs)
    return has_arguments and not config.stash[OPTIONS].declared_in
