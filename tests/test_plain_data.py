import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pytest

from accel_harness import plain_data


class Point(NamedTuple):
    x: int
    y: float = 0.0


@dataclass(frozen=True)
class Shape:
    name: str | None
    points: Sequence[Point] = ()
    by_label: Mapping[str, Point] | None = None
    size: tuple[int, int] | None = None
    tags: tuple[str, ...] = ()
    is_closed: bool = False
    extra: Any = None


def test_a_value_comes_back_from_json_with_its_types():
    shape = Shape("a", [Point(1, 2.5)], {"b": Point(3)}, (4, 5), ("c",), True, {"d": [1]})
    again = plain_data.decode(Shape, json.loads(json.dumps(plain_data.encode(shape))))
    assert again == shape
    assert type(again.points[0]) is type(again.by_label["b"]) is Point


def test_a_field_of_any_type_is_not_looked_into():
    point = Point(1)
    assert plain_data.encode(Shape(None, extra=point))["extra"] is point


def test_what_other_programs_write_is_read():
    data = {"name": None, "is-closed": True, "tags": None, "points": [{"x": 2e3, "y": 1}], "later": 1}
    assert plain_data.decode(Shape, data) == Shape(None, [Point(2000, 1)], is_closed=True)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "the top level is of the wrong type: expected an object, found a list"),
        ({}, "the key 'name' is missing"),
        ({"name": 1}, "'name' is of the wrong type: expected a string, found a whole number"),
        ({"name": "", "tags": "ab"}, "'tags' is of the wrong type: expected a list, found a string"),
        ({"name": "", "points": [None]}, "an item of 'points' is of the wrong type: expected an object"),
        ({"name": "", "points": [{"x": 1.5}]}, "'x' is of the wrong type: expected a whole number"),
        ({"name": "", "size": [1]}, "'size' has 1 items, and not 2"),
    ],
)
def test_data_of_another_shape_is_refused(data, message):
    with pytest.raises(plain_data.DecodeError, match=re.escape(message)):
        plain_data.decode(Shape, data)
