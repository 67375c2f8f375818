"""How a cause is put into words. pytest's closing summary uses this too, so it is cheap to import."""

from __future__ import annotations

from collections.abc import Sequence

from accel_harness.text import counted, one_line, shortened
from accel_harness.triage.causes import Cause, count_cases

_LONGEST_IN_TERMINAL = 160


def heading(causes: Sequence[Cause], noun: str = "failure") -> str:
    """Such as "412 failures from 3 causes"."""
    return f"{counted(count_cases(causes), noun)} from {counted(len(causes), 'cause')}"


def title(cause: Cause) -> str:
    """Such as "RuntimeError at lib/mask.py:12"."""
    if cause.location:
        return f"{cause.error} at {cause.location}"
    return cause.error


def extent(cause: Cause) -> str:
    """Such as "408 cases on sim; passes on cpu"."""
    text = counted(cause.count, "case")
    if cause.backends:
        text += f" on {', '.join(cause.backends)}"
    if cause.is_new is not None:
        text += "; new" if cause.is_new else "; in the baseline too"
    if cause.passes:
        text += f"; passes {', and '.join(cause.passes)}"
    return text


def gist(cause: Cause, longest: int = 600) -> str:
    """The first line of the message."""
    return shortened(cause.example.message.strip().partition("\n")[0], longest)


def describe(causes: Sequence[Cause], most: int | None = 6) -> list[str]:
    """The lines that show causes in a terminal, the `most` largest in full. They are safe to print."""
    lines = []
    for number, cause in enumerate(causes[:most], start=1):
        lines += describe_one(number, cause)
    if most is not None and len(causes) > most:
        rest = causes[most:]
        lines.append(f"and {counted(len(rest), 'more cause')}, of {counted(count_cases(rest), 'case')}")
    return lines


def describe_one(number: int, cause: Cause) -> list[str]:
    """A cause's title and extent, its message, and the command that runs one of its cases again."""
    label = f"{number}. "
    indent = " " * len(label)
    lines = [f"{label}{title(cause)}: {extent(cause)}"]
    if message := gist(cause, _LONGEST_IN_TERMINAL):
        lines.append(indent + message)
    if cause.example.command:
        lines.append(indent + cause.example.command)
    return list(map(one_line, lines))


def describe_briefly(causes: Sequence[Cause], most: int | None = 3) -> list[str]:
    """One line for each of the `most` largest causes, which is enough for known failures."""
    lines = [one_line(f"  {title(cause)}: {extent(cause)}") for cause in causes[:most]]
    if most is not None and len(causes) > most:
        lines.append(f"  and {counted(len(causes) - most, 'more cause')}")
    return lines
