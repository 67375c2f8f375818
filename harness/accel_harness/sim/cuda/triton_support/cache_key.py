"""Triton's cache is keyed by a hash of Triton itself, for which each process would read some 500 MB."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

from accel_harness.sim.cuda.triton_support.triton_modules import cache, triton

_HASHED_FILES = (
    "_C/libtriton.*",
    "backends/**/*.py",
    "compiler/**/*.py",
    "language/**/*.py",
    "runtime/cache.py",
)


def install() -> None:
    """Keep that hash in the cache too, for as long as the files have the same sizes and times."""
    cache.triton_key = functools.cache(functools.partial(_remembered, cache.triton_key))


def _remembered(compute: Callable[[], str]) -> str:
    digest = hashlib.sha256()
    for pattern in _HASHED_FILES:
        for path in sorted(Path(triton.__file__).parent.glob(pattern)):
            status = path.stat()
            digest.update(f"{path} {status.st_size} {status.st_mtime_ns}".encode())
    folder = cache.get_cache_manager(digest.hexdigest())
    file = folder.get_file("triton_key") or folder.put(compute(), "triton_key", binary=False)
    return Path(file).read_text()
