"""Write records directly, for sizes and oddities that would be slow to get from pytest."""

import contextlib
import functools
import gc
import io
import json
import os
import re
import uuid
from unittest import mock

import pytest

from accel_harness.ci.plan import Expected
from accel_harness.cli import main
from accel_harness.gate.expectations import Expectations
from accel_harness.gate.verdict import decide
from accel_harness.hardware.facts import Detection, Reason
from accel_harness.records.lines import (
    BaselineLine,
    CaseLine,
    CollectLine,
    Deselection,
    ExitLine,
    HardwareLine,
    Head,
    NeverRuns,
    Outcome,
    ResultLine,
    Selection,
)
from accel_harness.records.load import find_records, keep_one_code, read_records
from accel_harness.records.merge import merge
from accel_harness.records.writer import RecordWriter
from support.plans import planned
from support.project import Ran


def write_record(folder, results, *, job=None, started=1.0, text="", **head):
    """`results` maps each node id to its outcome. Every case is on cpu."""
    lines = [
        {"type": "accel-harness-record", "format": 1, "id": uuid.uuid4().hex, "job": job, "attempt": 1}
        | {
            "started": started,
            "commit": None,
            "package": ".",
            "python": "3.11",
            "platform": "linux",
            "torch": None,
        }
        | {"home": "cpu", "named": ["cpu"], "named_modes": [], "takeover": []}
        | head
    ]
    lines += [{"type": "case", "id": node, "backends": ["cpu"], "mode": None} for node in results]
    for number, (node, outcome) in enumerate(results.items()):
        line = {"type": "result", "id": node, "outcome": outcome, "backend": "cpu", "text": text}
        line |= {
            "executed": outcome in ("passed", "failed"),
            "start": started + number,
            "duration": number / 100,
        }
        if outcome == "suppressed":
            line |= {
                "text": "",
                "reasons": [{"backend": "cpu", "code": "unmet", "detail": text, "requirement": "dtype"}],
            }
        lines.append(line)
    lines.append({"type": "exit", "status": int("failed" in results.values())})
    folder.mkdir(exist_ok=True)
    path = folder / f"{lines[0]['id']}.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


WHOLE = Selection((".",))
_ENDINGS = {"killed": [], "crashed": [ExitLine(0, final=False)]}
_RESULTS = {
    "passed": {"outcome": Outcome.PASSED, "executed": True},
    "used": {"outcome": Outcome.PASSED, "executed": True, "allocated": True},
    "unused": {"outcome": Outcome.PASSED, "executed": True, "allocated": False},
    "uncalled": {"outcome": Outcome.PASSED, "executed": False},
    "failed": {"outcome": Outcome.FAILED, "executed": True},
    "error": {"outcome": Outcome.ERROR, "executed": False},
    "xfailed": {"outcome": Outcome.XFAILED, "executed": True},
    "known": {"outcome": Outcome.XFAILED, "executed": True, "known_failure": True},
    "known-in-setup": {"outcome": Outcome.XFAILED, "executed": False, "known_failure": True},
    "skipped": {"outcome": Outcome.SKIPPED, "executed": False},
    "used-and-skipped": {"outcome": Outcome.SKIPPED, "executed": False, "allocated": True},
    "limit": {"outcome": Outcome.SKIPPED, "executed": False, "at_limit": True},
}


