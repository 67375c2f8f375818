"""Which of a run's options to repeat when one of its cases is run again.

An option that is not known here may be the suite's own, such as `--device cuda`, and so is repeated.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

# These choose tests, spread them over workers, or write reports. The harness adds its own again by itself.
_WITH_A_VALUE = (
    *("-k", "--deselect", "--ignore", "--ignore-glob", "--maxfail", "--lfnf", "--last-failed-no-failures"),
    *("-n", "--numprocesses", "--dist", "--tx", "--maxprocesses", "--max-worker-restart"),
    *("--splits", "--group", "--durations-path", "--reruns", "--reruns-delay", "--only-rerun"),
    *("--cov-report", "--cov-config", "--cov-fail-under", "--cov-context", "--cov-precision"),
    *("--junitxml", "--junit-xml", "--html", "--report-log", "--json-report-file", "--log-file"),
    *("-r", "--tb", "--color", "--durations", "--durations-min", "--basetemp", "--rootdir"),
    *("--harness-backends", "--harness-modes", "--harness-takeover-arg", "--harness-out", "--harness-job"),
    *("--harness-shard", "--harness-durations", "--harness-baseline"),
)
_WITH_AN_OPTIONAL_VALUE = ("--cov",)
_FLAGS = (
    *("--lf", "--last-failed", "--ff", "--failed-first", "--nf", "--new-first", "--sw", "--stepwise"),
    *("--sw-skip", "--stepwise-skip", "--exitfirst", "--pyargs", "--cache-clear", "--store-durations"),
    *("--cov-append", "--cov-branch", "--cov-reset", "--no-cov", "--no-cov-on-fail"),
    *("--json-report", "--self-contained-html", "--quiet", "--verbose", "--no-header", "--no-summary"),
    *("--harness-takeover", "--"),
)
_SHORT = re.compile(r"-[qvx]+|-[knr].+", re.DOTALL)  # flags in a row, or an option with its value attached


def options_to_repeat(words: Sequence[str], paths: Sequence[str]) -> list[str]:
    """A command line's words, less these options and less the `paths` of the tests."""
    kept = []
    remaining = list(words)
    while remaining:
        word = remaining.pop(0)
        name, has_value, _ = word.partition("=")
        if name in _WITH_A_VALUE or name in _WITH_AN_OPTIONAL_VALUE:
            has_none = name in _WITH_AN_OPTIONAL_VALUE and remaining and remaining[0].startswith("-")
            if remaining and not has_value and not has_none:
                remaining.pop(0)
        elif word not in _FLAGS and not _SHORT.fullmatch(word):
            kept.append(word)
    for path in paths:
        _remove_path(kept, path)
    return kept


def _remove_path(words: list[str], path: str) -> None:
    """The same word may also be an option's value, as in `--data tests tests`."""
    places = [place for place, word in enumerate(words) if word == path]
    for place in places:
        if place == 0 or not words[place - 1].startswith("-") or place == places[-1]:
            del words[place]
            return
