"""A Python file as its functions and module-level statements, less comments, docstrings and layout."""

from __future__ import annotations

import ast
import copy
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef

# Any other decorator may register what it is put on, and so change the behaviour of unrelated code.
_PLAIN_DECORATOR = re.compile(
    r"(pytest|unittest|mock|typing|abc|functools|dataclasses|contextlib)\..*|(torch\.)?(no_grad|inference_mode)"
    r"|.*\.(setter|getter|deleter)|property|staticmethod|classmethod|abstractmethod|overload|override|final"
    r"|dataclass|contextmanager|wraps|cache|lru_cache|cached_property|(torch\.)?jit\.(ignore|unused|export)"
)
# With these, code can get at a name that its source never spells.
_LOOKUPS = {"getattr", "hasattr"}
_LISTINGS = {"dir", "vars", "globals", "eval", "exec", "getmembers", "import_module", "signature"}
_LISTING_ATTRIBUTES = {"__subclasses__", "__all__", "__dict__"}
# These read a function's source or bytecode in place of calling it.
COMPILERS = {"compile", "script", "script_method", "jit", "njit", "export", "aot_function"}
_NAME_OR_PATH = re.compile(r"[\w./*{}\[\]-]{1,200}")


@dataclass
class Mentions:
    """The ways in which a piece of code may refer to something that is defined elsewhere."""

    names: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)  # but those of other packages, as in `torch.stack`
    strings: set[str] = field(default_factory=set)  # the parts of those that could be a name or a path
    imports: set[tuple[str, str]] = field(default_factory=set)  # a module's path, and a name from it
    is_dynamic: bool = False  # it looks names up, or lists them
    compiles: bool = False


@dataclass
class Function:
    """A function or a method, with all that is nested in it."""

    name: str  # with its classes, as in "Model.forward"
    lines: range
    text: str
    mentions: Mentions
    is_compiled: bool  # by a decorator, so that Python may never run it


@dataclass
class Statement:
    """Something that runs at import. What stands in a class's body binds the name of the class."""

    binds: tuple[str, ...]
    text: str
    mentions: Mentions
    has_effect: bool = False  # it may do more than bind those names
    is_import: bool = False
    is_foreign: bool = False  # it imports from another package


