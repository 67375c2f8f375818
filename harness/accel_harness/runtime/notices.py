"""Things that a user should read although nothing is wrong. A warning would fail tests under `-W error`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable

# The plugin adds itself here, and shows them in pytest's closing summary. The last one added gets them.
listeners: list[Callable[[str], object]] = []


def show(text: str) -> None:
    """Tell the user, once."""
    if listeners:
        listeners[-1](text)
    else:
        _print_once(text)


@functools.cache
def _print_once(text: str) -> None:
    print(f"harness: {text}", file=sys.stderr)
