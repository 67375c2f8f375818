"""What the gate should say of a history, by the rules of docs/gate.md.

It shares no code with the gate and works another way: it is told the true order of the runs and the code
that each ran, and replays them one by one. The gate has only the files, with their clocks all wrong.
"""

from collections import defaultdict

from support.histories import FILES, GPUS, IN_THE_SOURCE, PASSES, THIS_CODE

EXECUTED = {"passed", "used", "unused", "failed", "xfailed"}
FAILED = {"failed", "error"}
UNFINISHED = {"unfinished", "uncalled"}
DESELECTED = {"user", "harness", "shard"}
SUPPRESSED = {"no:unmet", "no:declared"}


def why_red(history):
    """The first rule that the history breaks, or None if the gate must pass."""
    jobs = [job for job in history.jobs if not job.may_fail]
    runs = [run for run in history.runs if run.fate != "lost" and not run.job.may_fail]
    readable = [run for run in runs if run.fate != "emptied"]
    counted = [run for run in readable if run.code in (*THIS_CODE, "unknown")]
    if not counted:
        return "no evidence"
    for number, run in enumerate(runs):
        if _is_owed(run, [later for later in runs[number + 1 :] if later in counted], counted, history):
            return "broken run"
    known = replay(counted)
    if any(what == "unaffected" and not _is_backed(run, case, history) for run, case, what in known):
        return "unaffected, and not in the baseline"
    known = [
        (run, case, run.chose_by.outcomes[case] if what == "unaffected" else what)
        for run, case, what in known
    ]
    results = [(run, case, what) for run, case, what in known if what not in DESELECTED]
    if any(what in FAILED | UNFINISHED for _, _, what in results):
        return "failure"
    for run, case, what in replay([run for run in readable if run.code == "before an edit"]):
        again = [(now.backend, now.python, now.torch) for now, each, _ in results if each == case]
        if what in FAILED and (run.backend, run.python, run.torch) not in again:
            return "failure before an edit"
    return (
        _why_the_plan_fails(history, jobs, counted, known)
        or _why_jobs_fail(history, jobs, counted, results)
        or _why_backends_fail(history, jobs, counted, results)
        or _why_cases_fail(history, jobs, counted, known)
        or _why_files_fail(history, counted)
        or _why_the_baseline_fails(history, counted, known)
        or (None if any(what in EXECUTED for _, _, what in results) else "nothing executed")
    )


def _is_backed(run, case, history):
    """Whether the gate's baseline has the very pass that a run went by, and no failure of its like."""
    alike = [
        earlier
        for earlier in history.baseline or ()
        if (earlier.backend, earlier.python, earlier.torch) == (run.backend, run.python, run.torch)
        and not earlier.job.may_fail
    ]
    if any(earlier.outcomes.get(case) in FAILED | UNFINISHED for earlier in alike):
        return False
    return run.chose_by in alike and run.chose_by.outcomes.get(case) in PASSES


def replay(runs):
    """Every (run, case, outcome) that still stands."""
    known = []
    for run in runs:
        known = [entry for entry in known if not (_is_rerun(run, entry[0]) and _clears(run, *entry))]
        known += [(run, case, what) for case, what in run.outcomes.items()]
    return known


def _is_rerun(run, earlier):
    if (run.job, run.package) != (earlier.job, earlier.package):
        return False
    return run.attempt > earlier.attempt or (run.python, run.torch) == (earlier.python, earlier.torch)


def _latest(runs):
    return [run for n, run in enumerate(runs) if not any(_is_rerun(later, run) for later in runs[n + 1 :])]


def _repeats(later, run):
    is_as_wide = later.file in (None, run.file) and later.keyword in (None, run.keyword)
    return _is_whole(later) and _is_rerun(later, run) and later.backend == run.backend and is_as_wide


def _is_narrowed(run):
    return bool(run.file or run.keyword)


def _clears(run, earlier, case, before):
    now = run.outcomes.get(case)
    if now is None:  # so it has been deleted, if the run looked for it
        return _is_whole(run) and run.end != 3 and run.file in (None, case.file)
    if before == "unaffected":
        return now not in DESELECTED | {"unfinished"}
    if now in DESELECTED | {"unaffected"} or before in DESELECTED:
        return False
    if before not in FAILED | UNFINISHED:
        return True
    if before in FAILED and now in ("skipped", "limit") and run.code != "unknown":
        return False  # the code is as it was, so nothing was mended
    return now not in SUPPRESSED | UNFINISHED and (before == "unfinished" or run.backend == earlier.backend)


def _is_whole(run):
    return run.end not in ("killed", "crashed") and run.fate != "cut"


def _is_owed(run, later_runs, counted, history):
    """Whether a run went wrong by itself, and no later one has made up for it."""
    later_runs = [later for later in later_runs if _is_whole(later)]
    if run.fate == "emptied":
        again = [later for later in later_runs if later.job == run.job]
        asked = (run.file, run.keyword, run.backend, run.package)
        return not any(
            history.where == "ci"
            or not _is_narrowed(later)
            or (later.file, later.keyword, later.backend, later.package) == asked
            for later in again
        )
    explained = run.end == 1 and (FAILED | {"uncalled"}) & set(run.outcomes.values())
    if run not in counted or (_is_whole(run) and (run.end in (0, 5) or explained)):
        return False
    return not any(_repeats(later, run) for later in later_runs)


