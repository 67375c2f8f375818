"""Convert typed values to the plain data that JSON and execnet carry, and back, by their annotations.

A dataclass or a named tuple becomes an object with a key for each field. A class that has a stored format
of its own defines `to_json` and `from_json`, and those are used instead.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

_JSON_NAMES = {
    dict: "an object",
    list: "a list",
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    type(None): "null",
}


class DecodeError(ValueError):
    """The data does not have the shape of the type. The message says where, in JSON's terms."""


def encode(value: object) -> Any:
    """A dataclass or a named tuple as plain data. A field of type `Any` is passed on as it is."""
    return _encode(type(value), value)


def decode(kind: type[T], data: object) -> T:
    """Build a `kind` from plain data, or raise `DecodeError`.

    Keys that it has no field for are ignored, and `-` may stand for `_` in a key. A field that has a default
    takes it where its key is absent or null.
    """
    return typing.cast("T", _decode(kind, data, "the top level"))


def _encode(kind: Any, value: Any) -> Any:
    if value is None:
        return None
    kind = _without_none(kind)
    origin = typing.get_origin(kind)
    if origin in (Mapping, dict):
        _, item_kind = typing.get_args(kind)
        return {key: _encode(item_kind, item) for key, item in value.items()}
    if origin in (Sequence, list, tuple):
        return [_encode(*pair) for pair in zip(_item_kinds(kind, len(value)), value, strict=True)]
    if hasattr(kind, "to_json"):
        return value.to_json()
    if _has_fields(kind):
        return {field.name: _encode(field.kind, getattr(value, field.name)) for field in _fields(kind)}
    return value


def _decode(kind: Any, data: Any, place: str) -> Any:
    if kind in (Any, object) or (data is None and kind is not _without_none(kind)):
        return data
    kind = _without_none(kind)
    origin = typing.get_origin(kind)
    if origin in (Mapping, dict):
        _check(data, dict, place)
        _, item_kind = typing.get_args(kind)
        return {key: _decode(item_kind, item, repr(key)) for key, item in data.items()}
    if origin in (Sequence, list, tuple):
        return _decode_items(kind, data, place)
    if hasattr(kind, "from_json"):
        return kind.from_json(data)
    if _has_fields(kind):
        return _decode_fields(kind, data, place)
    _check(data, kind, place)
    return data


def _decode_items(kind: Any, data: Any, place: str) -> Sequence[object]:
    _check(data, list, place)
    kinds = _item_kinds(kind, len(data))
    if len(kinds) != len(data):
        raise DecodeError(f"{place} has {len(data)} items, and not {len(kinds)}")
    items = [_decode(*pair, f"an item of {place}") for pair in zip(kinds, data, strict=True)]
    if typing.get_origin(kind) is tuple:
        return tuple(items)
    return items


def _decode_fields(kind: Any, data: Any, place: str) -> object:
    _check(data, dict, place)
    values = {}
    for field in _fields(kind):
        key = field.name
        if key not in data and key.replace("_", "-") in data:
            key = key.replace("_", "-")
        if field.has_default and data.get(key) is None:
            continue
        if key not in data:
            raise DecodeError(f"the key {key!r} is missing")
        values[field.name] = _decode(field.kind, data[key], repr(key))
    return kind(**values)


def _check(data: object, kind: type, place: str) -> None:
    if isinstance(data, kind):
        return
    if kind is float and isinstance(data, int):
        return
    if kind is int and isinstance(data, float) and data.is_integer():  # such as 16e9
        return
    found = _JSON_NAMES.get(type(data), type(data).__name__)
    raise DecodeError(f"{place} is of the wrong type: expected {_JSON_NAMES.get(kind, kind)}, found {found}")


class _Field(typing.NamedTuple):
    name: str
    kind: Any
    has_default: bool


def _has_fields(kind: Any) -> bool:
    return dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")


@functools.cache
def _fields(kind: type) -> list[_Field]:
    kinds = typing.get_type_hints(kind)
    fields = []
    for name, parameter in inspect.signature(kind).parameters.items():
        fields.append(_Field(name, kinds[name], parameter.default is not parameter.empty))
    return fields


def _item_kinds(kind: Any, count: int) -> Sequence[Any]:
    arguments = typing.get_args(kind)
    if typing.get_origin(kind) is tuple and Ellipsis not in arguments:
        return arguments
    return [arguments[0]] * count


def _without_none(kind: Any) -> Any:
    """`X` for `X | None`, which is the only union that is supported."""
    if typing.get_origin(kind) not in (typing.Union, types.UnionType):
        return kind
    [inner] = [each for each in typing.get_args(kind) if each is not type(None)]
    return inner
