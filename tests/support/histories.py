"""Random matrices, and random histories of running them, as plain data. Nothing here knows the gate."""

import random
from dataclasses import dataclass, field

FILES = ("a.py", "b.py")
PACKAGES = (".", "inner")
GPUS = ("simcuda", "cuda")
# Each kind of test, and the backends of its cases. A plain test has one id for all.
KINDS = {
    "plain": [None],
    "plain, and takes a GPU if there is one": [None],
    "plain, and skips without a GPU": [None],
    "device": ["cpu", "sim", *GPUS],
    "gpu": list(GPUS),
}
MATRICES = ("cpu", "cpu sim", "cpu cuda", "cpu simcuda", "cpu simcuda", "cpu simcuda cuda", "cpu sim cuda")
MATRICES += ("cuda", "sim", "simcuda")
PASSES = ("passed", "used", "unused")
THIS_CODE = ("head", "committed since")  # the second ran before its changes were committed
OTHER_CODE = ("older commit", "unknown commit", "before an edit")
IN_THE_SOURCE = ("kept", "more")  # the tests that the files in git define. "doomed" and "removed" are not


@dataclass(frozen=True)
class Case:
    package: str
    file: str
    test: str
    backend: str | None  # None for a plain test
    kind: str = field(compare=False)
    has_skip_mark: bool = field(default=False, compare=False)

    @property
    def id(self):
        return f"{self.file}::{self.test}" + (f"[{self.backend}]" if self.backend else "")


@dataclass(frozen=True)
class Job:
    name: str
    backend: str
    package: str
    shard: int | None = None  # of two
    may_fail: bool = False
    python: str = "3.11"
    torch: str = "2.13"


@dataclass(eq=False)
class Run:
    job: Job
    backend: str  # this and the next three are what it really ran
    package: str
    python: str
    torch: str
    code: str
    attempt: int
    clock: float
    file: str | None  # the only one that it was asked for
    keyword: str | None  # the only test that it was asked for
    outcomes: dict[Case, str] = field(default_factory=dict)  # of each collected case, in the words of `Runs`
    end: int | str = 0
    fate: str = "kept"  # or lost, copied, cut (in its last line) or emptied
    id: str = ""
    chose_by: "Run | None" = None  # the run of the baseline that answers for its unaffected cases


@dataclass
class History:
    where: str  # "laptop", "no git", or "ci", where each run has a machine and a folder of its own
    packages: tuple[str, ...]
    jobs: list[Job]
    runs: list[Run]  # in the order in which they really happened
    baseline: list[Run] | None  # what the gate is given: whole runs of the jobs, on earlier code
    has_plan: bool
    strict: bool
    require_cuda: bool


def make_history(seed):
    """Each history has a level of trouble of its own, so that many end green and many have one fault."""
    dice = random.Random(seed)
    packages = dice.choice([PACKAGES[:1]] * 3 + [PACKAGES])
    trouble = dice.choice([0.01, 0.03, 0.1]) / len(packages)
    where = dice.choice(["laptop", "laptop", "no git", "ci"])
    cases, jobs = _make_cases(dice, packages), _make_jobs(dice, packages)
    baseline = _make_baseline(dice, cases, jobs) if dice.random() < 0.4 else None
    to_choose_by = {run.job: run for run in baseline} if baseline and dice.random() < 0.6 else {}
    todo = [job for job in jobs if dice.random() > trouble] or jobs[:1]
    if len(packages) > 1 and dice.random() < 0.1:
        todo = [job for job in todo if job.package == todo[0].package]
    dice.shuffle(todo)
    runs = []
    rerunnable = list(todo)
    for round_number in range(dice.randint(1, 3)):
        for job in todo:
            attempt = round_number + 1 if where == "ci" else 1
            # A first round goes wrong more often, which gives the reruns something to mend.
            rate = trouble * 3 if round_number == 0 else trouble
            runs.append(_make_run(dice, rate, where, job, attempt, cases, packages))
            if job in to_choose_by and dice.random() < 0.8:
                _leave_out_unaffected(dice, rate, runs[-1], to_choose_by[job])
        todo = [job for job in rerunnable if dice.random() < 0.7]
        if where == "no git" and dice.random() < 0.5:
            cases = [case for case in cases if case.test != "doomed"]
    has_plan, strict, require_cuda = (dice.random() < chance for chance in (0.5, 0.4, 0.15))
    if to_choose_by and dice.random() < 0.25:
        partial = [run for run in baseline if dice.random() < 0.7]
        baseline = dice.choice(
            [None, partial or None, _make_baseline(dice, cases, jobs)]
        )  # the last is another
    return History(where, packages, jobs, runs, baseline, has_plan, strict, require_cuda)


def _make_cases(dice, packages):
    kinds = dice.choice([list(KINDS), list(KINDS), list(KINDS)[:3]])  # the last is a suite that nobody edited
    cases = []
    for package in packages:
        for file in FILES:
            for test in ["kept", *dice.sample(["more", "doomed"], dice.randint(0, 2))]:
                kind, has_skip_mark = dice.choice(kinds), dice.random() < 0.03
                cases += [Case(package, file, test, backend, kind, has_skip_mark) for backend in KINDS[kind]]
    return cases


