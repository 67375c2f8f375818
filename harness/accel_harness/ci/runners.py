"""What a runner's labels say about it."""

from __future__ import annotations

import re

from accel_harness.config.job_settings import Runner
from accel_harness.hardware.registry import lookup_backend

# Not `-large` or `-xlarge`: those are larger runners, which are billed even in a public repository.
_STANDARD = re.compile(r"(ubuntu|macos|windows|xcode)-(latest|slim|\d[\d.]*)(-vs\d+)?(-(arm|intel))?")
_SYSTEMS = {"macos": ("macos", "xcode"), "windows": ("windows",)}  # by the start of a label


def is_standard(runner: Runner) -> bool:
    """Whether it is one of GitHub's standard runners. Any other costs money, or is somebody's machine."""
    if runner.group is not None:
        return False
    return all(_STANDARD.fullmatch(label.lower()) for label in runner.labels)


def system_of(runner: Runner) -> str:
    """Tell "macos" and "windows" by the start of a label. Any other runner is taken for "linux"."""
    for system, prefixes in _SYSTEMS.items():
        if any(word.lower().startswith(prefixes) for word in runner.words):
            return system
    return "linux"


def with_pinned_image(backend: str, runner: Runner) -> Runner:
    """Put the backend's `hosted_image` in place of its system's `-latest`, whose GPU changes with time."""
    image = lookup_backend(backend).hosted_image
    if image is None:
        return runner
    pinned = Runner((image,))
    if runner == Runner((f"{system_of(pinned)}-latest",)):
        return pinned
    return runner
