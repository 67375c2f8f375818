"""Look at a repository for what its first declaration should say."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from accel_harness.device_switch import DeviceSwitch, find_switches
from accel_harness.errors import HarnessError
from accel_harness.hardware.machine import Machine
from accel_harness.hardware.registry import lookup_backend
from accel_harness.records.checkout import Checkout
from accel_harness.scaffold.monorepo import has_tests, packages_below, worth_declaring
from accel_harness.scaffold.own_workflows import tested_pythons, testing_workflows, umbrella_extra
from accel_harness.scaffold.torch_pins import allows_from, own_torch_pins
from accel_harness.scaffold.usage import imports_torch, takes_device
from accel_harness.sessions.build_backend import (
    PackageFacts,
    builds_with_torch,
    package_facts,
    requirement_name,
)
from accel_harness.sessions.dependencies import Dependencies, find_dependencies
from accel_harness.sessions.project import Project
from accel_harness.sessions.source import likely_source, says_what_to_measure
from accel_harness.sim.cuda.shim_build import find_compiler

RUNNING_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
USUAL_BACKENDS = ("cpu", "sim", "simcuda", "cuda")

_PYTHON_MINORS = range(10, 30)


@dataclass(frozen=True)
class FoundPackage:
    """One package. If its build backend could not be asked, `trouble` says why and the rest is partial."""

    folder: str  # relative to the root
    dependencies: Dependencies
    requires_python: str
    torch_pins: SpecifierSet
    has_tests: bool
    uses_torch: bool
    takes_device: bool  # some test takes the harness's `device`
    other_extras: tuple[str, ...]  # those that are not in `dependencies`
    switches: tuple[DeviceSwitch, ...]  # the suite's own, for its device
    trouble: str | None = None


@dataclass(frozen=True)
class Layout:
    """What was found. `python` is None if the project allows no Python that the harness runs on."""

    packages: tuple[FoundPackage, ...]
    left_out: tuple[str, ...]  # the folders of packages that have no tests
    source: tuple[str, ...]
    python: str | None
    tested_pythons: tuple[str, ...]  # by the project's own workflows
    simcuda_runs_here: bool
    uses_uv: bool
    default_branch: str

    @property
    def is_monorepo(self) -> bool:
        """Whether the packages are below the root."""
        return [package.folder for package in self.packages] != ["."]

    @property
    def backends(self) -> list[str]:
        """The usual backends that can work. sim is among them only where it adds something to simcuda."""
        names = [name for name in USUAL_BACKENDS if self.allows(name)]
        has_simcuda = "simcuda" in names and self.simcuda_runs_here
        if "sim" in names and has_simcuda and not self.takes_device:
            names.remove("sim")
        return names

    @property
    def takes_device(self) -> bool:
        """Whether some test takes the harness's `device`. sim runs no others."""
        return any(package.takes_device for package in self.packages)

    def allows(self, name: str) -> bool:
        """False for a simulator that needs a newer torch than a package's pins allow."""
        backend = lookup_backend(name)
        return backend.real or all(
            allows_from(each.torch_pins, backend.oldest_torch) for each in self.packages
        )


def look_at(root: Path) -> Layout:
    """Read the repository. This may run a setup.py, to learn its extras."""
    top = Project.at(root)
    projects = [top]
    left_out = []
    if not top.is_installable and (below := packages_below(root)):
        projects = worth_declaring(below)
        left_out = [each.folder.relative_to(root).as_posix() for each in below if each not in projects]
    workflows = testing_workflows(root)
    packages = tuple(_look_at_package(root, project, workflows) for project in projects)
    allowed = _allowed_pythons([package.requires_python for package in packages])
    source = []
    for project in projects:
        if not says_what_to_measure(project):
            source += [folder.relative_to(root).as_posix() for folder in likely_source(project)]
    return Layout(
        packages=packages,
        left_out=tuple(left_out),
        source=tuple(source),
        python=nearest_python([package.requires_python for package in packages], RUNNING_PYTHON),
        tested_pythons=tuple(version for version in tested_pythons(workflows) if version in allowed),
        simcuda_runs_here=lookup_backend("simcuda").survey(Machine()) is None and find_compiler() is not None,
        uses_uv=any(project.uses_uv for project in (top, *projects)),
        default_branch=_default_branch(root),
    )


def nearest_python(requirements: Sequence[str], running: str) -> str | None:
    """The running Python if every `requires-python` allows it, or else the nearest that they do."""
    running_minor = int(running.partition(".")[2])

    def distance(version: str) -> int:
        return abs(int(version.partition(".")[2]) - running_minor)

    return min(_allowed_pythons(requirements), key=distance, default=None)


def _allowed_pythons(requirements: Sequence[str]) -> list[str]:
    """The versions that the harness runs on, and that every `requires-python` allows."""
    try:
        allowed = SpecifierSet(",".join(requirements))
    except InvalidSpecifier as error:
        raise HarnessError(f"requires-python: {error}") from None
    versions = [f"3.{minor}" for minor in _PYTHON_MINORS]
    # A version in the declaration stands for its newest patch, which `>=3.11.4` allows.
    return [version for version in versions if f"{version}.99" in allowed or version in allowed]


def _look_at_package(root: Path, project: Project, workflows: str) -> FoundPackage:
    trouble = None
    try:
        facts = package_facts(project)
    except HarnessError as error:
        facts = PackageFacts(requires_python=project.table("project").get("requires-python", ""))
        trouble = str(error)
        if builds_with_torch(project):
            trouble = f"the build of {project.folder} needs torch, so only a session can look for its extras"
    folder = project.folder.relative_to(root).as_posix()
    needed = find_dependencies(project, facts)
    if umbrella := umbrella_extra(workflows, facts.extras):
        needed = replace(needed, extras=(*needed.extras, umbrella))
    requires_torch = any("torch" in (requirement_name(line) or "") for line in facts.dependencies)
    return FoundPackage(
        folder=folder,
        dependencies=needed,
        requires_python=facts.requires_python,
        torch_pins=own_torch_pins(project, facts, needed),
        has_tests=has_tests(project),
        uses_torch=requires_torch or imports_torch(project.folder),
        takes_device=takes_device(project.folder),
        other_extras=tuple(name for name in facts.extras if name not in needed.extras),
        switches=tuple(find_switches(project.folder)),
        trouble=trouble,
    )


def _default_branch(root: Path) -> str:
    git = Checkout(root).git
    if remote := git("symbolic-ref", "--short", "refs/remotes/origin/HEAD"):
        return remote.removeprefix("origin/")
    for name in ("main", "master"):
        if git("rev-parse", "--verify", f"refs/heads/{name}"):
            return name
    return git("symbolic-ref", "--short", "HEAD") or "main"
