"""The gate against an oracle, on random histories: no false green, and no false red.

`HISTORIES=10000 pytest tests/gate/test_model.py -s` is the long run.
"""

import collections
import functools
import os
import shutil

import pytest

from accel_harness.records.checkout import Checkout
from accel_harness.records.identity import identify
from accel_harness.records.lines import Selection, Shard
from accel_harness.records.load import find_records, read_records
from support.histories import FILES, IN_THE_SOURCE, PACKAGES, make_history
from support.oracle import why_red
from support.plans import planned
from support.records import Runs, listed

HISTORIES = int(os.environ.get("HISTORIES", "400"))


@pytest.fixture
def codes(project, runs, monkeypatch):
    """A real repository, and the head's fields for each code that a run may have run in it."""
    found = {"unknown": {}, "unknown commit": {"commit": "f" * 40, "changes": {}}}

    def note(name):
        code = identify(Checkout.around(project.path))
        found[name] = {"commit": code.commit, "changes": code.changes}

    source = "".join(f"def {name}(): pass\n" for name in IN_THE_SOURCE)
    for package in PACKAGES:
        project.write(
            f"{package}/pytest.ini", f"[pytest]\npython_files = {' '.join(FILES)}\nnorecursedirs = inner"
        )
        for name in FILES:
            project.write(f"{package}/{name}", source)
    project.commit()
    note("older commit")
    project.write("a.py", source + "# new")
    note("committed since")
    project.commit()
    project.write("b.py", source + "# edited")
    note("before an edit")
    project.write("b.py", source)
    note("head")
    # The repository no longer changes, so git need answer each question only once.
    monkeypatch.setattr(Checkout, "git", functools.cache(Checkout.git))
    monkeypatch.setattr(Checkout, "run_git", functools.cache(Checkout.run_git))
    return found


def describe(case, what):
    return f"{case.id}={what}" + ("+skip-mark" if case.has_skip_mark else "")


def write_runs(history, where, runs, codes):
    for number, run in enumerate(history):
        machine = str(number) if where == "ci" else ""
        path = runs.run(
            run.backend,
            " ".join(describe(case, what) for case, what in run.outcomes.items()),
            end=run.end,
            id=run.id,
            chose_by=[run.chose_by.id] if run.chose_by else (),
            folder=machine,
            host=machine,
            job=run.job.name,
            attempt=run.attempt,
            started=run.clock,
            package=run.package,
            python=f"{run.python}.1",
            torch=f"{run.torch}.0+cpu",
            shard=Shard(run.job.shard, 2, "none") if run.job.shard else None,
            selection=Selection((run.file or ".",), (f"-k {run.keyword}",) if run.keyword else ()),
            **codes[run.code],
        )
        if run.fate == "lost":
            path.unlink()
        elif run.fate == "copied":
            shutil.copy(path, path.with_name(f"copy of {path.name}"))
        elif run.fate == "cut":
            path.write_bytes(path.read_bytes().rpartition(b'{"type":"exit"')[0] or path.read_bytes())
            path.write_bytes(path.read_bytes() + b'{"type":"ex')
        elif run.fate == "emptied":
            path.write_bytes(b"")


def tell(history, verdict):
    lines = [str(verdict.problems), str(listed(verdict))]
    lines.append(str({name: value for name, value in vars(history).items() if not isinstance(value, list)}))
    for run in (*(history.baseline or ()), *history.runs):
        cases = " ".join(describe(case, what) for case, what in run.outcomes.items() if what != "harness")
        facts = [
            value
            for name, value in vars(run).items()
            if name not in ("job", "clock", "outcomes", "chose_by", "id")
        ]
        lines.append(f"{run.job.name} {facts}: {cases}")
    return "\n".join(lines)


def test_the_gate_agrees_with_the_oracle(codes, project, tmp_path, monkeypatch):
    answers = collections.Counter()
    for seed in range(HISTORIES):
        history = make_history(seed)
        if all(run.fate in ("lost", "emptied") for run in history.runs):
            answers["no records, which is an error"] += 1
            continue
        monkeypatch.chdir(tmp_path if history.where == "no git" else project.path)
        runs = Runs(tmp_path / "out")
        write_runs(history.runs, history.where, runs, codes)
        baseline = None
        if history.baseline:
            earlier = Runs(tmp_path / "base")
            write_runs(history.baseline, history.where, earlier, codes)
            baseline = read_records(find_records([earlier.folder])).records
            shutil.rmtree(earlier.folder)
        plan = [planned(job.name, job.backend, job.package, job.python, job.torch) for job in history.jobs]
        verdict = runs.gate(
            plan=plan if history.has_plan else None,
            packages=history.packages if len(history.packages) > 1 else (),
            baseline=baseline,
            strict=history.strict,
            require=["cuda"] if history.require_cuda else [],
            may_fail={job.name for job in history.jobs if job.may_fail},
        )
        expected = why_red(history)
        if verdict.ok != (expected is None):
            pytest.fail(f"seed {seed}: the oracle says {expected}\n{tell(history, verdict)}", pytrace=False)
        answers[expected or "green"] += 1
        shutil.rmtree(runs.folder)
    print(answers)
    assert answers["green"] > HISTORIES / 5
    assert len(answers) >= 14, "some rule was never the one that decided"
