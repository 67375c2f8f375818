"""What a project's source shows: whether it uses torch, and whether its tests take the harness's device."""

from __future__ import annotations

import ast
import re
from pathlib import Path

from accel_harness.device_switch.files import parse, python_files, source_of, strings_in, suite_files

_IMPORTS_TORCH = re.compile(rb"^[ \t]*(import|from) .*\b(\w*torch\w*|accel_harness)\b", re.MULTILINE)


def imports_torch(folder: Path) -> bool:
    """Whether any of its files imports torch, or a package with torch in its name."""
    return any(_IMPORTS_TORCH.search(source_of(path)) for path in python_files(folder))


def takes_device(folder: Path) -> bool:
    """Whether some test has a `device` argument that the suite does not fill in itself."""
    is_taken = False
    is_supplied = False
    for path in suite_files(folder):
        source = source_of(path)
        if b"DeviceTestCase" in source and b"accel_harness" in source:
            return True
        if b"device" not in source:
            continue
        module = parse(source)
        if _supplies_device(module):
            is_supplied |= not path.name.startswith("test_")  # A test module's fixture serves it alone.
        elif not is_taken:
            is_taken = _has_test_with_device(module)
    return is_taken and not is_supplied


def _supplies_device(module: ast.Module) -> bool:
    """Whether it has its own fixture `device`, or parametrizes that name for all its tests."""
    for node in ast.walk(module):
        if not isinstance(node, ast.FunctionDef):
            continue
        if node.name == "pytest_generate_tests" and _names_device(node):
            return True
        is_fixture = any("fixture" in ast.unparse(each) for each in node.decorator_list)
        if is_fixture and node.name == "device" and not _has_device_argument(node):
            return True
    return False


def _has_test_with_device(parent: ast.Module | ast.ClassDef) -> bool:
    for node in parent.body:
        if (
            isinstance(node, ast.Assign)
            and "pytestmark" in ast.unparse(node.targets[0])
            and _names_device(node)
        ):
            return False
    for node in parent.body:
        if not isinstance(node, ast.FunctionDef | ast.ClassDef) or _names_device(*node.decorator_list):
            continue
        if not node.name.lower().startswith("test") or _is_skipped(node):
            continue
        if isinstance(node, ast.FunctionDef):
            if _has_device_argument(node):
                return True
        # The methods of a TestCase get no fixtures.
        elif not any("TestCase" in ast.unparse(base) for base in node.bases) and _has_test_with_device(node):
            return True
    return False


def _is_skipped(test: ast.FunctionDef | ast.ClassDef) -> bool:
    return any(re.match(r"[\w.]*\bskip\b", ast.unparse(each)) for each in test.decorator_list)


def _has_device_argument(function: ast.FunctionDef) -> bool:
    """pytest leaves an argument that has a default alone."""
    arguments = function.args.args[: len(function.args.args) - len(function.args.defaults)]
    return any(argument.arg == "device" for argument in arguments)


def _names_device(*nodes: ast.AST) -> bool:
    """Whether a string in these nodes is "device", or holds it between commas as `parametrize` allows."""
    return any("device" in text.replace(" ", "").split(",") for text in strings_in(*nodes))
