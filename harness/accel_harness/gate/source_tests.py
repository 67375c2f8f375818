"""What a test file's source says of a test that no run has collected. Nothing is imported."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator

from accel_harness.records.checkout import Checkout
from accel_harness.records.node_ids import file_of, function_of

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Definitions = dict[tuple[str, ...], Definition]  # by the names that lead to each, as in a node id

_SKIP_DECORATORS = ("unittest.skip", "skip")


class SourceTests:
    """The classes and functions in a checkout's test files. With no checkout, it finds none."""

    def __init__(self, checkout: Checkout | None) -> None:
        self._checkout = checkout
        self.is_unknown = checkout is None
        self._definitions = functools.cache(self._read)

    def defines(self, package: str, node: str) -> bool:
        """Whether the file has this very function, in this class."""
        return _names_in(node) in (self._definitions(package, file_of(node)) or {})

    def may_define(self, package: str, node: str) -> bool:
        """Whether the file has the function or its class, which may inherit it, or holds doctests."""
        definitions = self._definitions(package, file_of(node))
        if definitions is None:
            return False
        names = _names_in(node)
        if not file_of(node).endswith(".py") or not names:
            return True
        if "." in names[0]:  # a doctest, such as `package.module.Class.method`
            owners = [each for path, each in definitions.items() if names[0].endswith(f".{'.'.join(path)}")]
            return any(">>>" in (ast.get_docstring(owner) or "") for owner in owners)
        return any(path[-1] in names for path in definitions)

    def may_inherit(self, package: str, node: str) -> bool:
        """Whether its class is still there, and has a base that could give it tests."""
        owner = (self._definitions(package, file_of(node)) or {}).get(_names_in(node)[:-1])
        bases = owner.bases if isinstance(owner, ast.ClassDef) else []
        return any(not ast.unparse(base).endswith("TestCase") for base in bases)

    def is_skipped(self, package: str, node: str) -> bool:
        """Whether it or its class has `@unittest.skip`, which at run time looks just like `skipIf`."""
        definitions = self._definitions(package, file_of(node)) or {}
        names = _names_in(node)
        for length in range(1, len(names) + 1):
            definition = definitions.get(names[:length])
            for decorator in definition.decorator_list if definition else ():
                if ast.unparse(decorator).partition("(")[0] in _SKIP_DECORATORS:
                    return True
        return False

    def _read(self, package: str, file: str) -> Definitions | None:
        """None if there is no such file."""
        path = self._checkout.inside(f"{package}/{file}") if self._checkout else None
        if path is None or not path.is_file():
            return None
        if path.suffix != ".py":
            return {}
        try:
            return dict(_walk(ast.parse(path.read_bytes()), ()))
        except (OSError, SyntaxError, ValueError):
            return {}


def _walk(parent: ast.AST, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Definition]]:
    """Yield the definitions that pytest could collect, also those under an `if` or a `try`."""
    for child in ast.iter_child_nodes(parent):
        if isinstance(child, Definition):
            yield (*path, child.name), child
            if isinstance(child, ast.ClassDef):
                yield from _walk(child, (*path, child.name))
        elif isinstance(child, ast.stmt | ast.ExceptHandler):
            yield from _walk(child, path)


def _names_in(node: str) -> tuple[str, ...]:
    return tuple(function_of(node).split("::")[1:])
