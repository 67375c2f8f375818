"""Read a JSON file that the user names, with a clear error for each way in which that can fail."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from accel_harness.errors import HarnessError
from accel_harness.plain_data import DecodeError
from accel_harness.text import MIB, read_bounded

T = TypeVar("T")

_LARGEST = 32 * MIB  # GitHub caps an event's payload at 25 MB


def read_json(path: Path, reader: Callable[[object], T], *, name: str, kind: str, advice: str) -> T:
    """Give the file's value to `reader`, which raises `DecodeError` to say why it is not a `kind`."""
    try:
        return reader(json.loads(read_bounded(path, _LARGEST)))
    except OSError as error:
        raise HarnessError(f"cannot read the {name} {path}: {error.strerror}") from None
    except RecursionError:
        cause = "its values are nested too deeply"
    except DecodeError as error:
        cause = str(error)
    except ValueError as error:
        cause = f"it is not valid JSON ({error})"
    raise HarnessError(f"{path} is not {kind}: {cause}; {advice}")
