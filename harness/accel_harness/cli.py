"""The `harness` command. Exit 0: fine. Exit 1: a check failed. Exit 2: bad usage or input."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from accel_harness import __version__
from accel_harness.commands.output import say
from accel_harness.errors import HarnessError

# Each is a module of commands/, with `add_arguments` and `run`. Its docstring is its help.
_COMMANDS = (
    "run",
    "doctor",
    "report",
    "known-failures",
    "select",
    "coverage",
    "patch",
    "upload",
    "push",
    "pull",
    "prune",
    "matrix",
    "init",
)


class _Parser(argparse.ArgumentParser):
    """Reports bad usage in one line, as any other bad input."""

    def error(self, message: str) -> NoReturn:
        raise HarnessError(f"{message}; see `{self.prog} --help`")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or else the process's own, and return its exit status."""
    if argv is None:
        argv = sys.argv[1:]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe cannot encode every test's name
    try:
        args = _parser(argv).parse_args(argv)
        status: int = args.run(args)
        sys.stdout.flush()
    except HarnessError as error:
        say(f"error: {error}")
        return 2
    except ModuleNotFoundError as error:
        say(
            f"error: this command needs {error.name}, which is not installed for {sys.executable}. A nox "
            "session's environment holds only what the plugin needs; use the `harness` that is beside nox"
        )
        return 2
    except BrokenPipeError:
        # The reader has gone. Python would complain as it exits, if stdout still led to it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    return status


def _parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser(prog="harness", description="Run PyTorch tests over accelerators and modes.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True)

    names: Sequence[str] = _COMMANDS
    if argv and argv[0] in _COMMANDS:
        names = [argv[0]]  # the others' modules need not be loaded
    for name in names:
        module = importlib.import_module(f"accel_harness.commands.{name.replace('-', '_')}")
        command = subparsers.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_arguments(command)
        if name != "run":  # its stdout is its command's
            command.add_argument(
                "--json", action="store_true", help="print one JSON object, and nothing else, on stdout"
            )
        command.set_defaults(run=module.run)
    return parser
