"""`if-changed`: which filters a pull request leaves untouched. git does the matching."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from accel_harness.ci.github.event import WorkflowEvent
from accel_harness.config.declaration import Config

# A change to how the tests are run is a reason to run them, whatever the filters say.
_ALWAYS = ("**/pyproject.toml", "noxfile.py", ".github/workflows/harness.yml")


def with_changes(config: Config, event: WorkflowEvent, git: Callable[..., str | None]) -> WorkflowEvent:
    """The event, with its `untouched_filters`. It has none where git cannot say, so that every job runs."""
    filters = {settings.if_changed for _, settings in config.ci.settings_tables() if settings.if_changed}
    pull_request = event.pull_request
    if not filters or pull_request is None or not pull_request.base.sha or not pull_request.head.sha:
        return event
    commits = f"{pull_request.base.sha}...{pull_request.head.sha}"

    def is_untouched(patterns: Sequence[str]) -> bool:
        options = ("--name-only", "--no-renames", "--ignore-submodules=none", "--end-of-options")
        return git("diff", *options, commits, "--", *map(_pathspec, patterns)) == ""

    if not is_untouched(_ALWAYS):
        return event
    return replace(event, untouched_filters=frozenset(filter(is_untouched, filters)))


def _pathspec(pattern: str) -> str:
    """GitHub's `**.py` reaches into folders, which git writes as `**/*.py`."""
    path = re.sub(r"(^|/)\*\*(?=[^/*])", r"\1**/*", pattern.removeprefix("!"))
    if pattern.startswith("!"):
        return f":(glob,exclude){path}"
    return f":(glob){path}"
