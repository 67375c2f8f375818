"""Say why a job for the `latest` or `nightly` torch has got an older one."""

from __future__ import annotations

from packaging.version import Version

from accel_harness.sessions.indexes import LATEST, TorchIndexes, shown
from accel_harness.sessions.installers import Installer
from accel_harness.sessions.interpreter import Interpreter
from accel_harness.sessions.torch_builds import Builds, best_offer, wanted_versions


def why_not_latest(
    installer: Installer, python: Interpreter, indexes: TorchIndexes, builds: Builds
) -> str | None:
    """Name each thing that holds the installed torch back: the project, the indexes, or the Python."""
    installed = python.versions()["torch"]
    releases = wanted_versions(LATEST)
    latest = _public(Version(installed))
    causes: list[str] = []

    default = installer.newest(None, "torch", releases)
    offered = default
    if builds.index and (offer := best_offer(installer, indexes.urls, releases)):
        offered = offer[1]
    if offered and _public(offered) > latest:
        latest = _public(offered)
        causes += builds.obstacles or [f"The project's requirements or constraints rule out {latest}."]
    if default and _public(default) > latest:
        causes.append(f"This backend's indexes for this machine end at {latest}: {shown(*indexes.urls)}.")
        latest = _public(default)

    major, minor = Version(python.markers["python_version"]).release
    for_next_python = installer.newest(None, "torch", releases, f"{major}.{minor + 1}")
    if for_next_python and _public(for_next_python) > latest:
        causes.append(f"There is none after {latest} for Python {python.version}.")
        latest = _public(for_next_python)
    if not causes:
        return None
    return " ".join([f"The latest torch is {latest}, but this job has {installed}.", *causes])


def _public(version: Version) -> Version:
    return Version(version.public)
