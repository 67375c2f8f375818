"""Which code a run ran, and whether the checkout still holds that code.

The code is a commit, and a digest of each file that differs from it. So it stays the same code when those
changes are committed. docs/gate.md lists the files that make no difference.
"""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from accel_harness.records import file_kinds
from accel_harness.records.checkout import Checkout, digest_of
from accel_harness.records.fingerprints import (
    EXECUTABLE,
    fingerprint_of_content,
    fingerprint_of_file,
    fingerprint_of_link,
    fingerprint_sources,
)
from accel_harness.records.pytest_settings import find_pytest_settings, matches_any

# Where CI services name the commit that they run: GitHub, GitLab, Buildkite, CircleCI, Azure, Bitbucket,
# CodeBuild, Drone, Travis and Jenkins.
_COMMIT_VARIABLES = (
    *("GITHUB_SHA", "CI_COMMIT_SHA", "BUILDKITE_COMMIT", "CIRCLE_SHA1", "BUILD_SOURCEVERSION"),
    *("BITBUCKET_COMMIT", "CODEBUILD_RESOLVED_SOURCE_VERSION", "DRONE_COMMIT_SHA", "TRAVIS_COMMIT"),
    "GIT_COMMIT",
)
_MOST_UNTRACKED_DATA_FILES = 2000
_LARGEST_HASHED = 4 * 2**20  # a larger untracked file is known by its size
_REPOSITORY = "tree:"  # begins the fingerprint of a submodule, or of a clone inside the checkout
# git's modes.
_EXECUTABLE_MODE, _LINK_MODE, _SUBMODULE_MODE = "100755", "120000", "160000"


@dataclass(frozen=True)
class Code:
    """A commit, and how the files differed from it. A deleted file has None for a fingerprint."""

    commit: str | None  # None before the first commit, when every file is a change
    changes: Mapping[str, str | None] | None = None  # None: git could not tell
    commit_assumed: bool = False
    sources: Mapping[str, str | None] | None = None  # where there is neither a repository nor a commit

    @property
    def changed_source(self) -> dict[str, str | None]:
        """The changes to source files, without those to data and to what earlier runs left behind."""
        return {name: each for name, each in (self.changes or {}).items() if _is_code(name, each)}


def identify(checkout: Checkout) -> Code:
    """The code that a checkout holds now."""
    if not checkout.has_repository:
        # As in a container that has no git, or in a copy on a cluster.
        if assumed := commit_named_by_ci():
            return Code(assumed, commit_assumed=True)
        return Code(None, sources=fingerprint_sources(checkout.root))
    tree = WorkingTree(checkout)
    commit = tree.commit
    if tree.is_fresh_from_actions:
        return Code(commit, {})
    tracked = tree.changed_since(commit)
    if tracked is None:
        return Code(commit)
    data = []
    for name in tree.untracked:
        if name not in tree.untracked_code and not file_kinds.may_hold_secrets(name):
            data.append(name)
    names = sorted({*tracked, *tree.untracked_code, *data[:_MOST_UNTRACKED_DATA_FILES]})
    return Code(commit, {name: tree.fingerprint(name) for name in names})


def commit_named_by_ci() -> str | None:
    """The commit that a CI service says it is running, if any does."""
    for variable in _COMMIT_VARIABLES:
        value = os.environ.get(variable, "").strip().lower()
        if re.fullmatch(r"[0-9a-f]{7,64}", value):  # Buildkite's may be "HEAD"
            return value
    return None