def _make_jobs(dice, packages):
    jobs = []
    for backend in dice.choice(MATRICES).split():
        shape = dice.choice(["one", "one", "python", "torch", "shards", "nightly"])
        for number, package in enumerate(packages):
            name = f"{backend}{number}"
            if shape == "shards":
                jobs += [Job(f"{name}-{part}of2", backend, package, shard=part) for part in (1, 2)]
            else:
                jobs.append(Job(name, backend, package))
            if shape == "python":
                jobs.append(Job(f"{name}-python", backend, package, python="3.12"))
            elif shape == "torch":
                jobs.append(Job(f"{name}-torch", backend, package, torch="2.11"))
            elif shape == "nightly":
                jobs.append(Job(f"{name}-nightly", backend, package, may_fail=True))
    if dice.random() < 0.1:
        jobs.append(Job("experiment", "cuda", ".", may_fail=True))
    return jobs


def _make_baseline(dice, cases, jobs):
    cases = [Case(case.package, case.file, case.test, case.backend, case.kind) for case in cases]
    cases.append(Case(".", FILES[0], "removed", None, "plain"))
    runs = []
    for job in jobs:
        run = Run(job, job.backend, job.package, job.python, job.torch, "older commit", 1, 0, None, None)
        run.id = f"{dice.getrandbits(64):016x}"
        _choose_outcomes(dice, 0.03, run, _select(run, cases))
        runs.append(run)
    return runs


def _leave_out_unaffected(dice, rate, run, earlier):
    """Now and then it leaves out a test that it should not, as one of another Python's baseline would."""
    share = dice.choice([0.5, 1])
    for case, what in run.outcomes.items():
        has_passed = earlier.outcomes.get(case) in PASSES or dice.random() < rate
        if what in PASSES and has_passed and dice.random() < share:
            run.outcomes[case] = "unaffected"
            run.chose_by = earlier


def _make_run(dice, rate, where, job, attempt, cases, packages):
    def sometimes(values, usual, scale=1.0):
        return dice.choice(values) if dice.random() < rate * scale else usual

    code = "unknown"
    if where != "no git":
        code = sometimes(OTHER_CODE, dice.choice(THIS_CODE), 2)
    run = Run(
        job=job,
        backend=sometimes(["cpu", *GPUS], job.backend, 0.3),
        package=sometimes(packages, job.package, 0.5),
        python=sometimes(["3.13"], job.python, 0.3),
        torch=sometimes(["2.6"], job.torch, 0.3),
        code=code,
        attempt=attempt,
        clock=dice.uniform(0, 1000),
        file=sometimes(FILES, None, 3),
        keyword=sometimes(["kept", "more", "typo"], None, 2),
        fate=sometimes(["lost", "copied", "cut", "emptied"], "kept"),
    )
    run.id = f"{dice.getrandbits(64):016x}"
    selected = _select(run, cases)
    _choose_outcomes(dice, rate, run, selected)
    _choose_end(dice, rate, run, selected)
    return run


def _select(run, cases):
    """Note what the run deselects, and return the rest of what it collects."""
    selected = []
    for case in cases:
        if case.package != run.package or run.file not in (None, case.file):
            continue
        if case.backend not in (None, run.backend) or (case.backend is None and run.backend == "sim"):
            run.outcomes[case] = "harness"
        elif run.keyword not in (None, case.test):
            run.outcomes[case] = "user"
        else:
            selected.append(case)
    return selected


def _choose_outcomes(dice, rate, run, selected):
    for_all = None  # as when a conftest skips everything, hides the GPU or meets a limit
    if dice.random() < rate:
        for_all = dice.choice(
            {"simcuda": ["skipped", "unused", "limit"], "cuda": ["skipped", "unused"]}.get(
                run.backend, ["skipped"]
            )
        )
    is_counted = dice.random() < 0.8  # allocations are not, on some GPUs
    for number, case in enumerate(selected):
        odd = ["failed", "error", "skipped", "skipped", "xfailed", "uncalled"]
        if case.backend:
            odd += ["no:unmet", "no:unmet", "no:declared"]
        if run.backend in ("sim", "simcuda"):
            odd += ["limit"] * 4
        usual = "passed"
        if run.backend in GPUS and is_counted:
            usual = "unused" if case.kind == "plain" else "used"
            odd += ["unused"] * 3
        elif run.backend == "cpu" and case.kind == "plain, and skips without a GPU":
            usual = "skipped"

        if run.job.shard not in (None, number % 2 + 1):
            run.outcomes[case] = "shard"
        elif case.has_skip_mark:
            run.outcomes[case] = "skipped"
        else:
            run.outcomes[case] = for_all or (dice.choice(odd) if dice.random() < rate * 1.5 else usual)


def _choose_end(dice, rate, run, selected):
    outcomes = set(run.outcomes.values())
    if outcomes & {"failed", "error"}:
        run.end = 1
    elif not selected and "user" in outcomes:
        run.end = 5
    if dice.random() < rate:
        run.end = dice.choice(["killed", "crashed", 1, 3])
    if run.end == "killed":
        for case in selected[dice.randint(0, len(selected)) :]:
            if run.outcomes[case] != "shard":
                run.outcomes[case] = "unfinished"
