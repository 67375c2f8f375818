"""A user's project in a temporary folder, and the real commands run on it in their own processes."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from support import warm_python
from support.machine import FakeMachine

REPOSITORY = Path(__file__).parents[2]
_INHERITED_SETTINGS = re.compile(
    r"CI$|(ACTIONS|CODECOV|COVERAGE|GITHUB|HARNESS|PYTEST|NOX)_|GIT_(DIR|INDEX|WORK)|FORCE_COLOR|PY_COLORS"
    r"|.*_VISIBLE_DEVICES|ZE_AFFINITY_MASK|PYTHONDONTWRITEBYTECODE"
    r"|TORCHINDUCTOR_CACHE_DIR|TRITON_CACHE_DIR"  # torch sets these in a worker that has compiled
)
_STATUS = "PASSED|FAILED|ERROR|SKIPPED|SUPPRESSED|XFAIL"
_NO_AUTOLOAD = "PYTEST_DISABLE_PLUGIN_AUTOLOAD"

# What `Project.pytest` and `Project.harness` find imported already. `Project.run` starts from nothing.
_PYTEST_MODULES = (
    *("pytest", "coverage", "execnet", "doctest", "pdb", "unittest", "xml.etree.ElementTree"),
    *("accel_harness.plugin.wiring", "accel_harness.plugin.output.recorder"),
    *("accel_harness.plugin.marks", "accel_harness.plugin.isolation.child", "accel_harness.hardware.nvidia"),
    *("email.parser", "_pytest.junitxml", "_pytest.skipping", "_pytest.unittest"),
)
_COMMAND_MODULES = tuple(f"accel_harness.commands.{name}" for name in ("report", "patch", "init", "matrix"))


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    @property
    def outcomes(self):
        """From `pytest -v`: each case's status in lower case, by its id without the file, in order."""
        serial = re.findall(rf"^\S+\.py::(.+?) ({_STATUS})\b", self.out, re.MULTILINE)
        parallel = re.findall(rf"^\[\w+\] \[ *\d+%\] ({_STATUS}) \S+\.py::(.+?) *$", self.out, re.MULTILINE)
        return {case: status.lower() for case, status in [*serial, *map(reversed, parallel)]}

    def cases(self, status):
        return [case for case, found in self.outcomes.items() if found == status]

    @property
    def closing_line(self):
        return re.sub(r" in [\d.]+s.*", "", self.out.strip().splitlines()[-1].strip("= "))

    def refused(self, status, *words):
        """Assert a clear error: this status, these words, and no traceback."""
        assert self.status == status, self.text
        for word in words:
            assert word in self.text
        assert not re.search(r"Traceback|INTERNALERROR|accel_harness[/\\]", self.text), self.text

    def passed(self):
        assert self.status == 0, self.text
        return self

    def __repr__(self):
        return f"<exit {self.status}\n{self.text}>"


class Project:
    def __init__(self, folder, machine):
        self.path = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.machine = machine if isinstance(machine, FakeMachine) else FakeMachine(machine)
        self.env = {key: value for key, value in os.environ.items() if not _INHERITED_SETTINGS.match(key)}
        self.env |= {
            "PATH": os.pathsep.join(
                [str(self.machine.bin), str(Path(sys.executable).parent), os.environ["PATH"]]
            ),
            "PYTHONPATH": os.pathsep.join(
                filter(None, [str(self.machine.site), os.environ.get("PYTHONPATH")])
            ),
            "COLUMNS": "200",
            "HARNESS_TORCH_INDEX": "",  # no test may ask PyTorch's index
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_AUTHOR_NAME": "test",
            "GIT_AUTHOR_EMAIL": "test@example.com",
            "GIT_COMMITTER_NAME": "test",
            "GIT_COMMITTER_EMAIL": "test@example.com",
        }

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # Python would take an edit within the same second for none, if it keeps the size.
        shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
        path.write_bytes(textwrap.dedent(text).lstrip("\n").encode())
        return path

    def tests(self, text, name="test_it.py"):
        return self.write(name, "import pytest\nfrom accel_harness import *\n" + textwrap.dedent(text))

    def declare(self, text=""):
        return self.write("pyproject.toml", "[tool.harness]\n" + textwrap.dedent(text))

    def run(self, *command, env=None, cwd="."):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.path / cwd,
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
            errors="replace",
            stdin=subprocess.DEVNULL,
            timeout=600,
            check=False,
        )
        return Ran(done.returncode, done.stdout, done.stderr)

    def pytest_command(self, *arguments):
        """For a test that needs pytest to start from nothing."""
        return [
            "env",
            f"{_NO_AUTOLOAD}=1",
            sys.executable,
            "-m",
            "pytest",
            *_plugins_for(arguments),
            *arguments,
        ]

    def pytest(self, *arguments, **options):
        return self._warm_pytest("-v", *arguments, **options)

    def ids(self, *arguments, **options):
        ran = self._warm_pytest("--collect-only", "-q", *arguments, **options).passed()
        return [line.partition("::")[2] for line in ran.out.splitlines() if "::" in line]

    def harness(self, *arguments, **options):
        return self._warm("accel_harness", arguments, _COMMAND_MODULES, imports_from_cwd=False, **options)

    def _warm_pytest(self, *arguments, env=None, cwd="."):
        env = {_NO_AUTOLOAD: "1", **(env or {})}
        preloaded = _PYTEST_MODULES
        # simcuda must come before torch, and a faked machine has a torch of its own.
        if not any(self.machine.site.iterdir()) and "simcuda" not in str([arguments, self.env | env]):
            preloaded += ("torch",)
        arguments = [*_plugins_for(arguments), *arguments]
        return self._warm("pytest", arguments, preloaded, imports_from_cwd=True, env=env, cwd=cwd)

    def _warm(self, module, arguments, preloaded, imports_from_cwd, env=None, cwd="."):
        ended = warm_python.run_module(
            module,
            list(map(str, arguments)),
            preloaded=preloaded,
            cwd=self.path / cwd,
            env={name: str(value) for name, value in (self.env | (env or {})).items()},
            imports_from_cwd=imports_from_cwd,
            timeout=600,
        )
        return Ran(*ended)

    def nox(self, *arguments, **options):
        return self.run(sys.executable, "-m", "nox", *arguments, **options)

    def git(self, *arguments):
        return self.run("git", *arguments).passed().out.strip()

    def commit(self):
        if not (self.path / ".git").exists():
            self.git("init", "-q", "-b", "main")
            self.write(".git/info/exclude", "out*/\n__pycache__/\n.coverage*\n.nox/\nharness-results/\n")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "work")
        return self.git("rev-parse", "HEAD")

    def record(self, folder="out"):
        """The lines of the only record in a folder."""
        [path] = (self.path / folder).glob("*.jsonl")
        return [json.loads(line) for line in path.read_text().splitlines()]


def _plugins_for(arguments):
    """Only the plugins that the arguments call for are loaded, which halves the time to start."""
    words = " ".join(map(str, arguments))
    options = ["-pharness"]
    if "--cov" in words:
        options.append("-ppytest_cov")
    if re.search(r"(^| )(-n|--tx)", words):
        options.append("-pxdist")
    return options
