"""Mutation testing of the gate and the merge: change one thing at a time, and see that some test fails.

python ci/mutate_gate.py [WORD...]     # only the mutants whose description holds one of these words

The tests run once, to learn which lines each reaches. Then each mutant gets a fork of this process, in which
the changed function replaces the real one and only those tests run, until one fails. No file is changed.
It prints the mutants that survive, each of which is a missing test or a change that makes no difference.
"""

import ast
import collections
import copy
import gc
import multiprocessing
import os
import signal
import sys
import time
import types
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pytest
from _pytest.runner import runtestprotocol

import coverage
from accel_harness.gate.expectations import kind_of

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "harness" / "accel_harness"
MERGE = ["choice", "file_names", "identity", "load", "merge", "node_ids", "record", "reruns"]
SOURCES = [*sorted(PACKAGE.glob("gate/*.py")), *(PACKAGE / "records" / f"{name}.py" for name in MERGE)]
# The tables and the model. The tests that start pytest are slow, and only repeat some of their rows.
TESTS = [
    "tests/gate",
    "tests/records",
    "--ignore=tests/gate/test_gate.py",
    "--ignore=tests/gate/test_evidence.py",
    "--ignore=tests/gate/test_unedited_suites.py",
]
OPTIONS = ["-q", "--tb=no", "-pno:cacheprovider", "-otmp_path_retention_policy=failed"]
SECONDS_FOR_A_MUTANT = 60  # of CPU time

OPERATORS = {
    ast.And: [ast.Or],
    ast.Or: [ast.And],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.GtE],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.LtE],
    ast.Sub: [ast.BitOr],
}
OPPOSITES = {"any": "all", "all": "any", "min": "max", "max": "min", "reversed": "iter"}


class Mutant(NamedTuple):
    path: Path
    function: ast.FunctionDef
    old: ast.AST
    new: ast.AST

    def __str__(self) -> str:
        old, new = (ast.unparse(node).partition("\n")[0] for node in (self.old, self.new))
        return f"{self.path.relative_to(PACKAGE)}:{self.old.lineno} {self.function.name}: {old}  ->  {new}"


def changed(node: ast.AST, **fields: object) -> ast.AST:
    node = copy.copy(node)
    vars(node).update(fields)
    return node


def changed_statements(node: ast.stmt) -> Iterator[ast.AST]:
    match node:
        case ast.If():
            yield changed(node, test=ast.Constant(False))
            yield changed(node, test=ast.Constant(True))
        case ast.Continue():
            yield ast.Break()
        case ast.Break():
            yield ast.Continue()
        case ast.Expr(value=ast.Call() | ast.Yield()) | ast.AugAssign():
            yield ast.Pass()
        case ast.Assign(targets=[ast.Attribute() | ast.Subscript()]):
            yield ast.Pass()


def changed_expressions(node: ast.expr) -> Iterator[ast.AST]:
    match node:
        case ast.BoolOp(values=values):
            for number in range(len(values)):
                rest = values[:number] + values[number + 1 :]
                yield changed(node, values=rest) if len(rest) > 1 else rest[0]
        case ast.UnaryOp(op=ast.Not()):
            yield node.operand
        case ast.IfExp():
            yield from (node.body, node.orelse)
        case ast.Constant(value=bool()):
            yield ast.Constant(not node.value)
        case ast.Constant(value=int()):
            yield ast.Constant(node.value + 1)
        case ast.Name(id=name) if name in OPPOSITES:
            yield changed(node, id=OPPOSITES[name])


def changed_operators(node: ast.expr) -> Iterator[ast.AST]:
    if isinstance(node, ast.Compare) and len(node.ops) == 1:
        for operator in OPERATORS.get(type(node.ops[0]), ()):
            yield changed(node, ops=[operator()])
    elif isinstance(node, ast.BoolOp | ast.BinOp):
        for operator in OPERATORS.get(type(node.op), ()):
            yield changed(node, op=operator())


