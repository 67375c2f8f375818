"""Ask a Python what it is, and which torch it has, without importing torch."""

from __future__ import annotations

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

from accel_harness.errors import HarnessError
from accel_harness.hardware.build import TorchBuild, parse_build

_QUERY = """
import sys
sys.path = [folder for folder in sys.path if folder]
import importlib.util, json, platform, sysconfig
torch = importlib.util.find_spec("torch")
print(json.dumps({
    "version": "%d.%d" % sys.version_info[:2] + ("t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""),
    "installation": sys.base_prefix + " " + sys.version,
    "site": sysconfig.get_path("purelib"),
    "torch": torch and torch.origin,
    "markers": {
        "python_version": "%d.%d" % sys.version_info[:2],
        "python_full_version": platform.python_version(),
        "platform_machine": platform.machine(),
        "platform_python_implementation": platform.python_implementation(),
        "implementation_name": sys.implementation.name,
    },
}))
"""


@dataclass(frozen=True)
class Interpreter:
    """One Python, as it was when it was asked."""

    path: Path
    version: str  # as in a declaration: "3.12", "3.13t"
    installation: str  # the same for every virtual environment that is made from one Python
    site_packages: Path
    torch: TorchBuild | None
    markers: Mapping[str, str] = field(default_factory=dict)  # those that may differ from this Python's

    @classmethod
    def ask(cls, path: Path) -> Interpreter:
        """Start the Python at this path, and read its answers."""
        done = subprocess.run([path, "-c", _QUERY], capture_output=True, text=True, check=False)
        if done.returncode:
            raise HarnessError(f"{path} does not run: {done.stderr.strip()}")
        answers = json.loads(done.stdout.splitlines()[-1])
        torch = None
        if answers["torch"] and (source := Path(answers["torch"]).with_name("version.py")).is_file():
            torch = parse_build(source.read_text(encoding="utf-8"))
        return cls(
            path,
            answers["version"],
            answers["installation"],
            Path(answers["site"]),
            torch,
            answers["markers"],
        )

    def distributions(self) -> dict[str, metadata.Distribution]:
        """What is installed now, by normalized name."""
        found: dict[str, metadata.Distribution] = {}
        for folder in self.site_packages.glob("*.dist-info"):
            found[canonicalize_name(folder.stem.partition("-")[0])] = metadata.PathDistribution(folder)
        return found

    def versions(self) -> dict[str, str]:
        """The version of each installed package, by normalized name."""
        return {name: distribution.version for name, distribution in self.distributions().items()}


def python_without_venv() -> Path:
    """nox's own Python if it has torch, or else (under pipx, say) the next one on PATH."""
    own = Path(sys.executable)
    if importlib.util.find_spec("torch"):
        return own
    other_folders = [folder for folder in os.get_exec_path() if Path(folder) != own.parent]
    return Path(shutil.which("python", path=os.pathsep.join(other_folders)) or own)
