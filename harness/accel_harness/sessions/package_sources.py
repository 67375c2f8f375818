"""Where a project takes packages from, other than the default index, by uv's, Poetry's or PDM's tables.

pip reads none of these, and would install whatever has the same name on the default index. uv reads
its own, and is told the others.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from packaging.utils import canonicalize_name

from accel_harness.errors import HarnessError
from accel_harness.sessions import poetry, uv_settings
from accel_harness.sessions.indexes import PYTORCH
from accel_harness.sessions.origin import DISTRIBUTION
from accel_harness.sessions.project import Project
from accel_harness.sessions.torch_packages import TORCH_FAMILY, without_build_tag


def why_pip_cannot_install(project: Project) -> str | None:
    """What the project says that pip would not follow, if anything."""
    for name, source in uv_sources(project).items():
        # The session itself places torch, the harness and a workspace's members.
        if name not in (*TORCH_FAMILY, DISTRIBUTION) and source != {"workspace": True}:
            return f"[tool.uv.sources] says where {name} comes from"
    if any(map(_is_not_pytorchs, uv_settings.read(project).general_indexes)) or priority_indexes(project):
        return "the project has an index of its own"
    for dependency in poetry.with_own_source(project):
        if dependency.name not in TORCH_FAMILY or _has_build_tag(dependency):
            return f"[tool.poetry] says where {dependency.name} comes from"
    return None


def uv_sources(project: Project) -> dict[str, Any]:
    """[tool.uv.sources] by normalized name, with those that it inherits from its workspace."""
    root = Project.at(project.uv_workspace()[0])
    sources = {**root.table("tool", "uv", "sources"), **project.table("tool", "uv", "sources")}
    return {canonicalize_name(name): source for name, source in sources.items()}


def names_with_source(project: Project) -> set[str]:
    """The packages to which uv's or Poetry's table gives a source of their own."""
    return {*uv_sources(project), *(dependency.name for dependency in poetry.with_own_source(project))}


def priority_indexes(project: Project) -> list[str]:
    """Poetry's primary sources and PDM's sources, which come before the default index."""
    urls = []
    for source in project.table("tool", "poetry").get("source", ()):
        if source.get("priority", "primary") in ("primary", "default") and not source.get("secondary"):
            urls.append(source.get("url", ""))
    for source in project.table("tool", "pdm").get("source", ()):
        if source.get("type", "index") == "index":
            urls.append(os.path.expandvars(source.get("url", "")))
    return [url for url in urls if url and _is_not_pytorchs(url)]


def poetry_sources_for_uv(
    project: Project, group: str, extras: Sequence[str] = ()
) -> Mapping[str, Any] | None:
    """A pyproject.toml in uv's terms for a group's packages to which Poetry gives a source, if any."""
    dependencies = poetry.with_own_source(project, [group], extras)
    if not dependencies:
        return None
    urls = {each.get("name"): each.get("url") for each in project.table("tool", "poetry").get("source", ())}
    sources: dict[str, list[dict[str, str]]] = {}
    indexes = {}
    for dependency in dependencies:
        if dependency.index is None:
            continue
        if not urls.get(dependency.index):
            raise HarnessError(
                f"{project.folder / 'pyproject.toml'}: {dependency.name} has the source "
                f"{dependency.index!r}, and [[tool.poetry.source]] gives no URL for it"
            )
        index: str = canonicalize_name(dependency.index)
        indexes[index] = {"name": index, "url": urls[dependency.index], "explicit": True}
        source = {"index": index}
        if marker := dependency.marker:
            source["marker"] = marker
        if source not in sources.setdefault(dependency.name, []):
            sources[dependency.name].append(source)
    requirements = [dependency.requirement for dependency in dependencies]
    return {
        "project": {
            "name": f"poetry-{canonicalize_name(group)}",
            "version": "0",
            "dependencies": requirements,
        },
        "tool": {"uv": {"sources": sources, "index": list(indexes.values())}},
    }


def poetry_torch_overrides(project: Project, names: Collection[str]) -> list[str]:
    """Poetry's pins of these packages to one build, such as 2.8.0+cu126, as pins of the release."""
    overrides = []
    for dependency in poetry.with_own_source(project):
        if dependency.name in names and _has_build_tag(dependency):
            overrides.append(without_build_tag(dependency.requirement))
    return overrides


def _has_build_tag(dependency: poetry.SourcedDependency) -> bool:
    return (
        dependency.index is not None and without_build_tag(dependency.requirement) != dependency.requirement
    )


def _is_not_pytorchs(url: str) -> bool:
    return not url.startswith(PYTORCH)
