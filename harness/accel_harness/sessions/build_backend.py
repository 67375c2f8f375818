"""A project's name, extras and requirements: from pyproject.toml, or else from its build backend."""

from __future__ import annotations

import ast
import contextlib
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from accel_harness.errors import HarnessError
from accel_harness.sessions import poetry
from accel_harness.sessions.package_sources import names_with_source
from accel_harness.sessions.project import Project

_USUAL_BUILD_REQUIREMENTS = ("setuptools", "wheel")


@dataclass(frozen=True)
class PackageFacts:
    """Names are normalized. `requires_python` is empty if any Python will do."""

    name: str = ""
    extras: tuple[str, ...] = ()
    requires_python: str = ""
    dependencies: tuple[str, ...] = ()  # may hold those of the extras too, each with its marker


def package_facts(project: Project) -> PackageFacts:
    """The facts, at the cost of running setup.py where there is no other way to them."""
    return stated_facts(project) or _ask_backend(project)


def build_requirements(project: Project) -> list[str]:
    """What must be installed before its build backend can start."""
    return list(project.table("build-system").get("requires", _USUAL_BUILD_REQUIREMENTS))


def builds_with_torch(project: Project) -> bool:
    """Whether its build uses torch, as that of a C++ or CUDA extension does."""
    if not project.is_installable:
        return False
    return "torch" in map(requirement_name, build_requirements(project)) or _setup_imports_torch(project)


def further_build_requirements(project: Project, python: Path) -> list[str]:
    """What else its backend wants for an editable build, from a Python that has the build requirements."""
    import build
    from pyproject_hooks import quiet_subprocess_runner

    # If the backend fails here it fails in the build too, where the installer shows all that it says.
    with contextlib.suppress(HarnessError), _backend_call(project):
        builder = build.ProjectBuilder(project.folder, str(python), runner=quiet_subprocess_runner)
        return sorted(builder.get_requires_for_build("editable"))
    return []


def facts_with(project: Project, python: Path) -> PackageFacts:
    """The facts, from a Python that already has the build requirements."""
    import build
    from pyproject_hooks import quiet_subprocess_runner

    if facts := stated_facts(project):
        return facts
    with _backend_call(project) as output:
        builder = build.ProjectBuilder(project.folder, str(python), runner=quiet_subprocess_runner)
        return _facts_at(builder.metadata_path(output))


def stated_facts(project: Project) -> PackageFacts | None:
    """The facts as pyproject.toml states them. None if only the build backend knows them."""
    if poetry.is_used(project):
        dependencies = tuple(poetry.group_requirements(project, poetry.MAIN_GROUP))
        return PackageFacts(
            project.name, poetry.extras(project), poetry.requires_python(project), dependencies
        )
    table = project.table("project")
    is_dynamic = not table or {"optional-dependencies", "requires-python"} & set(table.get("dynamic", ()))
    if is_dynamic and project.is_installable:
        return None
    extras = tuple(map(canonicalize_name, project.table("project", "optional-dependencies")))
    return PackageFacts(
        project.name, extras, table.get("requires-python", ""), tuple(table.get("dependencies", ()))
    )


def read_facts(distribution: metadata.Distribution) -> PackageFacts:
    """The facts of a built or installed package."""
    fields = distribution.metadata
    return PackageFacts(
        name=canonicalize_name(fields["Name"]),
        extras=tuple(map(canonicalize_name, fields.get_all("Provides-Extra") or ())),
        requires_python=",".join(fields.get_all("Requires-Python") or ()),
        dependencies=tuple(distribution.requires or ()),
    )


def requirement_name(text: str) -> str | None:
    """The normalized name in a requirement. None for an option, a path or a URL."""
    try:
        return canonicalize_name(Requirement(text).name)
    except InvalidRequirement:
        return None


def _setup_imports_torch(project: Project) -> bool:
    try:
        script = ast.parse((project.folder / "setup.py").read_bytes())
    except (OSError, SyntaxError, ValueError):  # The build will say what is wrong with it.
        return False
    modules = []
    for node in ast.walk(script):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules.append(node.module)
    return any(module.partition(".")[0] == "torch" for module in modules)


def _ask_backend(project: Project) -> PackageFacts:
    import build
    import build.env
    from pyproject_hooks import quiet_subprocess_runner

    with _backend_call(project) as output:
        builder = build.ProjectBuilder(project.folder, runner=quiet_subprocess_runner)
        if not any(any(build.check_dependency(each)) for each in builder.build_system_requires):
            # The backend is installed here, which saves seconds if it needs nothing else.
            with contextlib.suppress(build.BuildBackendException):
                return _facts_at(builder.metadata_path(output))
        names = set(map(requirement_name, builder.build_system_requires))
        if "torch" in names:
            raise _cannot_ask(project, "it would first download a torch of its own")
        if sourced := sorted(names_with_source(project).intersection(names)):
            raise _cannot_ask(project, f"pip would not take {sourced[0]} from the project's source for it")
        with build.env.DefaultIsolatedEnv() as isolated:
            builder = build.ProjectBuilder.from_isolated_env(
                isolated, project.folder, runner=quiet_subprocess_runner
            )
            isolated.install(builder.build_system_requires)
            isolated.install(builder.get_requires_for_build("wheel"))
            return _facts_at(builder.metadata_path(output))


@contextlib.contextmanager
def _backend_call(project: Project) -> Iterator[str]:
    """Give the backend a folder to write in, and turn its failure into a message."""
    import build

    try:
        with tempfile.TemporaryDirectory() as output, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The backend's are repeated here, and are for a real build.
            yield output
    except build.BuildBackendException as error:
        raise _cannot_ask(project, _last_line(error.exception)) from None
    except (build.BuildException, build.FailedProcessError, subprocess.CalledProcessError) as error:
        raise _cannot_ask(project, _last_line(error)) from None


def _facts_at(dist_info: str) -> PackageFacts:
    return read_facts(metadata.PathDistribution(Path(dist_info)))


def _last_line(error: Exception) -> str:
    if isinstance(error, subprocess.CalledProcessError) and (output := error.stderr or error.output):
        return str(output.decode(errors="replace").strip().rpartition("\n")[2])
    return str(error)


def _cannot_ask(project: Project, why: str) -> HarnessError:
    return HarnessError(
        f"cannot ask the build backend of {project.folder} for its extras ({why}); "
        "name what the tests need with `extras`, `groups` or `requirements` in [tool.harness.ci]"
    )
