"""What the plugin costs, against pytest without it. Exits 1 if a ratio is over its limit.

python benchmarks/overhead.py [ROUNDS]
"""

import sys
import tempfile
from pathlib import Path

from measure import Command, side_by_side, verdict

BACKENDS = ["cpu", "cuda", "rocm", "mps", "xpu"]
# The rivals of the harness's `device` and `mode`.
PARAMETRIZE = """
import pytest, torch
pytestmark = [
    pytest.mark.parametrize("device", [torch.device("cpu")], ids=["cpu"]),
    pytest.mark.parametrize("mode", ["eager"]),
]
"""
SKIPIF = f"""
import pytest, torch

def param(name):
    absent = pytest.mark.skipif(name != "cpu", reason=f"no {{name}}")
    return pytest.param(name, marks=absent)

@pytest.fixture(params=map(param, {BACKENDS}))
def device(request):
    return torch.device(request.param)
"""


def suite(folder: Path, tests: int, arguments: str, *, header: str = "", **files: str) -> Path:
    folder.mkdir()
    body = "".join(f"def test_{number}({arguments}): pass\n" for number in range(100))
    for module in range(tests // 100):
        (folder / f"test_{module}.py").write_text(header + body)
    (folder / "pyproject.toml").write_text(files.get("pyproject", ""))
    (folder / "conftest.py").write_text(files.get("conftest", ""))
    return folder


def pytest(folder: Path, expect: str, *, harness: bool) -> Command:
    # With no other plugin loaded, the harness's share of the start-up is at its largest.
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "CUDA_VISIBLE_DEVICES": "-1", "PYTHONDONTWRITEBYTECODE": ""}
    return Command([sys.executable, "-m", "pytest", "-q", *["-pharness"] * harness], folder, expect, env)


def main(root: Path, rounds: int) -> bool:
    plain = suite(root / "plain", 100, "")
    ours, theirs = side_by_side(
        [pytest(plain, "100 passed", harness=on) for on in (True, False)], rounds * 10
    )
    held = [verdict("100 tests that do not use the harness", ours.seconds, theirs.seconds, "s", 1.10)]

    one_case = '[tool.harness]\nbackends = "cpu"\nmodes = "eager"'
    declared = suite(root / "declared", 10_000, "device, mode", header="import torch\n", pyproject=one_case)
    by_hand = suite(root / "parametrize", 10_000, "device, mode", header=PARAMETRIZE)
    pair = [pytest(declared, "10000 passed", harness=True), pytest(by_hand, "10000 passed", harness=False)]
    ours, theirs = side_by_side(pair, rounds)
    held.append(verdict("10,000 passing cases, against parametrize", ours.seconds, theirs.seconds, "s", 1.15))

    suppressed = suite(root / "suppressed", 2_000, "device", header="import torch\n")
    skipped = suite(root / "skipif", 2_000, "device", header="import torch\n", conftest=SKIPIF)
    pair = [
        pytest(suppressed, "2000 passed, 8000 suppressed", harness=True),
        pytest(skipped, "2000 passed, 8000 skipped", harness=False),
    ]
    ours, theirs = side_by_side(pair, rounds)
    held.append(
        verdict("10,000 cases, 80% suppressed, against skipif", ours.seconds, theirs.seconds, "s", 0.85)
    )
    held.append(verdict("the same, peak memory", ours.megabytes, theirs.megabytes, "MB", 1.10))
    return all(held)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 3))
