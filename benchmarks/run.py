"""What `harness run` adds to a command, once simcuda's shim is built. Exits 1 if over 0.3 s of CPU time.

python benchmarks/run.py
"""

import sys
import tempfile
from pathlib import Path

from measure import Command, side_by_side, verdict

ALLOWED_SECONDS = 0.3


def main(folder: Path) -> bool:
    (folder / "pyproject.toml").write_text('[tool.harness]\nbackends = ["cpu", "simcuda"]\n')
    python = [sys.executable, "-c", "pass"]
    harness = [str(Path(sys.executable).with_name("harness")), "run", "--", *python]
    commands = [Command(harness, folder, "allocated nothing on simcuda"), Command(python, folder, "")]
    ours, plain = side_by_side(commands, rounds=9)
    what = "added by `harness run`, against its allowance"
    return verdict(what, ours.seconds - plain.seconds, ALLOWED_SECONDS, "s", 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch)))
