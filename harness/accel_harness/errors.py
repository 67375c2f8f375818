"""The one exception that users are meant to read, and the wording it shares."""

from __future__ import annotations

from collections.abc import Iterable

# How alike two words must be for one to be offered in place of the other. Two letters swapped
# in a word of four score 0.75, and "gpu" against "cpu" scores 0.67.
_CLOSE_ENOUGH = 0.72
_LONGEST_QUOTE = 200


class HarnessError(Exception):
    """Bad input. Entry points show its message and no traceback."""


def quoted(value: object) -> str:
    """The `repr` of a user's value, cut short if it would fill the screen."""
    text = repr(value)
    if len(text) > _LONGEST_QUOTE:
        return f"{text[:_LONGEST_QUOTE]}... ({len(text):,} characters)"
    return text


def spelling_hint(word: object, valid: Iterable[str]) -> str:
    """Ask whether one of `valid` was meant. Empty unless one is close to `word`."""
    import difflib

    if len(str(word)) > _LONGEST_QUOTE:
        return ""
    by_lower_case = {choice.lower(): choice for choice in valid}
    nearest = difflib.get_close_matches(str(word).lower(), by_lower_case, n=1, cutoff=_CLOSE_ENOUGH)
    if not nearest:
        return ""
    return f"did you mean {by_lower_case[nearest[0]]!r}? "


def unknown(kind: str, word: object, valid: Iterable[str]) -> HarnessError:
    """Describe a word that is not one of `valid`, with the nearest spelling if it is close."""
    choices = list(valid)
    hint = spelling_hint(word, choices)
    return HarnessError(f"unknown {kind} {quoted(word)}; {hint}(valid: {', '.join(choices) or 'none'})")


def wrong_type(expected: str, value: object) -> HarnessError:
    """Describe a value that is not of the kind that was expected."""
    return HarnessError(f"expected {expected}, found {quoted(value)}")
