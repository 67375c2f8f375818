"""CPU time of some of optimi's Triton cases on simcuda, against an earlier harness, side by side.

python benchmarks/triton_kernels.py OPTIMI_CHECKOUT EARLIER_HARNESS_CHECKOUT

optimi is github.com/warner-benjamin/optimi at 17a3d54, and its tests need pytest-xdist. A first round fills
Triton's cache. Exits 1 if this checkout takes more than a third of the earlier one's time.
"""

import argparse
import sys
from pathlib import Path

from measure import Command, side_by_side, verdict

PYTEST = (sys.executable, "-m", "pytest", "-q", "--tb=short", "--color=no", "-p", "no:cacheprovider")
CASES = [
    f"tests/test_optimizers.py::test_normal[gpu-256x256-triton-{dtype}-gpu-adamw_base]"
    for dtype in ("float32", "bfloat16")
]


def run_cases(optimi: Path, harness: Path) -> Command:
    arguments = [*PYTEST, "--harness-backends", "simcuda", *CASES]
    return Command(
        arguments, optimi, f"{len(CASES)} passed", {"PYTHONPATH": str(harness.resolve() / "harness")}
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("optimi", type=Path)
    parser.add_argument("earlier", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    checkouts = (Path(__file__).parents[1], options.earlier)
    ours, earlier = side_by_side([run_cases(options.optimi, each) for each in checkouts], options.rounds)
    is_within = verdict(f"{len(CASES)} of optimi's Triton cases", ours.seconds, earlier.seconds, "s", 1 / 3)
    return 0 if is_within else 1


if __name__ == "__main__":
    sys.exit(main())
