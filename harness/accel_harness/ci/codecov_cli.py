"""Drive Codecov's own CLI, adding the timeout and the back-off that it lacks."""

from __future__ import annotations

import re
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from accel_harness import process
from accel_harness.ci.github import runner as actions
from accel_harness.ci.github.event import WorkflowEvent
from accel_harness.errors import HarnessError
from accel_harness.text import uncoloured

_PAUSES = (2, 8, 30, 60)  # the CLI does not pass on Retry-After
_STATUS = re.compile(r"HTTP Error (\d{3})")
_ERROR = re.compile(r"^(?:error - .*? -- |Error: |\w*Exception: )(.*)", re.MULTILINE)


@dataclass(frozen=True)
class Destination:
    """The commit that the uploads belong to. What is None, the CLI finds out by itself."""

    sha: str
    slug: str | None = None
    url: str | None = None
    branch: str | None = None
    pull_request: int | None = None
    service: str | None = None


@dataclass(frozen=True)
class UploadFailure:
    """Why a command of the CLI failed."""

    cause: str
    http_status: int | None = None

    def __str__(self) -> str:
        if self.http_status is None:
            return self.cause
        return f"HTTP {self.http_status}: {self.cause}"


def find_cli() -> str:
    """The path of Codecov's CLI."""
    # Not `codecov`, which is also the name of an older uploader with other options.
    if program := shutil.which("codecovcli") or shutil.which("codecov-cli"):
        return program
    advice = "run `nox -s upload`, or give it an environment of its own with `pipx install codecov-cli`"
    raise HarnessError(f"codecovcli is not on PATH; {advice}")


def find_token(env: Mapping[str, str], url: str | None, timeout: float) -> str | None:
    """CODECOV_TOKEN, or else an OIDC token. A fork's pull request gets neither, and needs none."""
    if token := env.get("CODECOV_TOKEN", "").strip():
        if not re.fullmatch(r"[!-~]+", token):
            raise HarnessError(
                "CODECOV_TOKEN holds a space or a special character; set it to the token alone"
            )
        return token
    if actions.current_event(env).from_fork:
        return None
    return actions.identity_token(env, url or "https://codecov.io", timeout)


def branch_of(event: WorkflowEvent) -> str | None:
    """The branch as Codecov should know it. None where the CLI finds it by itself."""
    if event.pull_request is None:
        # In a merge queue the CLI would name the base branch, on which this commit may never land.
        return event.queue_branch or None
    if event.from_fork:
        # Codecov takes an upload with no token only for a branch with a colon in its name.
        return event.pull_request.head.label
    return event.pull_request.head.ref


@dataclass(frozen=True)
class Uploader:
    """Builds the CLI's commands for one commit, and runs them. `say` is told of each pause."""

    program: str
    destination: Destination
    root: Path
    env: Mapping[str, str]
    timeout: float
    say: Callable[[str], None]

    def upload_command(self, flag: str, report: Path) -> list[str]:
        """The command that sends one report under one flag."""
        to = self.destination
        # Only its verbose log shows the HTTP status. That log is searched, and never shown.
        general = ["--disable-telem", "--verbose", *_options({"--url": to.url})]
        commit = {"--sha": to.sha, "--slug": to.slug, "--git-service": to.service}
        where = {"--branch": to.branch, "--pr": to.pull_request, "--network-root-folder": self.root}
        # Without these two it would add other reports that it finds, and write one of its own.
        alone = ["--disable-search", "--plugin=noop"]
        what = [f"--file={report.resolve()}", f"--flag={flag}", f"--name={flag}"]
        options = ["--fail-on-error", *_options(commit), *_options(where), *alone, *what]
        return [self.program, *general, "upload-coverage", *options]

    def send(self, command: Sequence[str], token: str | None) -> UploadFailure | None:
        """Run a command, and run it again after a pause for as long as Codecov says that it is busy."""
        failure = self._send_once(command, token)
        for pause in _PAUSES:
            if failure is None or failure.http_status != HTTPStatus.TOO_MANY_REQUESTS:
                break
            self.say(f"Codecov is busy (HTTP 429); trying again in {pause} s")
            time.sleep(pause)
            failure = self._send_once(command, token)
        return failure

    def _send_once(self, command: Sequence[str], token: str | None) -> UploadFailure | None:
        env = dict(self.env)
        env.pop("CODECOV_TOKEN", None)
        if token:
            env["CODECOV_TOKEN"] = token
        try:
            done = process.run(command, timeout=self.timeout, env=env, cwd=self.root)
        except subprocess.TimeoutExpired:
            return UploadFailure(f"no answer within {self.timeout:g} s")
        except OSError as error:
            return UploadFailure(f"cannot run {self.program}: {error.strerror}")
        if done.status == 0:
            return None
        log = done.output
        if token:
            log = log.replace(token, "***")
        return _failure_in(uncoloured(log))


def _options(values: Mapping[str, object]) -> list[str]:
    return [f"{name}={value}" for name, value in values.items() if value is not None]


def _failure_in(log: str) -> UploadFailure:
    """Find the last error, and the HTTP status, in the CLI's verbose log."""
    errors = _ERROR.findall(log) or [process.Finished(1, log).last_line]
    cause = errors[-1].strip()[:500]
    status = _STATUS.search(log)
    if status is None:
        return UploadFailure(cause)
    return UploadFailure(cause, int(status[1]))
