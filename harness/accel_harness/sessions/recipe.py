"""What goes into a test environment, and the steps that put it there."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

import nox

from accel_harness.errors import HarnessError
from accel_harness.sessions import dependencies, requirement_files, verification
from accel_harness.sessions.build_backend import (
    build_requirements,
    builds_with_torch,
    facts_with,
    further_build_requirements,
    package_facts,
    read_facts,
    requirement_name,
    stated_facts,
)
from accel_harness.sessions.dependencies import Dependencies
from accel_harness.sessions.indexes import LATEST, NIGHTLY, TorchIndexes, shown
from accel_harness.sessions.installers import Installer, InstallRequest, ResolutionError
from accel_harness.sessions.interpreter import Interpreter
from accel_harness.sessions.latest_torch import why_not_latest
from accel_harness.sessions.origin import DISTRIBUTION, local_path
from accel_harness.sessions.project import Project
from accel_harness.sessions.torch_builds import Builds, choose_builds, family_in, wanted_versions
from accel_harness.sessions.torch_packages import TORCH_FAMILY

# The harness's other dependencies are for its command and its sessions. In a test environment they would
# hide an import that the project has not declared.
_PLUGIN_NEEDS = ("coverage", "filelock", "iniconfig", "pytest", "pytest-cov", "tomli")


@dataclass(frozen=True)
class Recipe:
    """The inputs of one environment. Sessions whose recipes and Pythons are equal share it."""

    project: Project
    siblings: tuple[Project, ...]  # the repository's other packages
    declared: Dependencies | None  # None: look for them
    torch: str | None
    indexes: TorchIndexes
    installer: str
    resolution: str | None
    variables: Mapping[str, str]
    harness: str | None  # a URL; None where the project is the harness itself


def install_project(session: nox.Session, installer: Installer, python: Interpreter, recipe: Recipe) -> None:
    """Install torch, the project and what its tests need, in one resolution, and check the result."""
    is_isolated = not builds_with_torch(recipe.project)
    if not is_isolated:
        _install_for_the_build(session, installer, recipe)
    torch_of_the_build = python.versions().get("torch")

    needed = recipe.declared
    if needed is None:
        known = package_facts(recipe.project) if is_isolated else facts_with(recipe.project, python.path)
        needed = dependencies.find_dependencies(recipe.project, known)
        session.log(f"Found for the tests: {needed}")
    elif facts := stated_facts(recipe.project):
        dependencies.check_extras(recipe.project, needed.extras, facts)

    request = replace(_request(installer, recipe, needed), isolated=is_isolated)
    builds = _choose_torch(session, installer, recipe, request)
    installer.install(builds.applied_to(request))
    if not is_isolated and python.versions().get("torch") != torch_of_the_build:
        rebuild_in_place(installer, python, recipe.project)  # A pin that only the build could tell.

    for sibling in recipe.siblings:
        if installed_from(python, sibling.folder):
            if builds_with_torch(sibling):
                installer.install(builds.applied_to(InstallRequest(tuple(build_requirements(sibling)))))
            rebuild_in_place(installer, python, sibling)

    verification.check_torch(python, recipe.torch, builds.versions)
    _check_packages(session, python, recipe.project, needed)
    if recipe.torch in (LATEST, NIGHTLY) and (
        why := why_not_latest(installer, python, recipe.indexes, builds)
    ):
        session.warn(why)


def install_harness(session: nox.Session, installer: Installer, python: Interpreter, origin: str) -> None:
    """Install the plugin over the project, whose pin of pytest or coverage.py may be too old for it."""
    before = python.versions()
    installer.reinstall(DISTRIBUTION, f"{DISTRIBUTION} @ {origin}", "--no-deps")
    stated = read_facts(python.distributions()[DISTRIBUTION]).dependencies
    if needs := [line for line in stated if requirement_name(line) in _PLUGIN_NEEDS]:
        installer.install(InstallRequest(tuple(needs)))
    for name, version in python.versions().items():
        if name != DISTRIBUTION and before.get(name, version) != version:
            session.warn(f"The harness needs a newer {name}, so {version} has replaced {before[name]}.")


def rebuild_in_place(installer: Installer, python: Interpreter, project: Project) -> None:
    """Install a package that the environment holds again, editable, and leave all else as it is."""
    if built := installed_from(python, project.folder):
        arguments = ["--no-deps", "-e", str(project.folder)]
        if builds_with_torch(project):
            arguments.append("--no-build-isolation")
        installer.reinstall(read_facts(built).name, *arguments)


def installed_from(python: Interpreter, folder: Path) -> metadata.Distribution | None:
    """The package that was installed from this folder, by the note that installers leave (PEP 610)."""
    for distribution in python.distributions().values():
        if note := distribution.read_text("direct_url.json"):
            path = local_path(json.loads(note)["url"])
            if path and path.resolve() == folder.resolve():
                return distribution
    return None


def _install_for_the_build(session: nox.Session, installer: Installer, recipe: Recipe) -> None:
    """An extension works only with the torch that it was built against, and an isolated build has its own."""
    session.log("The project's build uses torch, so torch is installed first.")
    project = recipe.project
    arguments = build_requirements(project)
    if stated := stated_facts(project):
        arguments += [line for line in stated.dependencies if requirement_name(line) == "torch"]
    for sibling in recipe.siblings:  # pip turns isolation off for every package, or for none.
        if sibling.is_installable:
            arguments += build_requirements(sibling)
    request = _with_torch(recipe, InstallRequest(tuple(arguments)))
    builds = _choose_torch(session, installer, replace(recipe, resolution=None), request)
    installer.install(builds.applied_to(request))
    if further := further_build_requirements(project, installer.python):
        installer.install(builds.applied_to(InstallRequest(tuple(further))))


def _request(installer: Installer, recipe: Recipe, needed: Dependencies) -> InstallRequest:
    arguments = installer.project_arguments(needed.extras)
    for group in needed.groups:
        arguments += installer.group_arguments(group)
    for line in needed.requirements:
        arguments += dependencies.line_arguments(line)

    # By name, the harness or a package of this repository would be an old release, or a stranger's.
    urls = {}
    if recipe.harness:
        urls[DISTRIBUTION] = recipe.harness
    for sibling in recipe.siblings:
        if sibling.is_installable:
            urls[sibling.name or package_facts(sibling).name] = sibling.folder.as_uri()
    constraints = [f"{name} @ {url}" for name, url in urls.items()]
    if recipe.resolution is None:
        locked = installer.locked_versions(needed, with_torch=recipe.torch is None)
        constraints += [line for line in locked if requirement_name(line) not in urls]
    request = InstallRequest(
        tuple(arguments), tuple(constraints), ignored_sources=tuple(urls), resolution=recipe.resolution
    )
    return _with_torch(recipe, request)


def _with_torch(recipe: Recipe, request: InstallRequest) -> InstallRequest:
    """Ask for the job's torch. An override in uv's settings replaces a requirement, but no constraint."""
    torch = f"torch{wanted_versions(recipe.torch)}"
    if recipe.indexes.needs_gpu_build:
        request = replace(request, ignored_sources=(*request.ignored_sources, *TORCH_FAMILY))
    return replace(request, arguments=(torch, *request.arguments), constraints=(torch, *request.constraints))


def _choose_torch(
    session: nox.Session, installer: Installer, recipe: Recipe, request: InstallRequest
) -> Builds:
    if recipe.torch and recipe.resolution:
        # The axis means the newest torch of its kind, however old the other packages are to be.
        request = replace(request, resolution=None)
    indexes = recipe.indexes.urls
    if indexes:
        session.log(f"Looking for torch at {shown(*indexes)}")
        supported = wanted_versions(None)
        if not recipe.indexes.optional or any(
            installer.newest(index, "torch", supported) for index in indexes
        ):
            return choose_builds(installer, request, indexes, recipe.torch)
        session.warn("That is out of reach, or has no torch for this Python. Taking the default build.")
    if recipe.resolution:
        try:
            return Builds(None, family_in(installer.resolve(request)))
        except ResolutionError as error:
            wanted = wanted_versions(recipe.torch)
            raise HarnessError(f"cannot install the project with torch{wanted}:\n{error}") from None
    return Builds(None, {})


def _check_packages(
    session: nox.Session, python: Interpreter, project: Project, needed: Dependencies
) -> None:
    """The job's own `requirements` must hold. The project may overrule its others, and the log says so."""
    facts = stated_facts(project)
    if built := installed_from(python, project.folder):
        facts = read_facts(built)
        dependencies.check_extras(project, needed.extras, facts)
    if unmet := verification.unmet_requirements(python, needed.requirements):
        raise HarnessError("\n".join(unmet))

    lines = requirement_files.required_lines(project.folder, needed.requirements)
    if facts:
        lines += facts.dependencies
    for group in needed.groups:
        lines += dependencies.group_requirements(project, group)
    others = [line for line in lines if requirement_name(line) not in (*TORCH_FAMILY, project.name)]
    for message in verification.unmet_requirements(python, others, needed.extras):
        session.warn(message)
