"""A `@triton.jit` function as plain Python, in which each construct is a call of the `Frontend`.

Statements keep their file and lines, so tracebacks, coverage and breakpoints work inside a kernel.
"""

import ast
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

_FRONTEND = "_frontend"  # the first parameter of the new function
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Not: "not",
    ast.Invert: "invert",
}
_REFLECTED_COMPARISONS = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def rewrite(function: Any) -> Callable[..., Any]:
    """The new function. It takes a `Frontend`, and then a value for each of `function.arg_names`."""
    tree = function.parse()
    lines_before_def = next(n for n, line in enumerate(function.raw_src) if line.lstrip().startswith("def "))
    ast.increment_lineno(tree, function.starting_line_number + lines_before_def - 1)
    definition = tree.body[0]
    rewriter = _Rewriter()
    definition.body = [rewriter.visit(statement) for statement in definition.body]
    parameters = [ast.arg(name) for name in (_FRONTEND, *function.arg_names)]
    definition.args = ast.arguments(parameters, [], None, [], [], None, [])
    definition.returns = None
    # The decorator is never applied. Coverage knows a function by the line of its first one.
    decorator = ast.Name("jit", ast.Load())
    decorator.lineno = decorator.end_lineno = function.starting_line_number
    definition.decorator_list = [decorator]

    module = compile(ast.fix_missing_locations(tree), function.fn.__code__.co_filename, "exec")
    code = next(constant for constant in module.co_consts if isinstance(constant, CodeType))
    return FunctionType(code, function.get_capture_scope())


def _call(method: str, *arguments: ast.expr | str, keywords: list[ast.keyword] | None = None) -> ast.Call:
    nodes = [ast.Constant(each) if isinstance(each, str) else each for each in arguments]
    return ast.Call(ast.Attribute(ast.Name(_FRONTEND, ast.Load()), method, ast.Load()), nodes, keywords or [])


class _Rewriter(ast.NodeTransformer):
    """Each `visit_` method is given a node whose children are rewritten already."""

    def __init__(self) -> None:
        self._temporaries = 0
        self._declared: dict[str, ast.expr] = {}  # the annotations in statements such as `x: tl.constexpr`

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            return node  # a docstring
        if isinstance(node, ast.JoinedStr):
            for part in node.values:
                if isinstance(part, ast.FormattedValue):
                    part.value = _call("unwrap", self.visit(part.value))
            return node
        self.generic_visit(node)
        method = getattr(self, f"visit_{type(node).__name__}", None)
        if method is None or isinstance(getattr(node, "ctx", None), ast.Store):
            return node
        return ast.copy_location(method(node), node)

    def _evaluated_once(self, value: ast.expr) -> tuple[ast.expr, ast.expr]:
        """An expression for the first use of a value, and one for later uses."""
        self._temporaries += 1
        name = f"_value_{self._temporaries}"
        return ast.NamedExpr(ast.Name(name, ast.Store()), value), ast.Name(name, ast.Load())

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return _call("constexpr", node)

    def visit_Tuple(self, node: ast.Tuple | ast.List) -> ast.expr:
        return _call("tuple", ast.List(node.elts, ast.Load()))

    visit_List = visit_Tuple  # noqa: N815

    def visit_ListComp(self, node: ast.ListComp) -> ast.expr:
        return _call("tuple", node)

    def visit_Slice(self, node: ast.Slice) -> ast.expr:
        return _call("slice", *(part or ast.Constant(None) for part in (node.lower, node.upper, node.step)))

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return _call("subscript", node.value, node.slice)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return _call("attribute", node.value, node.attr)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        return _call("call", node.func, *node.args, keywords=node.keywords)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        return _call("unary", f"__{_OPERATORS[type(node.op)]}__", node.operand)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return _binary(node.op, node.left, node.right)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        comparisons = []
        left = node.left
        for operator, right in zip(node.ops[:-1], node.comparators, strict=False):
            first_use, later_use = self._evaluated_once(right)
            comparisons.append(_binary(operator, left, first_use))
            left = later_use
        comparisons.append(_binary(node.ops[-1], left, node.comparators[-1]))
        return self.visit_BoolOp(ast.BoolOp(ast.And(), comparisons))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        """Only a constant cuts an `and` or an `or` short."""
        method = "logical_and" if isinstance(node.op, ast.And) else "logical_or"
        result = node.values[-1]
        for value in reversed(node.values[:-1]):
            first_use, later_use = self._evaluated_once(value)
            both = _call("logical", method, later_use, result)
            result = ast.IfExp(_call("decides", method, first_use), later_use, both)
        return result

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        first_use, later_use = self._evaluated_once(node.test)
        body, orelse = (_call("chosen", later_use, branch) for branch in (node.body, node.orelse))
        return ast.IfExp(_call("truth", first_use), body, orelse)

    def visit_If(self, node: ast.If) -> ast.stmt:
        return ast.If(_call("truth", node.test), node.body, node.orelse)

    def visit_While(self, node: ast.While) -> ast.stmt:
        return ast.While(_call("loops_again", node.test), node.body, node.orelse)

    def visit_For(self, node: ast.For) -> ast.stmt:
        if isinstance(node.iter, ast.Call) and isinstance(node.iter.func, ast.Attribute):
            node.iter.func.attr = "iterate"  # in place of "call"
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        return ast.Expr(_call("check", node.test, node.msg or ""))

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        node.value = _call("assigned", node.value, self._annotation(node.targets[0]))
        return node

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        return ast.NamedExpr(node.target, _call("assigned", node.value, self._annotation(node.target)))

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        if not isinstance(node.target, ast.Name):
            return node  # the compiler refuses it, so it is never reached
        value = _binary(node.op, ast.Name(node.target.id, ast.Load()), node.value)
        return self.visit_Assign(ast.Assign([node.target], value))

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        if node.value is not None:
            return ast.Assign([node.target], _call("assigned", node.value, node.annotation))
        self._declared[ast.unparse(node.target)] = node.annotation
        return ast.Pass()

    def _annotation(self, target: ast.expr) -> ast.expr:
        if isinstance(target, ast.Tuple):
            return ast.List([self._annotation(part) for part in target.elts], ast.Load())
        if isinstance(target, ast.Name) and target.id in self._declared:
            return self._declared[target.id]
        return ast.Constant(None)


def _binary(operator: ast.AST, left: ast.expr, right: ast.expr) -> ast.expr:
    name = _OPERATORS.get(type(operator))
    if name is not None:
        reflected = _REFLECTED_COMPARISONS.get(name, f"r{name}")
        return _call("binary", f"__{name}__", f"__{reflected}__", left, right)
    if not isinstance(operator, ast.cmpop):
        return left  # the compiler refuses `@`, so it is never reached
    return _call("constexpr", ast.Compare(_call("unwrap", left), [operator], [_call("unwrap", right)]))
