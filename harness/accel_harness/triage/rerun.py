"""The shell command that runs one case again."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from accel_harness.records.lines import Invocation

_DOCTEST_ERRORS = ("DocTestFailure", "UnexpectedException", "MultipleDoctestFailures")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@dataclass(frozen=True)
class Rerun:
    """Makes the commands for one run's cases. All folders are relative to the repository."""

    invocation: Invocation
    package: str = "."  # which node ids are relative to
    takeover: Sequence[str] = ()  # the arguments that the run took over
    reader_is_in: str = "."  # the folder in which the command will be typed

    def command(
        self,
        node: str,
        *,
        backend: str | None = None,
        mode: str | None = None,
        error: str = "",
        known: bool = False,
    ) -> str:
        """The command for a node id. It is safe to print in a log.

        Give `mode` only if the run named it. `error` is the failure's type. For a `known` failure, the
        command shows the traceback.
        """
        words = ["pytest"]
        if node:
            words.append(self._argument_for(node))
        words += [each for each in _doctest_options(node, error) if each not in self.invocation.options]
        if backend:
            words += ["--harness-backends", backend]
        if mode:
            words += ["--harness-modes", mode]
        for argument in self.takeover:
            if argument == "device":
                words.append("--harness-takeover")
            else:
                words += ["--harness-takeover-arg", argument]
        words += self.invocation.options
        if known:
            words.append("--runxfail")

        assignments = []
        for name, value in self.invocation.env.items():
            if _VARIABLE_NAME.fullmatch(name):
                assignments.append(f"{name}={_quote(value)}")
        command = " ".join([*assignments, *map(_quote, words)])
        folder = _relative(self.invocation.folder, self.reader_is_in)
        if folder == ".":
            return command
        return f"cd {_quote(_as_argument(folder))} && {command}"

    def _argument_for(self, node: str) -> str:
        path, separator, names = node.partition("::")
        if self.package != self.invocation.folder:
            path = _relative(f"{self.package}/{path}", self.invocation.folder)
        return _as_argument(path) + separator + names


def _relative(path: str, start: str) -> str:
    return posixpath.relpath(f"/{path}", f"/{start}")


def _as_argument(path: str) -> str:
    if path.startswith(("-", "@")):  # which would be read as an option, or a file of options
        return f"./{path}"
    return path


def _doctest_options(node: str, error: str) -> list[str]:
    """pytest finds a doctest by its id only with the option that collected it."""
    path, _, name = node.partition("::")
    file_name = posixpath.basename(path)
    if not path.endswith(".py"):
        if name and name == file_name:
            return [f"--doctest-glob={file_name}"]
        return []
    # A doctest is named after its module, as in `package.module.function`.
    is_dotted = "." in name.partition("[")[0]
    is_in_module = name == file_name.removesuffix(".py") and not name.startswith("test")
    if is_dotted or is_in_module or error.endswith(_DOCTEST_ERRORS):
        return ["--doctest-modules"]
    return []


def _quote(word: str) -> str:
    """Quote for a shell, in a form that holds nothing which a terminal or an Actions log would act on."""
    quoted = shlex.quote(word).replace("##[", "##''[")
    return _CONTROL.sub(_spell_for_shell, quoted)


def _spell_for_shell(match: re.Match[str]) -> str:
    escapes = "".join(f"\\x{byte:02x}" for byte in match[0].encode())
    return f"'$'{escapes}''"
