"""Talk to the GitHub Actions runner."""

from __future__ import annotations

import json
import urllib.parse
import urllib.request
from collections.abc import Iterable, Mapping
from pathlib import Path

from accel_harness.ci.github.event import WorkflowEvent, read_event
from accel_harness.errors import HarnessError
from accel_harness.text import printable

MOST_ANNOTATIONS = 10  # of each level, in one step
LARGEST_SUMMARY = 2**20
_CUT = "\n\n*Cut here to fit the size limit. `--json` has everything.*\n"


def is_running(env: Mapping[str, str]) -> bool:
    """Whether this process is a step of a workflow."""
    return env.get("GITHUB_ACTIONS") == "true"


def current_event(env: Mapping[str, str]) -> WorkflowEvent:
    """The event of the running workflow. Outside one, an event that meets no condition."""
    if not is_running(env) or not env.get("GITHUB_EVENT_PATH"):
        return WorkflowEvent()
    return read_event(Path(env["GITHUB_EVENT_PATH"]), env.get("GITHUB_REPOSITORY"))


def command(name: str, message: str, **properties: object) -> str:
    """A workflow command, with everything in it escaped."""
    listed = ",".join(f"{key}={_escape(str(value), ':,')}" for key, value in properties.items())
    return f"::{name} {listed}::{_escape(message, '')}"


def _escape(text: str, more: str) -> str:
    for character in "%\r\n" + more:
        text = text.replace(character, f"%{ord(character):02X}")
    return printable(text)


def add_to_summary(env: Mapping[str, str], parts: Iterable[str]) -> None:
    """Append Markdown to the step's summary, if there is one. GitHub drops a summary that is too large."""
    if name := env.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(name).open("ab") as summary:
                summary.write(fit(parts, LARGEST_SUMMARY - 1024 - summary.tell()).encode())
        except OSError as error:
            raise HarnessError(f"cannot write the step summary {name}: {error.strerror}") from None


def fit(parts: Iterable[str], limit: int) -> str:
    """As many whole parts as fit in this many bytes, one to a line."""
    kept: list[str] = []
    room = limit - len(_CUT)
    for part in parts:
        room -= len(part.encode()) + 1
        if room < 0 and limit < len(_CUT):
            return ""
        if room < 0:
            return "\n".join(kept) + _CUT
        kept.append(part)
    return "\n".join(kept) + "\n"


def identity_token(env: Mapping[str, str], audience: str, timeout: float) -> str | None:
    """An OIDC token, if the job has the permission `id-token: write`. Raises OSError if the request fails."""
    url = env.get("ACTIONS_ID_TOKEN_REQUEST_URL")
    bearer = env.get("ACTIONS_ID_TOKEN_REQUEST_TOKEN")
    if not url or not bearer:
        return None
    separator = "&" if "?" in url else "?"
    request = urllib.request.Request(f"{url}{separator}audience={urllib.parse.quote(audience, safe='')}")
    request.add_unredirected_header("Authorization", f"Bearer {bearer}")
    with urllib.request.urlopen(request, timeout=timeout) as response:
        try:
            return str(json.load(response)["value"])
        except (KeyError, TypeError, ValueError):
            raise OSError("the answer holds no token") from None