def mutants_of(path: Path) -> Iterator[Mutant]:
    for top in ast.parse(path.read_bytes()).body:
        for function in top.body if isinstance(top, ast.ClassDef) else [top]:
            if not isinstance(function, ast.FunctionDef):
                continue
            for node in ast.walk(ast.Module(function.body, [])):
                if isinstance(node, ast.stmt):
                    for new in changed_statements(node):
                        yield Mutant(path, function, node, new)
                elif isinstance(node, ast.expr):
                    for new in (*changed_expressions(node), *changed_operators(node)):
                        yield Mutant(path, function, node, new)


def code_of(mutant: Mutant) -> types.CodeType:
    """Compile the changed function."""

    class Replace(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            return mutant.new if node is mutant.old else self.generic_visit(node)

    module = ast.fix_missing_locations(ast.Module([Replace().visit(mutant.function)], []))
    constants = compile(module, str(mutant.path), "exec").co_consts
    return next(each for each in constants if getattr(each, "co_name", None) == mutant.function.name)


def fails(item: pytest.Item, following: pytest.Item | None) -> bool:
    return any(report.failed for report in runtestprotocol(item, log=False, nextitem=following))


class MutationRun:
    """A pytest plugin that takes the place of its loop over the tests."""

    def __init__(self, mutants: list[Mutant]) -> None:
        self._mutants = mutants
        self._seconds: dict[pytest.Item, float] = {}
        self._tests_by_line: dict[tuple[str, int], list[pytest.Item]] = collections.defaultdict(list)
        self._functions: dict[tuple[str, int], types.FunctionType] = {}
        self._last_kills: dict[pytest.Item, float] = collections.defaultdict(float)
        self.survivors: list[Mutant] = []

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._trace(session.items)
        for each in gc.get_objects():
            if isinstance(each, types.FunctionType) and "<" not in each.__qualname__:
                self._functions[each.__code__.co_filename, each.__code__.co_firstlineno] = each
        gc.freeze()  # or else each fork would copy the whole heap
        for mutant in self._mutants:
            if self._survives(mutant):
                self.survivors.append(mutant)
                print(f"survived: {mutant}", flush=True)
        print(f"{len(self._mutants)} mutants, of which {len(self.survivors)} survived")
        return True

    def _trace(self, items: list[pytest.Item]) -> None:
        measurement = coverage.Coverage(data_file=None, config_file=False, include=list(map(str, SOURCES)))
        measurement.set_option("run:core", "ctrace")
        with measurement.collect():
            for number, item in enumerate(items):
                measurement.switch_context(str(number))
                kind_of.cache_clear()  # or else only the first test would reach it
                start = time.perf_counter()
                if fails(item, items[number + 1] if number + 1 < len(items) else None):
                    pytest.exit(f"{item.nodeid} fails with no mutant")
                self._seconds[item] = time.perf_counter() - start
        data = measurement.get_data()
        for name in data.measured_files():
            for line, contexts in data.contexts_by_lineno(name).items():
                self._tests_by_line[name, line] = [items[int(context)] for context in contexts]

    def _survives(self, mutant: Mutant) -> bool:
        # Neighbouring mutants tend to die of the same test. After those, the quickest go first.
        tests = self._tests_by_line[str(mutant.path), mutant.old.lineno]
        tests = sorted(tests, key=lambda test: (-self._last_kills[test], self._seconds[test]))
        if not tests:
            return True
        definition = [*mutant.function.decorator_list, mutant.function][0]
        function = self._functions[str(mutant.path), definition.lineno]
        running = multiprocessing.RawValue("i")  # shared with the fork
        if (child := os.fork()) == 0:
            signal.setitimer(signal.ITIMER_PROF, SECONDS_FOR_A_MUTANT)
            function.__code__ = code_of(mutant)
            kind_of.cache_clear()
            for number, test in enumerate(tests):
                running.value = number
                if fails(test, tests[number + 1] if number + 1 < len(tests) else None):
                    os._exit(1)
            os._exit(0)
        if os.waitpid(child, 0)[1] == 0:
            return True
        self._last_kills[tests[running.value]] = time.monotonic()
        return False


def main(words: list[str]) -> int:
    os.chdir(ROOT)
    mutants = [mutant for path in SOURCES for mutant in mutants_of(path)]
    if words:
        mutants = [mutant for mutant in mutants if any(word in str(mutant) for word in words)]
    return pytest.main([*TESTS, *OPTIONS], plugins=[MutationRun(mutants)])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
