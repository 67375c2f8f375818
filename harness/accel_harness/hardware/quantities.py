"""Reading a size of memory and a compute capability, as marks and options write them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from accel_harness.errors import wrong_type

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet


def size_in_bytes(value: object) -> int:
    """Read a size such as "16GiB" or "500MB", or a whole number of bytes."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b", str(value).strip().lower())
    if isinstance(value, str) and match:
        power = " kmgt".index(match[2] or " ")
        base = 1024 if match[3] else 1000
        return int(float(match[1]) * int(base**power))
    # A small bare number was surely meant as gigabytes; read as bytes it would always hold.
    if isinstance(value, int) and value >= 2**20:
        return value
    raise wrong_type('a size with its unit, such as "16GiB" or "500MB"', value)


def compute_capability(value: object) -> tuple[int, int]:
    """Read a capability such as "8.0", 8.6 or (9, 0)."""
    written = str(value)
    if isinstance(value, tuple | list):
        written = ".".join(map(str, value))
    match = re.fullmatch(r"([1-9]|[12]\d)(?:\.(\d))?", written.strip())
    if not match:
        raise wrong_type('a compute capability such as "8.0"', value)
    return int(match[1]), int(match[2] or 0)


def capability_range(value: object) -> SpecifierSet:
    """Read a range of capabilities, written as one of versions is: "<8.0", "==8.6" or ">=8.0,<9.0"."""
    from packaging.specifiers import SpecifierSet

    clause = r"\s*(?:(?:[<>]=?|[=!]=)\s*(?:[1-9]|[12]\d)(?:\.\d)?|[=!]=\s*(?:[1-9]|[12]\d)\.\*)\s*"
    if not isinstance(value, str) or not all(re.fullmatch(clause, part) for part in value.split(",")):
        raise wrong_type('a range of compute capabilities such as "<8.0", ">=9.0" or "==8.6"', value)
    return SpecifierSet(value)
