"""Records that are kept in a git remote, for jobs that run outside the workflow.

Each record is one commit with no parent, which holds the record's files and no code. Its ref is
`refs/harness/COMMIT/TIME-TREE`. No ref is ever moved, so machines that push at once cannot conflict.
"""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
import tempfile
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from accel_harness.errors import HarnessError, quoted
from accel_harness.records.checkout import Checkout
from accel_harness.records.file_names import SUFFIX, author_of
from accel_harness.records.identity import WorkingTree
from accel_harness.records.record import LARGEST_FILE, Record, read_head

_PULLED_FOLDER = "pulled"
_PREFIX = "refs/harness/"
_REF = re.compile(_PREFIX + r"(?P<commit>[0-9a-f]{40,64})/(?P<time>[0-9]{1,12})-(?P<tree>[0-9a-f]{40,64})")
_PUSHER_FILE = "pushed-by"
_LONGEST_PUSHER = 200
_LARGEST_TOTAL = 4 * LARGEST_FILE  # of one record's files
_REFS_AT_ONCE = 100  # to keep a command line short


@dataclass(frozen=True)
class StoredRecord:
    """One of the remote's refs."""

    ref: str
    object_id: str
    commit: str  # that the record ran
    time: int
    tree: str


class Remote:
    """The records in one remote of a checkout. `name` may also be a URL."""

    def __init__(self, checkout: Checkout, name: str) -> None:
        self._checkout = checkout
        self.name = name

    def stored(self, commit: str | None = None) -> list[StoredRecord]:
        """The records of one commit, or of all."""
        pattern = f"{_PREFIX}{commit}/*" if commit else f"{_PREFIX}*"
        found = []
        for line in self._git("ls-remote", "--", self.name, pattern).splitlines():
            object_id, _, ref = line.partition("\t")
            if match := _REF.fullmatch(ref):
                found.append(StoredRecord(ref, object_id, match["commit"], int(match["time"]), match["tree"]))
        return found

    def push(self, commit: str, records: Iterable[Record]) -> list[Record]:
        """Store all of the records or none. Returns those that were not there already."""
        present = {each.tree for each in self.stored(commit)}
        new = {}
        for record in records:
            tree = self._write_tree(record)
            if tree not in present:
                stored = self._git("commit-tree", "-m", f"Record of {record.path.stem} on {commit}", tree)
                new[f"{stored}:{_PREFIX}{commit}/{int(time.time())}-{tree}"] = record
        if new:
            self._push(list(new))
        return list(new.values())

    def fetch(self, stored: Sequence[StoredRecord]) -> None:
        """Download their objects, and leave no ref to them in the checkout."""
        options = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
        for refs in _in_batches([each.ref for each in stored]):
            self._git("fetch", *options, "--", self.name, *refs)

    def unpack(self, stored: StoredRecord, folder: Path) -> Path:
        """Write a fetched record into a folder of its own, so that it replaces no other. Returns its file."""
        files = self._list_files(stored)
        target = folder / _PULLED_FOLDER / stored.object_id[:16]
        [name] = [name for name in files if name.endswith(SUFFIX)]
        if target.exists():
            return target / name
        revision = f"{stored.object_id}^{{commit}}"
        pusher = self._git("log", "-1", "--no-show-signature", "--format=%cn <%ce>", revision, "--")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as temporary:
            unpacked = Path(temporary, "record")
            unpacked.mkdir()
            for file, object_id in files.items():
                (unpacked / file).write_bytes(self._git_bytes("cat-file", "blob", object_id))
            if read_head(unpacked / name).commit != stored.commit:
                raise HarnessError("its record is of another commit")
            (unpacked / _PUSHER_FILE).write_bytes(os.fsencode(pusher[:_LONGEST_PUSHER]))
            unpacked.rename(target)
        return target / name

    def delete(self, stored: Sequence[StoredRecord]) -> None:
        """Delete their refs from the remote."""
        for refspecs in _in_batches([f":{each.ref}" for each in stored]):
            self._push(refspecs)

    def _write_tree(self, record: Record) -> str:
        """Put the record's files in git's store, byte for byte, and leave the checkout's index alone."""
        if author_of(record.path) is None:
            raise HarnessError(f"{record.path} has been renamed; give it the name that pytest gave it")
        with tempfile.TemporaryDirectory() as temporary:
            index = {"GIT_INDEX_FILE": str(Path(temporary, "index"))}
            for path in record.path.parent.glob(f"{glob.escape(record.path.stem)}.*"):
                if author_of(path):
                    blob = self._git("hash-object", "-w", "--no-filters", "--", str(path.absolute()))
                    self._git("update-index", "--add", "--cacheinfo", "100644", blob, path.name, env=index)
            return self._git("write-tree", env=index)

    def _list_files(self, stored: StoredRecord) -> dict[str, str]:
        """The object behind each file's name. Only the names that the harness gives are ever written."""
        files = {}
        sizes = []
        for entry in self._git("ls-tree", "-z", "--long", stored.object_id).split("\0")[:-1]:
            description, _, name = entry.partition("\t")
            mode, _, object_id, size = description.split()
            if mode != "100644" or Path(name).name != name or author_of(Path(name)) is None:
                raise HarnessError(f"it holds {quoted(name)}, which is not one of a record's files")
            files[name] = object_id
            sizes.append(int(size))
        if sum(name.endswith(SUFFIX) for name in files) != 1:
            raise HarnessError("it does not hold exactly one record")
        if max(sizes) > LARGEST_FILE or sum(sizes) > _LARGEST_TOTAL:
            limits = f"a file may have {LARGEST_FILE >> 20} MiB, and all of them {_LARGEST_TOTAL >> 20} MiB"
            raise HarnessError(f"it is too large: {limits}")
        return files

    def _push(self, refspecs: Sequence[str]) -> None:
        self._git(
            "push", "--atomic", "--no-follow-tags", "--recurse-submodules=no", "--", self.name, *refspecs
        )

    def _git(self, *arguments: str, env: Mapping[str, str] | None = None) -> str:
        return os.fsdecode(self._git_bytes(*arguments, env=env)).removesuffix("\n")

    def _git_bytes(self, *arguments: str, env: Mapping[str, str] | None = None) -> bytes:
        done = self._checkout.run_git(*arguments, env=env)
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())
            raise HarnessError(f"`git {arguments[0]}` failed: {said}")
        return done.stdout


