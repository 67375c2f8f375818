"""The source tree that paths in a record are relative to."""

from __future__ import annotations

import hashlib
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from accel_harness.config.declaration import load_config
from accel_harness.config.locate import folders_up_to_repository


@dataclass(frozen=True)
class Checkout:
    """A folder of source files, which is usually a git repository."""

    root: Path
    repository: Path | None = None  # where git runs, if these files are a copy of some commit's
    trusted: bool = False  # git is to read the repository even if another user owns it

    @classmethod
    def around(cls, folder: Path) -> Checkout:
        """The repository around a folder, or else the project that declares the harness, or else itself."""
        folder = folder.resolve()
        *_, top = folders_up_to_repository(folder)
        if not (top / ".git").exists():
            return cls(load_config(folder).root)
        # In a container the whole checkout often belongs to another user, and git refuses it. Whoever owns
        # the project's folder already decides what code runs here. A stranger's `.git` above it does not.
        same_owner = folder.exists() and (top / ".git").stat().st_uid == folder.stat().st_uid
        return cls(top, trusted=same_owner)

    @property
    def has_repository(self) -> bool:
        """Whether there is a repository, even one that git cannot read."""
        return ((self.repository or self.root) / ".git").exists()

    def relative(self, path: Path) -> str | None:
        """A path as a record writes it, or None if it is outside the checkout."""
        path = path.resolve()
        if not path.is_relative_to(self.root):
            return None
        return path.relative_to(self.root).as_posix()

    def inside(self, name: str) -> Path | None:
        """The path that a record names, unless it leads out of the checkout."""
        if "\0" in name:
            return None
        path = (self.root / name).resolve()
        return path if path.is_relative_to(self.root) else None

    def resolve(self, revision: str) -> str | None:
        """The full id of a commit, or None if git cannot find it here."""
        if not self.has_repository or "\0" in revision:
            return None
        return self.git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")

    def moves_of_head(self) -> str | None:
        """Text that changes whenever git switches branch, resets, stashes or commits."""
        if not self.has_repository:
            return None
        return self.git("reflog", "-n", "20", "--date=unix", "HEAD")

    def ignores(self, name: str) -> bool:
        """Whether git ignores a file."""
        return self.git("check-ignore", "--", name) is not None

    def git(self, *arguments: str) -> str | None:
        """git's output, or None if it failed or is not installed."""
        try:
            done = self.run_git(*arguments)
        except OSError:
            return None
        if done.returncode:
            return None
        return os.fsdecode(done.stdout).removesuffix("\n")

    def run_git(
        self, *arguments: str, env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        """Run git in the repository, and leave its exit status to the caller."""
        folder = self.repository or self.root
        command = ["git"]
        if self.trusted:
            command += ["-c", f"safe.directory={folder.as_posix()}"]
        return subprocess.run(
            [*command, *arguments],
            cwd=folder,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )


def digest(path: Path) -> str | None:
    """A source file's fingerprint, which line endings do not change. None if it cannot be read."""
    hashed = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while piece := file.read(2**20):
                if piece.endswith(b"\r") and file.peek(1).startswith(b"\n"):  # a CRLF across two pieces
                    piece = piece[:-1]
                hashed.update(piece.replace(b"\r\n", b"\n"))
    except OSError:
        return None
    return hashed.hexdigest()


def digest_of(content: bytes) -> str:
    """The fingerprint of a file that holds these bytes."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
