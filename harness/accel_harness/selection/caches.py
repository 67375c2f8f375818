"""Find the functions that keep a result for later calls.

What such a function computes is reached by only the first test that asks for it, but used by all.
"""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator

from accel_harness.selection.outline import FunctionNode, first_line, root_name

_CACHING_DECORATOR = re.compile(r"cache|memo|lazy|once", re.IGNORECASE)
_MUTATORS = {"setdefault", "append", "extend", "insert", "update", "add"}
_CONSTRUCTORS = ("__init__", "__post_init__", "__setstate__")


class Caches:
    """Tells which functions of one file keep a result."""

    def __init__(self, source: bytes) -> None:
        self._modules: set[str] = set()
        self._functions: dict[int, FunctionNode] = {}
        self._owners: dict[FunctionNode, ast.AST] = {}  # the class of each method
        self._wrapped_as: dict[str, set[str]] = {}  # by the name of the function in `a = cache(b)`
        self._tested_in = functools.cache(lambda owner: _tested_names(list(ast.walk(owner))))
        pending: list[ast.AST] = [ast.parse(source)]
        while pending:
            parent = pending.pop()
            for node in ast.iter_child_nodes(parent):
                if not isinstance(node, ast.expr):
                    self._note(node, parent)
                    pending.append(node)

    def kept_by(self, line: int) -> set[str]:
        """The names under which the function that starts on this line keeps its results, if it does."""
        function = self._functions.get(line)
        if function is None:
            return set()
        tested = self._tested_in(self._owners.get(function, function))
        return _kept_by(function, self._modules, tested) | self._wrapped_as.get(function.name, set())

    def _note(self, node: ast.AST, parent: ast.AST) -> None:
        if isinstance(node, ast.Import):
            self._modules.update(alias.asname or alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, FunctionNode):
            self._functions[first_line(node)] = node
            if isinstance(parent, ast.ClassDef):
                self._owners[node] = parent
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
            wrapped = [name for name in map(_last_name, node.value.args) if name]
            if wrapped and _CACHING_DECORATOR.search(ast.unparse(node.value.func)):
                self._wrapped_as.setdefault(wrapped[0], set()).update(
                    filter(None, map(_last_name, node.targets))
                )


def _last_name(node: ast.expr) -> str | None:
    return getattr(node, "id", None) or getattr(node, "attr", None)


def _kept_by(function: FunctionNode, modules: set[str], tested: set[str]) -> set[str]:
    kept = set()
    for decorator in function.decorator_list:
        if _CACHING_DECORATOR.search(ast.unparse(decorator).partition("(")[0]):
            kept.add(function.name)

    nodes = list(ast.walk(function))
    local = _local_names(function, nodes)
    for node in nodes:
        if isinstance(node, ast.Global | ast.Nonlocal):
            kept.update(node.names)
    for target, is_item in _written(nodes):
        root = root_name(target)
        attribute = target.attr if isinstance(target, ast.Attribute) else None
        if root is None or (root in modules and attribute is None):
            continue  # such as `torch.add(...)`
        if root not in local or root == "cls":
            kept.add(attribute or root)
        elif attribute and function.name not in _CONSTRUCTORS and (is_item or attribute in tested):
            kept.add(attribute)  # the object may be one that several tests share
    return kept


def _written(nodes: list[ast.AST]) -> Iterator[tuple[ast.expr, bool]]:
    """Yield each attribute that is set, and with True each container that gets an item."""
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node, False
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            yield node.value, True
        elif (
            isinstance(node, ast.Call)
            and isinstance(node.func, ast.Attribute)
            and node.func.attr in _MUTATORS
        ):
            yield node.func.value, node.func.attr == "setdefault"


def _local_names(function: FunctionNode, nodes: list[ast.AST]) -> set[str]:
    local = set()
    for node in nodes:
        if isinstance(node, ast.arg):
            local.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            local.add(node.id)
    # A default such as `cache={}` lives as long as the function.
    for argument, default in zip(
        reversed(function.args.args), reversed(function.args.defaults), strict=False
    ):
        if isinstance(default, ast.Dict | ast.List):
            local.discard(argument.arg)
    return local


def _tested_names(nodes: list[ast.AST]) -> set[str]:
    """The attributes that decide what a function or a class does, as in `if self._weights is None`."""
    tested = set()
    for node in nodes:
        deciders: list[ast.AST] = []
        if isinstance(node, ast.If | ast.IfExp):
            deciders = [node.test]
        elif isinstance(node, ast.Try | ast.BoolOp):
            deciders = [node]
        for decider in deciders:
            for part in ast.walk(decider):
                if isinstance(part, ast.Attribute):
                    tested.add(part.attr)
                elif isinstance(part, ast.Constant):  # as in `hasattr(self, "_weights")`
                    tested.add(str(part.value))
    return tested
