"""The job settings: the keys that are valid in `[tool.harness.ci]`, in `override` and in `include`."""

from __future__ import annotations

import itertools
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath
from typing import Any

from accel_harness.config import schema
from accel_harness.errors import HarnessError, quoted, unknown, wrong_type

EXPRESSION = "${{"  # starts an expression of GitHub Actions, which only a workflow's own text can hold
CONDITIONS = ("default-branch", "schedule", "pull-request", "merge-queue", "push", "manual")
OUTSIDE = "outside"  # as a runner's only label: the workflow does not start the job
# The expressions that a runner's label may hold. Services that start a machine for one run ask for them.
RUN_VALUE = re.compile(r"\$\{\{ *github\.(run_id|run_attempt) *\}\}")


@dataclass(frozen=True)
class Runner:
    """Where a job runs: on a runner that has all the labels, and is in the group if there is one."""

    labels: tuple[str, ...] = ()
    group: str | None = None

    @property
    def words(self) -> tuple[str, ...]:
        """The group and the labels, which go into a job's name and which `os` selects. They name no run."""
        labels = (re.sub(rf"[-_=]*{RUN_VALUE.pattern}", "", label).lstrip("-_") for label in self.labels)
        return tuple(filter(None, (self.group, *labels)))

    @property
    def is_outside(self) -> bool:
        """Whether somebody else must run the job, and push its record."""
        return self.group is None and [label.lower() for label in self.labels] == [OUTSIDE]

    @property
    def is_for_one_run(self) -> bool:
        """Whether a label holds the run's id or attempt."""
        return any(map(RUN_VALUE.search, self.labels))


@dataclass(frozen=True)
class Container:
    """The container in which a job's steps run."""

    image: str
    options: str = ""
    volumes: tuple[str, ...] = ()


@dataclass(frozen=True)
class JobSettings:
    """What one table of the declaration sets, or what all of them come to for one job."""

    # What the session installs. None means that the declaration does not say.
    extras: tuple[str, ...] | None = None
    groups: tuple[str, ...] | None = None
    requirements: tuple[str, ...] | None = None  # each is one line of a requirements file
    resolution: str | None = None

    # How the session runs pytest.
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    working_directory: str = "."  # relative to the package
    launcher: tuple[str, ...] = ()  # the words before the pytest command

    # What only the workflow uses.
    setup: tuple[str, ...] = ()
    steps: tuple[Mapping[str, object], ...] = ()
    steps_after: tuple[Mapping[str, object], ...] = ()
    container: Container | None = None
    runs_on: Runner | None = None
    when: tuple[str, ...] = ()
    if_changed: tuple[str, ...] = ()  # patterns of paths; those that start with `!` come last
    timeout_minutes: int = 60
    allow_failure: bool = False

    # The fields that were written down, as opposed to left at their defaults.
    given: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    def updated(self, later: JobSettings) -> JobSettings:
        """Apply a later table: each value that it gives replaces this one's, and `env` merges."""
        changes = {name: getattr(later, name) for name in later.given}
        changes["env"] = {**self.env, **later.env}
        return replace(self, **changes, given=self.given | later.given)


def take_settings(keys: dict[str, Any]) -> JobSettings:
    """Remove the job settings from the keys that were read from a table, and return them."""
    given = {}
    for key in READERS:
        name = key.replace("-", "_")
        if name in keys:
            given[name] = keys.pop(name)
    return JobSettings(**given, given=frozenset(given))


def _literal(value: object) -> str:
    """Read a string that reaches the workflow through the plan, where Actions evaluates nothing."""
    found = schema.text(value)
    if EXPRESSION in found:
        raise HarnessError("Actions would not fill in ${{ ... }} here; it can stand in `env` and in steps")
    return found


def _literal_word(value: object) -> str:
    return _literal(schema.word(value))


def read_label(value: object) -> str:
    """Read one of a runner's labels."""
    label = schema.word(value)
    if EXPRESSION in RUN_VALUE.sub("", label):
        raise HarnessError(
            "a label's only expressions are ${{ github.run_id }} and ${{ github.run_attempt }}"
        )
    return label


