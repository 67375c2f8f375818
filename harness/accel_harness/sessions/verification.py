"""Check that a new environment holds what was asked for, since an installer's settings can overrule that."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence

import nox
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from accel_harness.errors import HarnessError
from accel_harness.hardware.backend import Backend
from accel_harness.sessions.interpreter import Interpreter
from accel_harness.sessions.torch_builds import wanted_versions
from accel_harness.sessions.torch_packages import TORCH_FAMILY

_BACKEND_IN_TAG = re.compile(r"cpu|xpu|cu\d+|rocm[\d.]*\d")


def check_torch(python: Interpreter, torch: str | None, pins: Mapping[str, Version]) -> None:
    """Refuse a torch that is not the job's value of the torch axis, or not the build that was chosen."""
    installed = python.versions()
    wanted = wanted_versions(torch)
    if "torch" not in installed or not wanted.contains(installed["torch"], prereleases=True):
        raise HarnessError(_overruled(f"torch{wanted}", "torch", installed))
    for name, version in pins.items():
        if name in installed and Version(installed[name]) != version:
            raise HarnessError(_overruled(f"{name}=={version}", name, installed))


def unmet_requirements(python: Interpreter, lines: Iterable[str], extras: Sequence[str] = ()) -> list[str]:
    """A message for each line that names a package, applies to this Python, and is not met."""
    installed = python.versions()
    messages = []
    for line in lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:  # An option, a path or a URL.
            continue
        if not _applies(requirement, python, extras):
            continue
        name = canonicalize_name(requirement.name)
        if name not in installed or not requirement.specifier.contains(installed[name], prereleases=True):
            messages.append(_overruled(f"{name}{requirement.specifier}", name, installed))
    return list(dict.fromkeys(messages))


def check_builds(session: nox.Session, python: Interpreter, backend: Backend) -> None:
    """Refuse a torch that cannot drive the backend, and name each package that was built for another."""
    advice = (
        f"name an index that has the right builds with torch-index in [tool.harness.backend.{backend.name}], "
        "or with HARNESS_TORCH_INDEX"
    )
    # A simulator's needs are for pytest to explain, as the environment is still right for cpu.
    if backend.real and python.torch and backend.check_build(python.torch):
        raise HarnessError(f"the installer took {python.torch}, which cannot drive {backend.name}; {advice}")
    versions = python.versions()
    torch_tag = _backend_tag(versions["torch"])
    for name, version in versions.items():
        tag = _backend_tag(version)
        misfit = f"{name} {version} does not fit torch {versions['torch']}"
        if name not in TORCH_FAMILY[1:]:
            if tag and torch_tag and tag != torch_tag:
                session.warn(f"{misfit}, by its version.")
        # A build without a tag may be for any toolkit, so only a try can tell.
        elif (tag is None or tag != torch_tag) and (cause := _import_error(python, name)):
            if tag != torch_tag:
                raise HarnessError(f"{misfit} ({cause}); {advice}")
            session.warn(f"{misfit} ({cause}).")


def _applies(requirement: Requirement, python: Interpreter, extras: Sequence[str]) -> bool:
    marker = requirement.marker
    if marker is None:
        return True
    try:
        return any(marker.evaluate({**python.markers, "extra": extra}) for extra in ("", *extras))
    except ValueError:  # Such as `platform_release >= "20"` on Linux, where that is no version.
        return False


def _overruled(asked: str, name: str, installed: Mapping[str, str]) -> str:
    found = f"{name} {installed[name]}" if name in installed else f"no {name}"
    return f"{asked} was asked for, but the environment has {found}; see the installer's overrides"


def _backend_tag(version: str) -> str | None:
    """`cu126` for 2.8.0+cu126, and for 2.1.2+pt28cu126."""
    found = _BACKEND_IN_TAG.search(version.partition("+")[2])
    return found and found[0]


def _import_error(python: Interpreter, module: str) -> str | None:
    done = subprocess.run([python.path, "-I", "-c", f"import {module}"], capture_output=True, check=False)
    if done.returncode == 0:
        return None
    return done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "its import crashes"