class WorkingTree:
    """The files of a checkout. It asks git each question once, so make a new one after they change."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self.changed_since = functools.cache(self._changed_since)
        self.fingerprint = functools.cache(self._fingerprint)
        self._entries_of = functools.cache(self._list_commit)
        self._settings_for = functools.cache(find_pytest_settings)
        self._is_in_tool_folder = functools.cache(self._check_tool_folder)

    @functools.cached_property
    def commit(self) -> str | None:
        """The commit that is checked out, if git can tell."""
        return self._checkout.resolve("HEAD")

    @property
    def is_readable(self) -> bool:
        """Whether git can say what is here."""
        return self._checkout.has_repository and self._tracked is not None

    @functools.cached_property
    def is_fresh_from_actions(self) -> bool:
        """There, whatever differs was changed by the job's own steps, which are part of the commit."""
        if os.environ.get("GITHUB_ACTIONS") != "true" or self.commit is None:
            return False
        workspace = os.environ.get("GITHUB_WORKSPACE")
        is_workspace = bool(workspace) and Path(str(workspace)).resolve() == self._checkout.root
        return is_workspace or os.environ.get("GITHUB_SHA") == self.commit

    @functools.cached_property
    def untracked(self) -> list[str]:
        """The files and the nested clones that git neither tracks nor ignores, less what tools made."""
        names = []
        for entry in self._list("ls-files", "--others", "--exclude-standard") or ():
            folder = entry.rpartition("/")[0]  # a nested clone's entry ends in a slash
            if not file_kinds.is_written_by_a_run(entry) and not self._is_in_tool_folder(folder):
                names.append(entry.removesuffix("/"))
        return names

    @functools.cached_property
    def untracked_code(self) -> set[str]:
        """Those of them that are source files or nested clones."""
        return {name for name in self.untracked if file_kinds.is_source(name) or self._inner_tree(name)}

    def difference(self, code: Code, was_read: Callable[[str], bool]) -> str | None:
        """Say how these files differ from some code. None if they are that code.

        Prose and untracked data make no difference, unless `was_read` says that the run read the file.
        """
        if code.commit == self.commit:
            is_known_by_commit_alone = code.changes is None
            if is_known_by_commit_alone or (not code.changes and self.is_fresh_from_actions):
                return None
        changed = self.changed_since(code.commit)
        if changed is None:
            return "that commit is not in this clone"
        then = code.changes or {}
        for name in sorted({*changed, *then, *self.untracked}):
            if file_kinds.is_prose(name) and not was_read(name):
                continue
            if name in then:
                differs = self._has_changed_again(name, then[name], changed.get(name), was_read)
            else:
                differs = self._has_changed(name, code.commit, changed.get(name))
            if differs:
                return f"{name} differs"
        return None

    def first_edit(self, code: Code) -> str | None:
        """A file in which some code differed from its own commit, other than prose and untracked data."""
        entries = self._entries_of(code.commit) if code.commit else {}
        for name, fingerprint in sorted((code.changes or {}).items()):
            if name not in entries:
                if _is_code(name, fingerprint):
                    return name
            elif not file_kinds.is_prose(name):
                committed = self._committed_fingerprint(name, code.commit)
                if not _still_serves(committed, fingerprint):
                    return name
        return None

    def touched_since(self, moment: float) -> str | None:
        """A tracked source file that was written after this time, if there is one."""
        for name in sorted(filter(file_kinds.is_source, self._tracked or ())):
            path = self._checkout.root / name
            if path.exists() and path.stat().st_mtime > moment:
                return name
        return None

    def _has_changed_again(
        self, name: str, fingerprint: str | None, status: str | None, was_read: Callable[[str], bool]
    ) -> bool:
        """For a file that differed from the commit already. `status` is git's letter for it now."""
        is_tracked = status is not None or name in (self._tracked or ())
        if not is_tracked and not _is_code(name, fingerprint) and not was_read(name):
            return False  # untracked data is mostly what tests and reports wrote
        if status == "A" and file_kinds.is_report(self._checkout.root, name):
            return False
        path = self._checkout.root / name
        if path.is_file() and fingerprint == _size_of(path):
            return False  # a large file that was untracked is still known by its size once it is committed
        return not _still_serves(self.fingerprint(name), fingerprint)

    def _has_changed(self, name: str, commit: str | None, status: str | None) -> bool:
        """For a file that was as committed, or did not exist."""
        if status is None:  # so it is new, and untracked
            return file_kinds.is_found_by_pytest(name) or self._is_in_python_files(name)
        if status == "A":
            return not file_kinds.may_be_output(name) and not file_kinds.is_report(self._checkout.root, name)
        return not _still_serves(self.fingerprint(name), self._committed_fingerprint(name, commit))

    def _is_in_python_files(self, name: str) -> bool:
        """Whether the project's own pytest settings make a test file of it."""
        path = self._checkout.root / name
        if path.suffix != ".py":
            return False
        return matches_any(path, self._settings_for(path.parent).words("python_files"))

    def _list(self, *arguments: str) -> list[str] | None:
        """The entries that a git command lists. None if it failed."""
        listed = self._checkout.git(arguments[0], "-z", *arguments[1:])
        return None if listed is None else listed.split("\0")[:-1]

    @functools.cached_property
    def _tracked(self) -> set[str] | None:
        names = self._list("ls-files")
        return None if names is None else set(names)

    @functools.cached_property
    def _has_modes(self) -> bool:
        """Whether this file system's executable bits mean anything."""
        return self._checkout.git("config", "--type=bool", "core.fileMode") != "false"

    def _list_commit(self, commit: str | None) -> dict[str, tuple[str, str]]:
        """The mode and the object's id of each file in a commit."""
        resolved = self._checkout.resolve(commit) if commit else None
        entries = {}
        for entry in (self._list("ls-tree", "-r", resolved) if resolved else None) or ():
            description, _, name = entry.partition("\t")
            mode, _, object_id = description.split()
            entries[name] = (mode, object_id)
        return entries

    def _changed_since(self, commit: str | None) -> dict[str, str] | None:
        """git's status letter for each tracked file that differs from a commit. None if git cannot tell."""
        if self._tracked is None:
            return None
        if commit is None:
            return {name: "A" for name in self._tracked if not file_kinds.is_written_by_a_run(name)}
        resolved = self._checkout.resolve(commit)
        if resolved is None:
            return None
        settings = ("-c", "diff.autoRefreshIndex=true", "--no-optional-locks")
        options = ("--name-status", "--no-renames", "--ignore-submodules=none", "-z")
        listed = self._checkout.git(*settings, "diff", *options, resolved, "--")
        if listed is None:
            return None
        fields = listed.split("\0")[:-1]
        changed = dict(zip(fields[1::2], fields[::2], strict=True))
        for name in self._unwatched:
            if self.fingerprint(name) != self._committed_fingerprint(name, resolved):
                changed.setdefault(name, "M")
        return {name: status for name, status in changed.items() if not file_kinds.is_written_by_a_run(name)}

    @functools.cached_property
    def _unwatched(self) -> list[str]:
        """The files that `git diff` does not look at, under `--assume-unchanged` or `--skip-worktree`."""
        entries = self._list("ls-files", "-v") or ()
        names = [entry[2:] for entry in entries if entry.startswith(("h", "s", "S"))]
        # Those that a sparse checkout leaves out have not been deleted.
        return [name for name in names if (self._checkout.root / name).is_file()]

    def _committed_fingerprint(self, name: str, commit: str | None) -> str | None:
        mode, object_id = self._entries_of(commit).get(name, (None, ""))
        if mode is None:
            return None
        if mode == _SUBMODULE_MODE:
            inner = self._inner_tree(name)
            return _fingerprint_of_tree(inner._objects_of(object_id)) if inner else None
        if self._is_too_large_to_read(object_id):
            return f"object {object_id}"  # git has said that it differs
        content = self._checkout.run_git("cat-file", "blob", object_id).stdout
        if mode == _LINK_MODE:
            return fingerprint_of_link(content)
        is_executable = mode == _EXECUTABLE_MODE and self._has_modes
        return fingerprint_of_content(name, content) + (EXECUTABLE if is_executable else "")

    def _is_too_large_to_read(self, object_id: str) -> bool:
        return int(self._checkout.git("cat-file", "-s", object_id) or 0) > 16 * _LARGEST_HASHED

    def _fingerprint(self, name: str) -> str | None:
        folder, _, file = name.rpartition("/")
        parent = self._checkout.inside(folder)
        if parent is None or file in ("", "..") or "\0" in file:
            return None
        path = parent / file
        try:
            if path.is_symlink():
                return fingerprint_of_file(path)
            if inner := self._inner_tree(name):
                return _fingerprint_of_tree(inner.objects_now())
            if path.is_file() and path.stat().st_size > _LARGEST_HASHED and name not in (self._tracked or ()):
                return _size_of(path)
            fingerprint = fingerprint_of_file(path)
            if fingerprint and self._has_modes and path.stat().st_mode & 0o100:
                return fingerprint + EXECUTABLE
        except OSError:
            return None
        return fingerprint

    def _inner_tree(self, name: str) -> WorkingTree | None:
        path = self._checkout.root / name
        if path.is_symlink() or not (path / ".git").exists() or self._checkout.inside(name) is None:
            return None
        return WorkingTree(Checkout(path, trusted=self._checkout.trusted))

    def _objects_of(self, commit: str | None) -> dict[str, str | None]:
        return {name: object_id for name, (_, object_id) in self._entries_of(commit).items()}

    def objects_now(self) -> dict[str, str | None]:
        """The id that each file would have if all were committed, so that committing changes nothing."""
        objects = self._objects_of(self.commit)
        for name in {*(self.changed_since(self.commit) or ()), *self.untracked_code}:
            path = self._checkout.root / name
            if path.is_file():
                objects[name] = self._checkout.git("hash-object", "--", name)
            elif path.exists():
                objects[name] = self.fingerprint(name)
            else:
                objects.pop(name, None)
        return objects

    def _check_tool_folder(self, folder: str) -> bool:
        if not folder:
            return False
        if self._is_in_tool_folder(folder.rpartition("/")[0]):
            return True
        return file_kinds.is_tool_folder(self._checkout.root / folder)


def _is_code(name: str, fingerprint: str | None) -> bool:
    return file_kinds.is_source(name) or (fingerprint or "").startswith(_REPOSITORY)


def _still_serves(now: str | None, then: str | None) -> bool:
    """Whether a file can stand for the one that a run had. It may have become executable since."""
    return now == then or (now is not None and now.removesuffix(EXECUTABLE) == then)


def _fingerprint_of_tree(objects: Mapping[str, str | None]) -> str:
    return _REPOSITORY + digest_of(json.dumps(objects, sort_keys=True).encode())


def _size_of(path: Path) -> str:
    return f"{path.stat().st_size} bytes"
