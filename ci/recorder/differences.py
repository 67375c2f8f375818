"""Compare a case's recorded facts with those of its replay."""

import enum
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_LIMIT = "Unsupported"  # the exception with which simcuda names a limit
_ABSENT = "(nothing)"


class Verdict(enum.Enum):
    """How a replayed case compares."""

    AGREES = "agree"
    DIFFERS = "differ"
    AT_LIMIT = "at a limit"
    NO_ANSWER = "no answer"  # on one side it took too long, or lacked a package


@dataclass(frozen=True)
class Difference:
    """One place in a case's facts, such as "result.forward.waits", and the two values there."""

    place: str
    recorded: object
    replayed: object

    def __str__(self) -> str:
        recorded, replayed = (json.dumps(value)[:200] for value in (self.recorded, self.replayed))
        return f"{self.place}: recorded {recorded}, replayed {replayed}"


def compare(recorded: dict[str, Any], replayed: dict[str, Any]) -> tuple[Verdict, list[Difference]]:
    """A case is at a limit only if limits explain every difference in it."""
    for facts in (recorded, replayed):
        if facts.get("ended_by") == "SIGALRM" or facts.get("error") == "ModuleNotFoundError":
            return Verdict.NO_ANSWER, []
    found = list(_differences("", recorded, replayed))
    if not found:
        return Verdict.AGREES, []
    if all(f"raises {_LIMIT}" in json.dumps(difference.replayed) for difference in found):
        return Verdict.AT_LIMIT, found
    return Verdict.DIFFERS, found


def _differences(place: str, recorded: Any, replayed: Any) -> Iterator[Difference]:
    if isinstance(recorded, dict) and isinstance(replayed, dict):
        if _ending(recorded) != _ending(replayed):  # then all the rest differs too
            yield Difference(place or "the case", _ending(recorded), _ending(replayed))
            return
        keys = (recorded.keys() | replayed.keys()) - {"notes"}
        if "error" in recorded and ("result" not in recorded or "result" not in replayed):
            keys.discard("result")  # a GPU raises at the next wait, which may be after the case has returned
        for key in sorted(keys):
            inner = f"{place}.{key}" if place else key
            yield from _differences(inner, recorded.get(key, _ABSENT), replayed.get(key, _ABSENT))
    elif _are_lists_to_enter(recorded, replayed):
        for index, pair in enumerate(zip(recorded, replayed, strict=True)):
            yield from _differences(f"{place}[{index}]", *pair)
    elif recorded != replayed:
        yield Difference(place, recorded, replayed)


def _ending(facts: dict[str, Any]) -> str:
    if "ended_by" in facts:
        return f"ends the process with {facts['ended_by']}"
    if "error" in facts:
        return f"raises {facts['error']}"
    return "no error"


def _are_lists_to_enter(first: object, second: object) -> bool:
    """A list of numbers reads better whole."""
    if not (isinstance(first, list) and isinstance(second, list) and len(first) == len(second)):
        return False
    return not all(isinstance(item, int | float) for item in first)
