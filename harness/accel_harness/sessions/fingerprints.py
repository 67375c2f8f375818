"""Digests of what an environment was built from, to tell when it must be built again."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from accel_harness.sessions import requirement_files
from accel_harness.sessions.dependencies import usual_file_names
from accel_harness.sessions.origin import local_path
from accel_harness.sessions.project import Project

_PACKAGING_FILES = (
    "setup.py",
    "setup.cfg",
    "uv.toml",
    "*requirements*.txt",
    "requirements/**/*.txt",
)
_TOOLS_THAT_INSTALL_NOTHING = frozenset(
    ("black", "codespell", "coverage", "harness", "isort", "mypy", "pylint", "pyright", "pytest", "ruff")
)
_SOURCE_VARIABLE = re.compile(r"(PIP|UV)_.*(INDEX|FIND_LINKS|CONSTRAINT|OVERRIDE|EXCLUDE)")
_VARIABLES_THAT_NAME_FILES = ("PIP_CONSTRAINT", "UV_CONSTRAINT", "UV_OVERRIDE")
# The usual names of the variables that installers, compilers and the builds of dependencies read.
_BUILD_VARIABLE = re.compile(
    r"^(PIP|UV|SETUPTOOLS|HATCH|PDM|CARGO|CONAN|NVTE|FORCE|USE|WITH|NO)_|^(CC|CXX|PATH|CPATH|LIBRARY_PATH)$"
    r"|BUILD|CMAKE|INSTALL|(C|CXX|CPP|LD|RUST|NVCC\w*)FLAGS|ARCH(_LIST|S|FLAGS)?$|^(CUDA|ROCM|HIP)_(HOME|PATH)$|_EXT$"
)
_FILES_THAT_READ_VARIABLES = ("setup.py", "hatch_build.py", "pdm_build.py", "build.py")
_COMPILED_SOURCES = (".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hip", ".hpp", ".mm", ".pxd", ".pyx", ".rs")
_BUILD_SCRIPTS = ("CMakeLists.txt", "Cargo.toml", "meson.build")
_GENERATED_FOLDERS = ("build", "node_modules", "target")


def digest(*values: object) -> str:
    """A short digest of values that JSON can hold, or that have a stable `str`."""
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def of_requirements(projects: Sequence[Project], lines: Sequence[str], variables: Mapping[str, str]) -> str:
    """All that can change which packages are installed. `lines` are relative to the first project."""
    tables = []
    files = requirement_files.named_in(projects[0].folder, lines)
    for project in projects:
        tools = {
            key: value
            for key, value in project.table("tool").items()
            if key not in _TOOLS_THAT_INSTALL_NOTHING
        }
        tables.append({**project.pyproject, "tool": tools})
        for pattern in (*_PACKAGING_FILES, *usual_file_names()):
            files += project.folder.glob(pattern)
        if project.uv_lock:
            files.append(project.uv_lock)

    for name in _VARIABLES_THAT_NAME_FILES:
        files += [local_path(word) or Path(word) for word in variables.get(name, "").split()]
    sources = {name: value for name, value in variables.items() if _SOURCE_VARIABLE.match(name)}
    return digest(tables, _contents(requirement_files.with_included(files)), sources)


def build_variables(projects: Sequence[Project], variables: Mapping[str, str]) -> dict[str, str]:
    """Those of a job's variables that may change what gets installed. The others are only for the tests."""
    if not variables or any(map(of_compiled_sources, projects)):
        return dict(variables)
    files: list[Path] = []
    for project in projects:
        for pattern in (*_FILES_THAT_READ_VARIABLES, *_PACKAGING_FILES, *usual_file_names()):
            files += project.folder.glob(pattern)
    text = b"".join(path.read_bytes() for path in requirement_files.with_included(files))
    return {
        name: value
        for name, value in variables.items()
        if _BUILD_VARIABLE.search(name) or name.encode() in text
    }


def of_harness(origin: str) -> str:
    """The running copy of the harness. Its version would not do, since commits share one."""
    package = Path(__file__).parents[1]
    files = [path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    return digest(origin, _contents(files))


def of_compiled_sources(project: Project) -> str | None:
    """The sources of its extension modules. None if it has none."""
    files = []
    for folder, subfolders, names in os.walk(project.folder):
        if "pyvenv.cfg" in names or "conda-meta" in subfolders:
            subfolders.clear()
            continue
        subfolders[:] = [
            name for name in subfolders if not name.startswith(".") and name not in _GENERATED_FOLDERS
        ]
        files += [
            Path(folder, name) for name in names if name.endswith((*_COMPILED_SOURCES, *_BUILD_SCRIPTS))
        ]
    if not files:
        return None
    return digest(_contents(path for path in files if path.is_file()))


def _contents(files: Iterable[Path]) -> dict[str, str]:
    return {str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