def _why_the_plan_fails(history, jobs, counted, known):
    if not history.has_plan:
        return None
    if set(jobs) != {run.job for run in counted}:
        return "missing job"
    still_speak = {run for run, _, what in known if what not in DESELECTED}
    for number, run in enumerate(counted):
        is_replaced = run not in still_speak and any(_repeats(later, run) for later in counted[number + 1 :])
        planned = (run.job.python, run.job.torch, run.job.package)
        if (run.python, run.torch, run.package) != planned and not is_replaced:
            return "not as planned"
    return None


def _why_jobs_fail(history, jobs, counted, results):
    skipped_on_cpu = {case for run, case, what in results if (run.backend, what) == ("cpu", "skipped")}
    for job in jobs:
        runs = [run for run in counted if run.job == job]
        latest = _latest(runs)
        for backend in [job.backend] if history.has_plan else {run.backend for run in latest} - {"cpu"}:
            on_backend = [
                each for each in results if each[0].backend == backend and each[2] not in SUPPRESSED
            ]
            own = [(case, what) for run, case, what in on_backend if run.job == job]
            left_empty = not own and any(run.backend == backend and run.end == 0 for run in latest)
            if not left_empty and not any(what in EXECUTED for _, what in own):
                return "idle job"
            is_excused = not history.has_plan and all(map(_is_narrowed, runs))
            if backend not in GPUS or is_excused or any(what == "used" for _, what in own):
                continue
            for_the_gpu = {
                case
                for _, case, what in on_backend
                if case.backend or what == "used" or (what in EXECUTED and case in skipped_on_cpu)
            }
            outcomes = {what for case, what in own if case in for_the_gpu}
            if outcomes and not outcomes & (EXECUTED - {"unused"}):
                return "idle job"
    return None


def _why_backends_fail(history, jobs, counted, results):
    skipped_on_cpu = {case for run, case, what in results if (run.backend, what) == ("cpu", "skipped")}
    for backend in ("sim", *GPUS):
        executed = [each for each in results if each[0].backend == backend and each[2] in EXECUTED]
        runs = [run for run in _latest(counted) if run.backend == backend] + [run for run, _, _ in executed]
        is_planned = history.has_plan and any(job.backend == backend for job in jobs)
        if any(what == "used" for _, _, what in executed) or not (runs or is_planned):
            continue
        not_counted = [case for _, case, what in executed if what != "unused"]
        if not_counted:
            if is_planned and not any(case.backend or case in skipped_on_cpu for case in not_counted):
                return "idle backend"
        elif is_planned or (history.require_cuda and backend == "cuda") or not all(map(_is_narrowed, runs)):
            return "idle backend"
    return None


def _why_cases_fail(history, jobs, counted, known):
    runners = {each.backend for each in (jobs if history.has_plan else counted)}
    seen = defaultdict(set)
    for run, case, what in known:
        seen[case].add((run.backend, what))
    if history.require_cuda and not any(
        case.backend == "cuda" or (run.backend == "cuda" and what not in DESELECTED)
        for run, case, what in known
    ):
        return "nothing required"
    on_hardware = {
        (case.package, case.file, case.test)
        for case in seen
        if any(backend in ("cpu", "cuda") and what in EXECUTED for backend, what in seen[case])
    }
    for case, found in seen.items():
        if case.backend is None:
            why = _why_a_plain_test_fails(history, runners, found)
        else:
            ran_on_hardware = (case.package, case.file, case.test) in on_hardware
            why = _why_a_case_fails(history, runners, case, {what for _, what in found}, ran_on_hardware)
        if why:
            return why
    return None


def _why_a_plain_test_fails(history, runners, found):
    executed_on = {backend for backend, what in found if what in EXECUTED}
    if executed_on - {"simcuda"}:
        return None
    if executed_on:  # simcuda never stands in for cuda
        if history.require_cuda:
            return "required"
        if "cuda" not in runners:
            return None
        found = {(backend, what) for backend, what in found if backend != "simcuda" or what in DESELECTED}
    outcomes = {what for _, what in found}
    if runners == {"sim"} and outcomes == {"harness"}:
        return None  # no job can run a plain test
    if "shard" in outcomes and outcomes <= DESELECTED:
        return "ran nowhere"
    return "strict" if history.strict else None


def _why_a_case_fails(history, runners, case, outcomes, ran_on_hardware):
    if outcomes & (EXECUTED | {"no:declared"}):
        return None
    if history.require_cuda and case.backend == "cuda":
        return "required"
    if case.backend == "simcuda" and outcomes & {"limit", "no:unmet"}:
        return None
    if "limit" in outcomes:
        return "strict" if history.strict and not ran_on_hardware else None
    if case.backend not in runners:
        return None
    if "no:unmet" in outcomes or ("shard" in outcomes and outcomes <= DESELECTED):
        return "ran nowhere"
    return "strict" if history.strict else None


def _why_files_fail(history, counted):
    if not history.strict or history.where == "no git":
        return None
    for package in history.packages:
        for file in FILES:
            if not any(run.package == package and run.file in (None, file) for run in counted):
                return "file in no run"
    return None


def _why_the_baseline_fails(history, counted, known):
    for before in history.baseline or ():
        has_run = any((run.backend, run.package) == (before.backend, before.package) for run in counted)
        if before.job.may_fail or not has_run:
            continue
        for case, what in before.outcomes.items():
            now = [(run.backend, each, outcome) for run, each, outcome in known if each == case]
            exists = now or (history.where != "no git" and case.test in IN_THE_SOURCE)
            is_excused = any(
                each.has_skip_mark or (backend == before.backend and outcome in EXECUTED | {"no:declared"})
                for backend, each, outcome in now
            )
            if what in EXECUTED and exists and not is_excused:
                return "lost"
    return None
