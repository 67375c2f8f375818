"""Compiling the shim, once for each version of its source and each build of torch. Imports no torch."""

import hashlib
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from accel_harness.sim.cuda import real_driver
from accel_harness.sim.exceptions import Unavailable

CACHE_VARIABLE = "HARNESS_CACHE_DIR"
OLDEST_TORCH = (2, 11)
NEWEST_TORCH = (2, 16)
SUPPORTED_TORCH = "torch {}.{} to {}.{}".format(*OLDEST_TORCH, *NEWEST_TORCH)
TRY_A_TESTED_TORCH = f"It supports {SUPPORTED_TORCH}; install one of those, or leave simcuda out."
SOURCES = Path(__file__).with_name("shim")
FLAGS = (
    *("-std=c++20", "-O2", "-Wall", "-Wextra", "-shared", "-fPIC", "-fvisibility-inlines-hidden"),
    *("-fno-plt", "-Wl,-Bsymbolic-functions"),  # direct calls make a small op some 6% quicker
    "-DNDEBUG",  # as torch is built. Its headers would otherwise refuse things that its releases allow.
)


@dataclass(frozen=True)
class BuiltShim:
    """One build's files."""

    folder: Path

    @property
    def library(self) -> Path:
        """The shim itself."""
        return self.folder / "shim.so"

    @property
    def no_driver(self) -> Path:
        """The library that takes the place of NVIDIA's driver."""
        return self.folder / "no_driver.so"

    @property
    def driver_folder(self) -> Path:
        """A folder for the loader's search path, in which the driver's names lead to `no_driver`."""
        return self.folder / "driver"

    @property
    def checksum(self) -> Path:
        """The file that a build writes last, with the checksum of its libraries."""
        return self.folder / "checksum"

    @property
    def self_tested(self) -> Path:
        """An empty file, which says that this build has passed the self-test."""
        return self.folder / "self-tested"

    def is_intact(self) -> bool:
        """Whether the libraries are as they were built. Loading a truncated one would crash Python."""
        try:
            return self.checksum.read_bytes() == self.compute_checksum()
        except OSError:
            return False

    def compute_checksum(self) -> bytes:
        """The checksum of the libraries as they are now."""
        digest = hashlib.sha256()
        for file in (
            self.library,
            self.no_driver,
            *(self.driver_folder / name for name in real_driver.NAMES),
        ):
            digest.update(file.read_bytes())
        return digest.hexdigest().encode()


def default_cache() -> Path:
    """The folder that holds every build."""
    if chosen := os.environ.get(CACHE_VARIABLE):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute() / "accel-harness"


def find_compiler() -> list[str] | None:
    """The command that compiles C++, if there is one."""
    candidates = [["c++"], ["g++"], ["clang++"]]
    if chosen := os.environ.get("CXX", "").strip():
        candidates = [shlex.split(chosen)]  # it may be "ccache g++"
    for command in candidates:
        if shutil.which(command[0]):
            return command
    return None


def why_no_compiler() -> str:
    """What to tell a user for whom `find_compiler` finds none."""
    if chosen := os.environ.get("CXX", "").strip():
        return f"simcuda needs a C++ compiler, and CXX={chosen!r} names no program; correct or unset it"
    return (
        "simcuda needs a C++ compiler, and none is on PATH; install g++ 11 or newer "
        "(on Debian and Ubuntu: apt install g++), or name a compiler in CXX"
    )


def is_built() -> bool:
    """Whether the cache holds a build for the installed torch."""
    return locate(default_cache()).is_intact()


def locate(cache: Path) -> BuiltShim:
    """Where the build for the installed torch is, or will be."""
    digest = hashlib.sha256(repr((FLAGS, platform.machine(), platform.libc_ver())).encode())
    for file in (
        _torch_folder() / "version.py",
        *sorted(SOURCES.glob("*.cpp")),
        *sorted(SOURCES.glob("*.h")),
    ):
        digest.update(file.read_bytes())
    return BuiltShim(cache / "simcuda" / digest.hexdigest()[:16])


def ensure_built(cache: Path) -> BuiltShim:
    """Find an intact build, or make one. Of several processes one compiles, and the others wait for it."""
    shim = locate(cache)
    if shim.is_intact():
        return shim

    import filelock  # only here, since it takes longer to load than all the rest

    try:
        shim.folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(shim.folder / "lock"):
            if not shim.is_intact():
                _build(shim)
    except OSError as error:
        raise Unavailable(
            f"simcuda cannot build its shim in {shim.folder} ({error}). "
            f"Set {CACHE_VARIABLE} to a folder that you can write to."
        ) from error
    return shim


def _torch_folder() -> Path:
    # While torch is being imported, it is in sys.modules already.
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise Unavailable(f"simcuda needs torch, which is not installed for {sys.executable}. Install it.")
    return Path(spec.origin).parent


def _build(shim: BuiltShim) -> None:
    compiler = find_compiler()
    if compiler is None:
        raise Unavailable(why_no_compiler())
    why = "again, since the cached one is damaged" if shim.checksum.exists() else "for this torch, once"
    print(f"simcuda: compiling its shim {why} (about 30 s), into {shim.folder}", file=sys.stderr, flush=True)
    shim.self_tested.unlink(missing_ok=True)
    torch = _torch_folder()
    _compile([*compiler, str(SOURCES / "no_driver.cpp"), f"-Wl,-soname,{real_driver.SONAME}"], shim.no_driver)
    shim.driver_folder.mkdir(exist_ok=True)
    for name in real_driver.NAMES:
        link = shim.driver_folder / name
        link.unlink(missing_ok=True)
        link.symlink_to(Path("..", shim.no_driver.name))
    # No path to torch is linked in: its libraries are loaded by the time that the shim is.
    headers = ["-isystem", str(torch / "include")]
    libraries = [f"-L{torch / 'lib'}", "-lc10", "-ltorch_cpu", "-ltorch_python"]
    _compile([*compiler, *headers, str(SOURCES / "shim.cpp"), *libraries], shim.library)
    shim.checksum.write_bytes(shim.compute_checksum())


def _compile(command: list[str], target: Path) -> None:
    unfinished = target.with_suffix(".unfinished")
    command = [*command, *FLAGS, "-o", str(unfinished)]
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False
    )
    log = target.with_suffix(".log")
    log.write_text(f"{shlex.join(command)}\n{result.stdout}{result.stderr}", encoding="utf-8")
    if result.returncode != 0 or not unfinished.exists():
        errors = [line for line in result.stderr.splitlines() if "error" in line]
        cause = errors[0].strip()[-300:] if errors else f"{command[0]} exited with {result.returncode}"
        raise Unavailable(
            f"simcuda could not compile its shim ({cause}); the whole output is in {log}. "
            f"It needs a compiler for C++20, such as g++ 11 or newer. {TRY_A_TESTED_TORCH}"
        )
    unfinished.replace(target)
