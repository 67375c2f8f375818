"""Find the functions that keep a result for later calls.

What such a function computes is reached by only the first test that asks for it, but used by all.
"""

from __future__ import annotations

import ast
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
        pending: list[ast.AST] = [ast.parse(source)]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Import):
                self._modules.update(alias.asname or alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, FunctionNode):
                self._functions[first_line(node)] = node
            pending += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))

    def kept_by(self, line: int) -> set[str]:
        """The names under which the function that starts on this line keeps its results, if it does."""
        function = self._functions.get(line)
        return _kept_by(function, self._modules) if function else set()


def _kept_by(function: FunctionNode, modules: set[str]) -> set[str]:
    kept = set()
    for decorator in function.decorator_list:
        if _CACHING_DECORATOR.search(ast.unparse(decorator).partition("(")[0]):
            kept.add(function.name)

    nodes = list(ast.walk(function))
    local = _local_names(function, nodes)
    tested = _tested_names(nodes)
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
    """The attributes that decide what the function does, as in `if self._weights is None`."""
    tested = set()
    for node in nodes:
        deciders: list[ast.AST] = []
        if isinstance(node, ast.If | ast.IfExp):
            deciders = [node.test]
        elif isinstance(node, ast.Try | ast.BoolOp):
            deciders = [node]
        for decider in deciders:
            for part in ast.walk(decider):
                tested.add(str(getattr(part, "attr", None) or getattr(part, "value", "")))
    return tested
