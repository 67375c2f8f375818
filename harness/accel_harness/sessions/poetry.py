"""Poetry's own tables, as standard requirements. poetry-core does the reading."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from accel_harness.errors import HarnessError
from accel_harness.sessions.project import Project

if TYPE_CHECKING:
    from poetry.core.packages.project_package import ProjectPackage

MAIN_GROUP = "main"


@dataclass(frozen=True)
class SourcedDependency:
    """A dependency that comes from a named source, or from a URL or a folder."""

    name: str
    requirement: str
    index: str | None  # the source's name; None where the requirement holds a URL

    @property
    def marker(self) -> str:
        """The environment marker of the requirement, or an empty string."""
        return self.requirement.partition(" ; ")[2]


def is_used(project: Project) -> bool:
    """Whether [tool.poetry] says anything about dependencies."""
    keys = project.table("tool", "poetry").keys()
    return bool(keys & {"dependencies", "dev-dependencies", "extras", "group"})


def groups(project: Project) -> list[str]:
    """The names of its groups."""
    names = list(project.table("tool", "poetry", "group"))
    if project.table("tool", "poetry", "dev-dependencies"):
        names.append("dev")
    return names


def extras(project: Project) -> tuple[str, ...]:
    """The names of its extras."""
    return tuple(_package(project).extras)


def requires_python(project: Project) -> str:
    """The Pythons that it supports, as a standard specifier."""
    from poetry.core.version.helpers import format_python_constraint

    constraint = _package(project).python_constraint
    if constraint.is_any():
        return ""
    return format_python_constraint(constraint)


def group_requirements(project: Project, group: str) -> list[str]:
    """The requirements of one group, without those that only an extra brings."""
    dependencies = _package(project).dependency_group(group).dependencies
    return [each.to_pep_508() for each in dependencies if not each.is_optional()]


def extra_requirements(project: Project, extra: str) -> list[str]:
    """The requirements of one extra."""
    dependencies = _package(project).extras[canonicalize_name(extra)]
    return [each.to_pep_508(with_extras=False) for each in dependencies]


def with_own_source(
    project: Project, group_names: Sequence[str] | None = None, extra_names: Sequence[str] | None = None
) -> list[SourcedDependency]:
    """The dependencies whose source a standard requirement does not tell. None stands for all names."""
    if not is_used(project):
        return []
    package = _package(project)
    names = package.dependency_group_names(include_optional=True)
    if group_names is not None:
        names &= set(map(canonicalize_name, group_names))
    wanted_extras = set(map(canonicalize_name, package.extras if extra_names is None else extra_names))
    found = []
    for name in sorted(names):
        group = package.dependency_group(name)
        with_url = {each.name for each in group.dependencies if each.is_direct_origin()}
        for each in group.dependencies_for_locking:
            if each.is_optional() and wanted_extras.isdisjoint(each.in_extras):
                continue
            requirement = each.to_pep_508(with_extras=False)
            if each.source_name and each.source_name.lower() != "pypi":
                found.append(SourcedDependency(each.name, requirement, each.source_name))
            elif each.is_direct_origin() and each.name not in with_url:
                found.append(SourcedDependency(each.name, requirement, None))
    return found


def _package(project: Project) -> ProjectPackage:
    from poetry.core.exceptions import PoetryCoreError
    from poetry.core.factory import Factory

    try:
        return Factory().create_poetry(project.folder).package
    except (PoetryCoreError, RuntimeError, ValueError) as error:
        raise HarnessError(f"{project.folder / 'pyproject.toml'}: {str(error).strip()}") from None