def _runner(value: object) -> Runner | None:
    labels = schema.list_of(read_label)
    if isinstance(value, dict):
        runner = Runner(**schema.table({"group": _literal_word, "labels": labels})(value))
    else:
        runner = Runner(labels(value))
    if runner == Runner():
        return None
    return runner


def _container(value: object) -> Container | None:
    if isinstance(value, str):
        if not value.strip():
            return None  # so that an override can take a container away
        return Container(_literal(value))
    if not isinstance(value, dict):
        raise wrong_type("an image's name, or a table with `image`", value)
    keys = schema.table(_CONTAINER)(value)
    if "image" not in keys:
        raise HarnessError("the key 'image' is missing")
    return Container(**keys)


def _condition(value: object) -> str:
    kind, _, label = schema.text(value).partition(":")
    kind = kind.strip().lower().replace("_", "-")
    if kind == "label" and label.strip():
        return f"label:{label.strip()}"
    if kind in CONDITIONS and not label:
        return kind
    raise unknown("value", value, ("label:NAME", *CONDITIONS))


def _arguments(value: object) -> tuple[str, ...]:
    """A lone string is split as a shell would split it."""
    if isinstance(value, str):
        value = shlex.split(schema.text(value))
    return schema.list_of(_literal)(value)


def _names(value: object) -> tuple[str, ...]:
    """Read extras or groups. One string may hold several between commas, as pip writes them."""
    if isinstance(value, str):
        value = value.split(",")
    return schema.distinct(schema.word)(value)


def _variable(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise wrong_type("a string", value)
    if "\0" in str(value):
        raise HarnessError("a variable cannot hold the character U+0000")
    return str(value)


def _path_filter(value: object) -> tuple[str, ...]:
    patterns = schema.distinct(schema.path)(value)
    for pattern in patterns:
        path = pattern.removeprefix("!")
        if not path or PureWindowsPath(path).anchor or ".." in path.split("/") or "\0" in path:
            raise wrong_type("a path that is relative to the repository", pattern)
    for earlier, later in itertools.pairwise(patterns):
        if earlier.startswith("!") and not later.startswith("!"):
            raise HarnessError(f"{quoted(later)} cannot undo a pattern with `!`; put those at the end")
    return patterns


def _folder(value: object) -> str:
    folder = schema.path(value)
    if PureWindowsPath(folder).anchor:
        raise wrong_type("a path that is relative to the package", value)
    return folder


def _input(value: object) -> object:
    if not isinstance(value, str | int | float):
        raise wrong_type("a string, a number, true or false", value)
    return value


def _step(value: object) -> dict[str, object]:
    keys = schema.table(_STEP)(value)
    if ("uses" in keys) == ("run" in keys):
        raise HarnessError("a step needs either `uses` or `run`")
    if "uses" in keys and not re.fullmatch(r"([.$]/|docker://)\S*|[^\s/]+/[^\s@]+@\S+", keys["uses"]):
        raise schema.KeyedError(
            "uses", f"expected owner/action@version, or ./path, found {quoted(keys['uses'])}"
        )
    return {name.replace("_", "-"): entry for name, entry in keys.items()}


_CONTAINER: dict[str, schema.Reader] = {
    "image": _literal_word,
    "options": _literal,
    "volumes": schema.list_of(_literal_word),
}
_STEP: dict[str, schema.Reader] = {
    "name": schema.word,
    "id": schema.word,
    "if": schema.word,
    "uses": schema.word,
    "with": schema.table_of(_input),
    "run": schema.word,
    "shell": schema.word,
    "working-directory": schema.word,
    "env": schema.table_of(_input),
    "continue-on-error": schema.flag,
    "timeout-minutes": schema.count,
}
READERS: dict[str, schema.Reader] = {
    "extras": _names,
    "groups": _names,
    "requirements": schema.list_of(_literal_word),
    "resolution": schema.choice("highest", "lowest-direct", "lowest"),
    "args": _arguments,
    "env": schema.table_of(_variable),
    "working-directory": _folder,
    "launcher": _arguments,
    "setup": schema.list_of(schema.word),
    "steps": schema.numbered(_step),
    "steps-after": schema.numbered(_step),
    "container": _container,
    "runs-on": _runner,
    "when": schema.distinct(_condition),
    "if-changed": _path_filter,
    "timeout-minutes": schema.count,
    "allow-failure": schema.flag,
}
