"""Choose the builds of torch and its companions, so that no later step can replace them.

An installer takes each package from whichever index has its newest version, so it will swap the
backend's torch for the default build when a pin or a companion leads there. The search here has it
resolve without installing, and narrows the versions until all of the family come from one index.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from accel_harness.errors import HarnessError
from accel_harness.sessions.indexes import LATEST, NIGHTLY, shown
from accel_harness.sessions.installers import Installer, InstallRequest, ResolutionError
from accel_harness.sessions.torch_packages import TORCH_ADD_ONS, TORCH_FAMILY

_OLDEST_SUPPORTED = "2.2"


@dataclass(frozen=True)
class Builds:
    """The exact versions of torch, and of the companions that the project needs, and their index."""

    index: str | None
    versions: Mapping[str, Version]
    obstacles: Sequence[str] = ()  # why the indexes that were tried first would not do

    def applied_to(self, request: InstallRequest) -> InstallRequest:
        """The same request, held to these builds."""
        if self.index:
            ignored = tuple(dict.fromkeys([*request.ignored_sources, *TORCH_FAMILY, *self.versions]))
            request = replace(request, torch_index=self.index, ignored_sources=ignored)
        return replace(request, pins=self.versions)


def wanted_versions(torch: str | None) -> SpecifierSet:
    """The versions that a value of the torch axis stands for."""
    if torch == NIGHTLY:
        return SpecifierSet(f">={_OLDEST_SUPPORTED}.dev0")
    if torch is None or torch == LATEST:
        return SpecifierSet(f">={_OLDEST_SUPPORTED}")
    if len(Version(torch).release) == 2:
        return SpecifierSet(f"=={torch}.*")
    return SpecifierSet(f"=={torch}")


def choose_builds(
    installer: Installer, request: InstallRequest, indexes: Sequence[str], torch: str | None
) -> Builds:
    """The newest torch that the request allows and one of the indexes has. A tie goes to the earlier."""
    wanted = wanted_versions(torch)
    candidates = list(indexes)
    ceiling = SpecifierSet()
    failures: list[str] = []
    while True:
        offer = best_offer(installer, candidates, wanted & ceiling)
        if offer is None:
            failures.append(_lacks_torch(candidates, wanted & ceiling))
            raise _no_builds(failures)
        index, version = offer
        try:
            found = _resolve_on(installer, request, index, version)
        except ResolutionError as error:
            failures.append(f"With {shown(index)}: {error}")
            candidates.remove(index)
            if not candidates:
                raise _no_builds(failures) from None
            continue
        if installer.newest(index, "torch", _same_release(found["torch"])) == found["torch"]:
            return Builds(index, {**family_in(found), **_add_ons_on(installer, index, found)}, failures)
        # The project holds torch to an older version, which this index lacks and another may have.
        failures.append(f"The project would take torch {found['torch'].public}, which {shown(index)} lacks.")
        ceiling = SpecifierSet(f"<={found['torch'].public}")


def family_in(versions: Mapping[str, Version]) -> dict[str, Version]:
    """Only torch and its companions."""
    return {name: versions[name] for name in TORCH_FAMILY if name in versions}


def best_offer(
    installer: Installer, indexes: Sequence[str], versions: SpecifierSet
) -> tuple[str, Version] | None:
    """The newest of these versions of torch that one of the indexes has, and the first index that has it."""
    offers = []
    for index in indexes:
        version = installer.newest(index, "torch", versions)
        if version:
            offers.append((index, version))
    return max(offers, key=lambda offer: Version(offer[1].public), default=None)


def _resolve_on(
    installer: Installer, request: InstallRequest, index: str, newest_torch: Version
) -> dict[str, Version]:
    """Resolve until all of the family come from the index, or torch is a release that the index lacks."""
    limits = {"torch": f"<={newest_torch.public}"}
    if newest_torch.is_prerelease:
        # An installer considers the nightly builds of a package only if a constraint names one.
        limits["torch"] += f",>={newest_torch.base_version}.dev0"
        limits.update(dict.fromkeys(TORCH_FAMILY[1:], ">=0.dev0"))
    pins: dict[str, Version] = {}
    while True:
        constraints = (*request.constraints, *(f"{name}{limit}" for name, limit in limits.items()))
        found = installer.resolve(Builds(index, pins).applied_to(replace(request, constraints=constraints)))
        if "torch" not in found:
            raise ResolutionError("the project names a file or URL for torch")
        if installer.newest(index, "torch", _same_release(found["torch"])) is None:
            return found
        nearest = _nearest_on(installer, index, family_in(found))
        if not nearest:
            return found
        before = (dict(limits), dict(pins))
        for name, offered in nearest.items():
            if offered.public == found[name].public:
                pins[name] = offered
            else:
                limits[name] = f"<={offered.public}"
        if (limits, pins) == before:
            raise ResolutionError(f"the installer takes {', '.join(nearest)} from another index")


def _nearest_on(installer: Installer, index: str, found: Mapping[str, Version]) -> dict[str, Version]:
    """For each package that came from elsewhere, the index's nearest version that is no newer."""
    nearest = {}
    for name, version in found.items():
        offered = installer.newest(index, name, SpecifierSet(f"<={version.public}"))
        if offered is None:
            raise ResolutionError(f"the project needs {name} {version} or older, which this index lacks")
        if offered != version:
            nearest[name] = offered
    return nearest


def _add_ons_on(installer: Installer, index: str, found: Mapping[str, Version]) -> dict[str, Version]:
    """The index's build of each add-on that the project needs, where it has one of that release."""
    builds = {}
    for name in TORCH_ADD_ONS:
        if name in found and (offered := installer.newest(index, name, _same_release(found[name]))):
            builds[name] = offered
    return builds


def _same_release(version: Version) -> SpecifierSet:
    return SpecifierSet(f"=={version.public}")


def _lacks_torch(indexes: Sequence[str], versions: SpecifierSet) -> str:
    return f"No torch{versions} for this Python was found at {shown(*indexes)}."


def _no_builds(failures: Sequence[str]) -> HarnessError:
    advice = (
        "Change the pin or the `torch` axis, or name an index with `torch-index` or HARNESS_TORCH_INDEX "
        "(empty for the installer's own)."
    )
    heading = "cannot install the project with this backend's build of torch."
    return HarnessError("\n".join([heading, *failures, advice]))