class Outline:
    """The parts of one file. `packages` holds the top-level names that the project's own code has."""

    def __init__(self, file: str, source: bytes, packages: Collection[str]) -> None:
        """Raises SyntaxError or ValueError if it is not Python."""
        self.functions: list[Function] = []
        self.statements: list[Statement] = []
        self._file = file
        self._packages = packages
        tree = ast.parse(source)
        self._foreign_names: set[str] = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._foreign_names.update(
                    name for name, _, _, is_foreign in self._imported(node) if is_foreign
                )
            _drop_docstring(node)
        self._add_block(tree.body, (), "")

    def _add_block(self, block: list[ast.stmt], classes: tuple[str, ...], condition: str) -> None:
        """`condition` describes the `if` and `try` statements around the block."""
        for node in block:
            if isinstance(node, FunctionNode):
                self._add_function(node, classes, condition)
            elif isinstance(node, ast.ClassDef):
                self._add_definition(node, classes, condition)
                self._add_block(node.body, (*classes, node.name), condition)
            elif isinstance(node, ast.If | ast.Try):
                self._add_branches(node, classes, condition)
            elif isinstance(node, ast.Import | ast.ImportFrom) and not classes:
                self._add_import(node, condition)
            elif not isinstance(node, ast.Pass):
                self._add_statement(node, classes, condition)

    def _add_function(self, node: FunctionNode, classes: tuple[str, ...], condition: str) -> None:
        lines = range(first_line(node), (node.end_lineno or node.lineno) + 1)
        is_compiled = any(self._mentions(each).compiles for each in node.decorator_list)
        name = ".".join((*classes, node.name))
        self.functions.append(Function(name, lines, ast.dump(node), self._mentions(node), is_compiled))
        if not (node.name.startswith("test") and posixpath.basename(self._file).startswith("test")):
            self._add_definition(node, classes, condition)  # a new test changes nothing for the others

    def _add_definition(
        self, node: FunctionNode | ast.ClassDef, classes: tuple[str, ...], condition: str
    ) -> None:
        """The part of a `def` or a `class` that decides what its name stands for."""
        header: list[ast.AST] = [*node.decorator_list]
        if isinstance(node, ast.ClassDef):
            header += [*node.bases, *node.keywords]
        decorators = [ast.unparse(each).partition("(")[0] for each in node.decorator_list]
        has_effect = not all(map(_PLAIN_DECORATOR.fullmatch, decorators))
        text = f"{condition} {classes} {node.name} {list(map(ast.dump, header))}"
        self.statements.append(
            Statement(classes[:1] or (node.name,), text, self._mentions(*header), has_effect)
        )

    def _add_branches(self, node: ast.If | ast.Try, classes: tuple[str, ...], condition: str) -> None:
        """Each statement inside depends on all that decides whether it runs."""
        if isinstance(node, ast.If):
            if ast.unparse(node.test) == "__name__ == '__main__'":
                return
            deciders: list[ast.AST] = [node.test]
            blocks = [node.body, node.orelse]
        else:
            deciders = [*map(_without_bodies, node.body), *(each.type for each in node.handlers if each.type)]
            blocks = [node.body, *(handler.body for handler in node.handlers), node.orelse, node.finalbody]
        first = len(self.statements)
        decided_by = "" if _is_for_types_only(node) else str(list(map(ast.dump, deciders)))
        for number, block in enumerate(blocks):
            self._add_block(block, classes, f"{condition} {number} {decided_by}")
        mentions = self._mentions(*deciders)
        for statement in self.statements[first:]:
            statement.mentions.names |= mentions.names
            statement.mentions.attributes |= mentions.attributes

    def _add_import(self, node: ast.Import | ast.ImportFrom, condition: str) -> None:
        for bound, module, name, is_foreign in self._imported(node):
            mentions = Mentions(imports=set() if is_foreign else {(module, name)})
            text = f"{condition} {module} {name}"
            has_effect = name == "*"  # nothing here tells which names it binds
            self.statements.append(Statement((bound,), text, mentions, has_effect, True, is_foreign))

    def _add_statement(self, node: ast.stmt, classes: tuple[str, ...], condition: str) -> None:
        targets: list[ast.expr] = []
        if isinstance(node, ast.Assign):
            targets = node.targets
        elif isinstance(node, ast.AnnAssign | ast.AugAssign):
            targets = [node.target]
        parts = [part for target in targets for part in ast.walk(target)]
        names = tuple(part.id for part in parts if isinstance(part, ast.Name))
        if names == ("__all__",) and (exported := _exported_names(node)) is not None:
            for name in exported:
                self.statements.append(Statement((name,), "__all__", Mentions(), is_import=True))
            return
        only_binds = targets and not any(isinstance(part, ast.Attribute | ast.Subscript) for part in parts)
        text = f"{condition} {classes} {ast.dump(node)}"
        self.statements.append(Statement(classes[:1] or names, text, self._mentions(node), not only_binds))

    def _imported(self, node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str, str, bool]]:
        """Yield each name that is bound, its module as a path, its name there, and whether it is foreign."""
        for alias in node.names:
            if isinstance(node, ast.Import):
                top = alias.name.partition(".")[0]
                yield alias.asname or top, alias.name.replace(".", "/"), "", top not in self._packages
                continue
            module = (node.module or "").replace(".", "/")
            is_foreign = not node.level and module.partition("/")[0] not in self._packages
            if node.level:
                module = posixpath.normpath(posixpath.join(self._file, *[".."] * node.level, module))
            yield alias.asname or alias.name, module, alias.name, is_foreign

    def _mentions(self, *nodes: ast.AST) -> Mentions:
        found = Mentions()
        for node in nodes:
            for part in ast.walk(node):
                self._note(part, found)
        return found

    def _note(self, node: ast.AST, found: Mentions) -> None:
        if isinstance(node, ast.Name):
            found.names.add(node.id)
            found.compiles |= node.id in COMPILERS and node.id in self._foreign_names
        elif isinstance(node, ast.Attribute):
            root = root_name(node)
            if root not in self._foreign_names:
                found.attributes.add(node.attr)
            found.compiles |= node.attr in COMPILERS and root != "re" and not _is_torch_jit(node)
            found.is_dynamic |= node.attr in _LISTING_ATTRIBUTES and root not in ("self", "cls")
        elif (
            isinstance(node, ast.Constant)
            and isinstance(node.value, str)
            and _NAME_OR_PATH.fullmatch(node.value)
        ):
            found.strings.update(node.value.split("/"), node.value.split("."))
        elif isinstance(node, ast.ImportFrom):
            found.imports.update((module, name) for _, module, name, _ in self._imported(node))
        elif isinstance(node, ast.Call):
            found.is_dynamic |= self._looks_up_names(node)

    def _looks_up_names(self, call: ast.Call) -> bool:
        called = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
        if call.args and root_name(call.args[0]) in {"self", "cls", *self._foreign_names} - {"sys"}:
            return False
        if called in _LOOKUPS:
            return len(call.args) > 1 and not isinstance(call.args[1], ast.Constant)
        return called in _LISTINGS and (called != "eval" or isinstance(call.func, ast.Name))


def first_line(function: FunctionNode) -> int:
    """The line that its code object starts on, which is that of its first decorator."""
    return min([function.lineno, *(decorator.lineno for decorator in function.decorator_list)])


def root_name(node: ast.AST) -> str | None:
    """`a`, of an expression such as `a.b[c].d`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def _is_torch_jit(node: ast.Attribute) -> bool:
    """`torch.jit` is only a namespace. In `torch.jit.script`, it is `script` that compiles."""
    return node.attr == "jit" and ast.unparse(node.value) == "torch"


def _is_for_types_only(node: ast.If | ast.Try) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")


def _exported_names(node: ast.stmt) -> list[str] | None:
    try:
        return list(map(str, ast.literal_eval(getattr(node, "value", None) or "")))
    except (SyntaxError, TypeError, ValueError):
        return None


def _without_bodies(node: ast.stmt) -> ast.stmt:
    if isinstance(node, FunctionNode | ast.ClassDef):
        node = copy.copy(node)
        node.body = []
    return node


def _drop_docstring(node: ast.AST) -> None:
    """Also any other string that stands alone, as one below an attribute does."""
    if isinstance(node, ast.Module | ast.ClassDef | FunctionNode):
        node.body = [each for each in node.body if not _is_bare_constant(each)]


def _is_bare_constant(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