def clean_commit(checkout: Checkout) -> str:
    """The commit that is checked out. Raises `HarnessError` if the files are not that commit's."""
    tree = WorkingTree(checkout)
    changed = tree.changed_since(tree.commit)
    if tree.commit is None or changed is None:
        raise HarnessError(f"git knows no commit in {checkout.root}, and records are pushed for a commit")
    if dirty := sorted({*changed, *tree.untracked_code}):
        advice = "commit or stash them, and run the tests on the commit itself"
        raise HarnessError(f"the checkout has uncommitted changes, such as {dirty[0]}; {advice}")
    return tree.commit


def delete_records_of(jobs: Collection[str], folder: Path) -> None:
    """Delete from a folder these jobs' records, and all that was pulled or looks as if it was."""
    if (folder / _PULLED_FOLDER).exists():
        shutil.rmtree(folder / _PULLED_FOLDER)
    for path in list(folder.rglob(_PUSHER_FILE)):
        path.unlink()
    for path in list(folder.rglob(f"*{SUFFIX}")):
        with contextlib.suppress(HarnessError):  # the gate will name a file that is no record
            if read_head(path).job in jobs:
                path.unlink()


def pusher_of(record: Path) -> str | None:
    """git's committer of a record that was pulled. None for any other."""
    try:
        with record.with_name(_PUSHER_FILE).open(encoding="utf-8", errors="replace") as file:
            return file.read(_LONGEST_PUSHER)
    except OSError:
        return None


def who_pushed(records: Iterable[Record]) -> list[str]:
    """A sentence for each person who pushed some of these records."""
    labels: dict[str, set[str]] = {}
    for record in records:
        if pusher := pusher_of(record.path):
            labels.setdefault(pusher, set()).add(record.label)
    return [f"{', '.join(sorted(names))} ran elsewhere, pushed by {who}" for who, names in labels.items()]


def _in_batches(words: Sequence[str]) -> list[Sequence[str]]:
    return [words[start : start + _REFS_AT_ONCE] for start in range(0, len(words), _REFS_AT_ONCE)]