class Runs:
    """A folder of records that the real writer makes from short descriptions, and the gate's view of it.

    `run("cuda", "a=passed b[cuda]=failed")` is a job named after its backend, with two cases in t.py. An id
    may name its file, as `u.py::a`. `b[cuda]` is a case of cuda, and `c{cuda,rocm}` is the case `c` of both.
    After `=` comes a key of `_RESULTS`; or `unfinished`; or who deselected it; or `no:CODE`, for suppressed,
    perhaps as `no:CODE:BACKEND`. `u.py=error` and `u.py=skipped` are modules that were not collected.
    `+skip-mark` or `+no-parameters` at the end says why a case never runs.
    """

    def __init__(self, folder):
        self.folder = folder
        self._count = 0

    def run(self, backend, cases, *, end=None, hardware=None, folder="", chose_by=(), **head):
        """`end` is an exit status, "killed" or "crashed". `chose_by` holds the ids of its baseline's records.

        Other keywords are fields of the head.
        """
        self._count += 1
        defaults = {
            "id": f"{self._count * 0x9E3779B97F4B % 16**12:012x}",  # in no order
            "job": backend,
            "started": self._count,
            "python": "3.11.7",
            "platform": "linux",
            "torch": "2.13.0",
            "host": "here",
            "named": (backend,) if backend else (),
            "home": backend or "cpu",
            "selection": WHOLE,
        }
        head = Head(**defaults | head)
        described = [each.rpartition("=")[::2] for each in cases.split()]
        lines = [line for node, what in described for line in _lines(node, what, head.home)]
        lines.sort(key=lambda line: isinstance(line, ResultLine))
        if chose_by:
            lines.insert(0, BaselineLine(tuple(chose_by)))
        if hardware:
            found = {
                name: Detection(reason=Reason(why, why) if why else None) for name, why in hardware.items()
            }
            lines.insert(0, HardwareLine(found))
        if end is None:
            end = int(any(what in ("failed", "error") for _, what in described))
        writer = RecordWriter(self.folder / folder, head)
        writer.write(*lines, *(_ENDINGS[end] if end in _ENDINGS else [ExitLine(end)]))
        writer.close()
        return writer.path

    def load(self, commit=None):
        return keep_one_code(read_records(find_records([self.folder])), commit)

    def merged(self):
        return merge(self.load().records)

    def gate(self, plan=None, deferred=(), commit=None, **expected):
        """A planned job is its backend's name, or `JOB:BACKEND`, or an `Expected`."""
        if plan is not None:
            plan = [_expected(job) for job in plan]
        expectations = Expectations(plan, [_expected(job) for job in deferred], **expected)
        return decide(self.load(commit), expectations)[1]


def listed(verdict):
    """The lists that are not empty, each as one string of short ids."""
    return {
        kind.value: " ".join(name.removeprefix("t.py::") for name in names)
        for kind, names in verdict.lists.items()
        if names
    }


def _expected(job):
    if isinstance(job, Expected):
        return job
    return planned(job.partition(":")[0], job.rpartition(":")[2], None)


def _lines(node, what, home):
    if node.endswith(".py") or not node:
        return [CollectLine(node, Outcome(what), what)]
    backends = None
    if match := re.fullmatch(r"(.*)\{(.*)\}", node):
        node, backends = match[1], tuple(filter(None, match[2].split(",")))
    elif match := re.search(r"\b(cpu|sim|simcuda|cuda|rocm|xpu|mps)\]$", node):
        backends = (match[1],)
    node = node if "::" in node else f"t.py::{node}"
    backend = backends[0] if backends and home not in backends else home
    what, _, never_runs = what.partition("+")
    never_runs = NeverRuns(never_runs) if never_runs else None
    if what in ("user", "harness", "shard", "unaffected"):
        return [CaseLine(node, backends, deselected=Deselection(what), never_runs=never_runs)]
    lines = [CaseLine(node, backends, never_runs=never_runs)]
    if what.startswith("no:"):
        code, _, names = what.removeprefix("no:").partition(":")
        reason = Reason(code, code, "memory" if code == "unmet" else None)
        reasons = tuple((name, reason) for name in (names.split(",") if names else backends or [None]))
        lines.append(ResultLine(node, Outcome.SUPPRESSED, None, False, reasons=reasons))
    elif what != "unfinished":
        lines.append(ResultLine(node, backend=backend, **_RESULTS[what]))
    return lines


def harness(project, *arguments, env=None, cwd="."):
    """Like `project.harness`, but in this process, which takes a tenth of the time."""
    out, err = io.StringIO(), io.StringIO()
    with (
        pytest.MonkeyPatch.context() as patch,
        mock.patch.dict(os.environ, project.env | (env or {}), clear=True),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        patch.chdir(project.path / cwd)
        status = main([str(each) for each in arguments])
    gc.unfreeze()
    return Ran(status, out.getvalue(), err.getvalue())


@pytest.fixture
def project(project):
    """The usual project, whose `harness` command runs in this process."""
    project.harness = functools.partial(harness, project)
    return project


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """An empty folder of records, judged from outside any repository and any CI."""
    for name in list(os.environ):
        if name.startswith("GITHUB_") or "COMMIT" in name:
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    return Runs(tmp_path / "out")
