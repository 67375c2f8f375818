"""The private names of torch that simcuda depends on."""

from pathlib import Path

from accel_harness.sim.facts.releases import Release, read_rows

_FOLDER = Path(__file__).parent


def cuda_functions(release: Release) -> set[str]:
    """The functions of `torch._C` that only a CUDA build of this release has."""
    names = set()
    for row in read_rows(_FOLDER / "cuda_functions.toml", release)["cuda_functions"]:
        names.update(row["names"].split())
    return names
