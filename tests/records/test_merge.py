"""What a rerun replaces. support/records.py explains the notation."""

import random

import pytest

from accel_harness.records.lines import Outcome, Selection, Shard
from accel_harness.records.merge import merge
from accel_harness.records.node_ids import enclosing_nodes, without_backend
from accel_harness.records.reruns import was_repeated


def statuses(runs):
    merged = runs.merged()
    found = {case.id.removeprefix("t.py::"): case.status for case in merged.cases()}
    found |= {each.id: "error" for each in merged.collection_errors}
    found |= {each.id: "skipped" for each in merged.skipped_modules}
    return " ".join(f"{node}={status}" for node, status in sorted(found.items()))


ORDER = ["failed", "error", "unfinished", "passed", "xfailed", "skipped", "no:unmet", "user"]


@pytest.mark.parametrize("first", range(len(ORDER)))
@pytest.mark.parametrize("step", [1, -1])
def test_of_several_jobs_the_worst_stands(runs, first, step):
    for number, what in enumerate(ORDER[first:][::step]):
        runs.run("cpu", f"a={what}", job=f"job {number}")
    assert statuses(runs) == f"a={[each for each in Outcome if each is not Outcome.UNAFFECTED][first]}"


def test_the_latest_result_with_the_status_speaks_for_a_case(runs):
    for job, what in (("first", "failed"), ("second", "failed"), ("third", "passed")):
        runs.run("cpu", f"a={what}", job=job)
    [case] = runs.merged().cases()
    assert case.decisive.record.job == "second"


@pytest.mark.parametrize(
    ("case", "column"),
    [
        ("a{cuda,rocm}=passed", "rocm"),
        ("a=unfinished", "rocm"),
        ("a=user", "cpu"),
        ("a{cuda,xpu}=no:unmet:xpu", "xpu"),
        ("a{cuda,xpu}=user", "cuda"),
        ("a{}=no:declared", "no backend"),
    ],
)
def test_the_column_of_a_result(runs, case, column):
    runs.run("rocm", case)
    [merged] = runs.merged().cases()
    assert merged.backend_of(merged.decisive) == column


def test_a_failure_is_cleared_even_if_a_narrower_run_came_between(runs):
    for cases in ("a=failed", "a=user", "a=passed"):
        runs.run("cpu", cases)
    assert statuses(runs) == "a=passed"


def test_a_case_that_was_unfinished_twice_is_so_once(runs):
    for _ in range(2):
        runs.run("cpu", "a=unfinished")
    [case] = runs.merged().cases()
    assert [(result.outcome, result.executed) for result in case.results] == [("unfinished", False)]


def test_a_deselected_case_that_ran_all_the_same_counts(runs):
    path = runs.run("cpu", "a=failed")
    path.write_text(path.read_text().replace('"case",', '"case","deselected":"user",'))
    assert statuses(runs) == "a=failed"


def test_the_error_of_a_whole_session_stands_until_its_job_has_run_in_full(runs):
    runs.run("cpu", "=error", end=2)
    runs.run("cpu", "a=passed", selection=Selection(("t.py",)))
    assert statuses(runs) == "=error a=passed"
    runs.run("cpu", "a=passed")
    assert statuses(runs) == "a=passed"


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ("failed", "passed", "passed"),
        ("failed", "skipped", "skipped"),
        ("failed", "user", "failed"),
        ("failed", "no:hidden", "failed"),
        ("failed", "uncalled", "failed"),
        ("failed", "unfinished", "failed"),
        ("unfinished", "passed", "passed"),
        ("unfinished", "no:hidden", "unfinished"),
        ("passed", "no:hidden", "suppressed"),
        ("passed", "unfinished", "unfinished"),
        ("passed", "uncalled", "unfinished"),
        ("passed", "user", "passed"),
    ],
)
def test_a_rerun_of_one_case(runs, before, after, status):
    runs.run("cpu", f"a={before}")
    runs.run("cpu", f"a={after}")
    assert statuses(runs) == f"a={status}"


KNOWN = {"commit": "a" * 40, "changes": {}}


@pytest.mark.parametrize("now", ["a=skipped b=passed", "b=passed"], ids=["skipped", "gone"])
@pytest.mark.parametrize(
    ("what", "before", "after", "stands"),
    [
        ("failed", KNOWN, KNOWN, True),
        ("error", KNOWN, KNOWN | {"changes": {"log.txt": "1"}}, True),
        ("failed", KNOWN | {"changes": {"t.py": "1"}}, KNOWN | {"commit": "b" * 40}, True),
        ("failed", KNOWN, KNOWN | {"changes": {"t.py": "1"}}, False),
        ("failed", KNOWN, {}, False),
        ("failed", {}, KNOWN, False),
        ("uncalled", KNOWN, KNOWN, False),
        ("unfinished", KNOWN, KNOWN, False),
    ],
)
def test_only_an_edit_can_mend_a_failure_without_executing_it(runs, now, what, before, after, stands):
    runs.run("cpu", f"a={what}", **before)
    runs.run("cpu", now, **after)
    assert bool(runs.gate().bad_cases) == stands
    runs.run("cpu", "a=passed", **after)
    assert not runs.gate().bad_cases


@pytest.mark.parametrize(
    ("before", "after", "replaced"),
    [
        ({}, {"job": "other"}, False),
        ({"job": None}, {"job": None}, False),
        ({}, {"python": "3.12.1"}, False),
        ({}, {"python": "3.11.9"}, True),
        ({}, {"torch": "2.13.1"}, False),
        ({}, {"torch": None}, False),
        ({"torch": None}, {}, True),
        ({"torch": "2.14.0.dev20260101+cpu"}, {"torch": "2.14.0.dev20260102+cu130"}, True),
        ({}, {"platform": "darwin"}, False),
        ({"home": "cuda"}, {}, False),
        ({"home": "cuda"}, {"home": "simcuda"}, False),
        ({"started": 1e9}, {}, True),
        ({"started": 1e9, "folder": "deeper"}, {"host": "there"}, True),
        ({"folder": "one"}, {"folder": "two"}, True),
        ({"folder": "one"}, {"folder": "two", "host": "there"}, False),
        (
            {"folder": "one", "started": 1e9},
            {"folder": "two", "host": "there", "attempt": 2, "torch": "3.0"},
            True,
        ),
        ({"attempt": 2}, {}, False),
    ],
)
def test_which_run_is_a_rerun(runs, before, after, replaced):
    runs.run("cpu", "a=failed", **before)
    runs.run("cpu", "a=passed", **after)
    assert statuses(runs) == ("a=passed" if replaced else "a=failed")


def test_a_failure_is_cleared_on_its_own_backend_unless_that_is_not_known(runs):
    runs.run("cuda", "a{cuda,simcuda}=failed b{cuda,simcuda}=unfinished c{cuda,simcuda}=failed")
    [path] = runs.folder.iterdir()
    path.write_text(
        path.read_text().replace(
            'c","outcome":"failed","backend":"cuda"', 'c","outcome":"failed","backend":"cpu"'
        )
    )
    runs.run("simcuda", "a{cuda,simcuda}=passed b{cuda,simcuda}=passed c{cuda,simcuda}=passed", job="cuda")
    assert statuses(runs) == "a=failed b=passed c=passed"


@pytest.mark.parametrize("later", [{}, {"folder": "other", "host": "there"}])
def test_a_pass_stamped_ahead_does_not_replace_a_later_failure(runs, later):
    runs.run("cpu", "a=passed", started=1e9)
    runs.run("cpu", "a=failed", **later)
    assert statuses(runs) == "a=failed"


def test_packages_do_not_collide(runs):
    runs.run("cpu", "a=failed", package="one")
    runs.run("cpu", "a=passed", package="two")
    merged = runs.merged()
    found = {merged.name(case.package, case.id): case.status for case in merged.cases()}
    assert found == {"one/t.py::a": "failed", "two/t.py::a": "passed"}


@pytest.mark.parametrize(
    "twice", ["a=failed a=passed", "a=passed a=failed", "a=user a=failed", "a=failed a=user"]
)
def test_of_two_cases_with_one_id_the_worse_stands(runs, twice):
    runs.run("cpu", twice)
    assert statuses(runs) == "a=failed"


@pytest.mark.parametrize("twice", ["a=user a=unfinished", "a=unfinished a=user"])
def test_and_the_selected_one_must_finish(runs, twice):
    runs.run("cpu", twice)
    assert statuses(runs) == "a=unfinished"


def test_a_case_that_was_made_after_collection_counts(runs):
    path = runs.run("cpu", "a=passed b=failed")
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(line for line in lines if '"case","id":"t.py::b"' not in line))
    assert statuses(runs) == "a=passed b=failed"


@pytest.mark.parametrize(
    ("before", "cases", "after", "deleted"),
    [
        ({}, "a=passed", {}, True),
        ({}, "u.py::a=passed", {}, True),
        ({}, "", {"end": 5}, True),
        ({}, "a=failed", {}, True),
        ({"selection": None}, "u.py::a=passed", {}, True),
        ({}, "a=user", {"selection": Selection(("t.py",), ("-k x",))}, True),
        ({}, "a=passed", {"selection": Selection(("t.py::a",))}, False),
        ({}, "u.py::a=passed", {"selection": Selection(("u.py",))}, False),
        ({}, "a=passed", {"selection": Selection(())}, False),
        ({}, "a=passed", {"selection": None}, False),
        ({}, "a=passed", {"selection": Selection((".",), collection=("--ignore x",))}, False),
        ({}, "t.py=skipped", {}, False),
        ({}, "a=passed u.py=error", {}, False),
        ({}, "a=passed u.py=skipped", {}, True),
        ({}, "a=passed", {"end": "killed"}, False),
        ({}, "a=passed", {"end": "crashed"}, False),
        ({}, "a=passed", {"end": 2}, False),
        ({}, "a=passed", {"job": "other"}, False),
        ({"backends": ("cpu", "sim")}, "a=passed", {"backends": ("cpu",)}, False),
        ({"backends": ("cpu",)}, "a=passed", {"backends": ("cpu", "sim")}, True),
        ({"named_modes": ("compile",)}, "a=passed", {}, False),
        ({"takeover": ("device",)}, "a=passed", {}, False),
        ({"selection": Selection(("t.py",))}, "u.py::a=passed", {}, False),
        ({"selection": Selection(("t.py",))}, "a=passed", {}, True),
    ],
)
def test_a_case_is_gone_only_if_a_rerun_was_sure_to_find_it(runs, before, cases, after, deleted):
    runs.run("cpu", "a=passed gone=failed", **before)
    runs.run("cpu", cases, **after)
    assert ("gone=failed" not in statuses(runs)) == deleted


@pytest.mark.parametrize(
    ("cases", "after", "status"),
    [
        ("a=passed", {"selection": Selection(("t.py",))}, "a=passed u.py=error"),
        ("u.py::a=passed", {"job": "other"}, "u.py=error u.py::a=passed"),
        ("u.py::K::a=passed", {"selection": Selection(("u.py::K::a",))}, "u.py::K::a=passed"),
        ("u.py=skipped", {}, "u.py=skipped"),
        ("u.py=error", {}, "u.py=error"),
        ("a=passed", {}, "a=passed"),
        ("a=passed", {"selection": None}, "a=passed u.py=error"),
    ],
)
def test_a_collection_error_stands_until_its_job_comes_to_the_module(runs, cases, after, status):
    runs.run("cpu", "u.py=error", end=2)
    runs.run("cpu", cases, **after)
    assert statuses(runs) == status


def test_or_until_its_job_has_run_in_full_without_that_module(runs):
    runs.run("cpu", "u.py=error", end=2, selection=Selection(("u.py",)))
    runs.run("cpu", "a=passed")
    assert statuses(runs) == "a=passed"


def test_a_module_that_one_worker_skipped_and_another_could_not_collect(runs):
    runs.run("cpu", "u.py=error u.py=skipped v.py=skipped v.py=error")
    assert (statuses(runs), runs.merged().counts()["errors"]) == ("u.py=error v.py=error", 2)


def test_a_skipped_module_goes_when_it_is_deleted(runs):
    runs.run("cpu", "a=passed u.py=skipped v.py=skipped")
    runs.run("cpu", "a=passed v.py=skipped")
    assert statuses(runs) == "a=passed v.py=skipped"


TESTS = Selection(("tests",), by_default=True)


@pytest.mark.parametrize(
    ("before", "after", "repeated"),
    [
        ({}, {}, True),
        ({}, {"end": "crashed"}, False),
        ({"selection": Selection(("tests/a.py::x", "tests/b"), ("-k x",))}, {"selection": TESTS}, True),
        ({"selection": Selection(("tests", "docs"))}, {"selection": TESTS}, False),
        ({"selection": Selection(())}, {"selection": TESTS}, True),
        ({"selection": Selection(())}, {"selection": Selection(())}, True),
        ({"selection": Selection(())}, {"selection": Selection((), ("-k a",))}, False),
        ({}, {"selection": Selection((".",), collection=("--ignore x",))}, False),
        ({}, {"named": ("sim",)}, False),
        ({}, {"named_modes": ("eager",)}, False),
        ({}, {"shard": Shard(1, 2, "none")}, False),
        ({"shard": Shard(1, 2, "none")}, {"shard": Shard(1, 2, "1234")}, True),
        ({"shard": Shard(1, 2, "none")}, {"shard": Shard(2, 2, "none")}, False),
        ({"shard": Shard(1, 2, "none")}, {"shard": Shard(1, 3, "none")}, False),
        ({"shard": Shard(1, 2, "none")}, {}, True),
    ],
)
def test_which_rerun_is_one_in_full(runs, before, after, repeated):
    runs.run("cpu", "a=passed", **before)
    runs.run("cpu", "a=passed", **after)
    merged = runs.merged()
    earlier, later = merged.records
    assert was_repeated(earlier, [later]) == merged.is_replaced(earlier) == repeated


@pytest.mark.parametrize("selection", [Selection(("t.py::a",)), Selection((), by_default=True)])
def test_a_run_that_could_not_note_its_paths_is_repeated_only_with_all_its_cases(runs, selection):
    runs.run("cpu", "a=passed b=passed", selection=Selection(()), end="crashed")
    runs.run("cpu", "a=passed", selection=selection)
    assert not runs.gate().ok


@pytest.mark.parametrize(
    ("cases", "selection", "repeated"),
    [
        ("a=passed b=user c=passed", None, True),
        ("a=user b=user", None, False),
        ("a=passed b=user c=user", None, False),
        ("a=passed", None, False),
        ("a=passed", TESTS, True),
    ],
)
def test_and_which_is_for_a_record_of_an_older_harness(runs, cases, selection, repeated):
    runs.run("cpu", "a=passed b=user", selection=None)
    runs.run("cpu", cases, selection=selection)
    earlier, later = runs.load().records
    assert was_repeated(earlier, [later]) == repeated


def test_the_merge_does_not_depend_on_the_order(runs):
    dice = random.Random(0)
    for number in range(12):
        cases = " ".join(f"{node}={dice.choice(ORDER)}" for node in dice.sample("abcdef", 3))
        runs.run(
            "cpu", cases, job=dice.choice([None, "x", "y"]), started=dice.randrange(3), folder=str(number)
        )
    records = runs.load().records

    def outcome(records):
        return [(case.id, case.status, case.results) for case in merge(records).cases()]

    for _ in range(20):
        assert outcome(dice.sample(records, len(records))) == outcome(records)


def test_the_nodes_around_a_case():
    assert enclosing_nodes("a.py::b[x::y::z]") == {".", "a.py", "a.py::b", "a.py::b[x::y::z]"}
    assert enclosing_nodes("a/b.py::C::d[x::y/z]") == {
        ".",
        "a",
        "a/b.py",
        "a/b.py::C",
        "a/b.py::C::d",
        "a/b.py::C::d[x::y/z]",
    }


@pytest.mark.parametrize(
    "node",
    [
        "sim_a.py::test_sim[{}]",
        "t.py::test_a",
        "t.py::a[cpu-sim-{}-eager]",
        "t.py::TestA_{}::test_a",
        "t.py::TestA[{}]::test_a",
    ],
)
def test_the_cases_of_one_test_differ_only_in_their_backend(node):
    assert (
        without_backend(node.format("sim"), "sim")
        == without_backend(node.format("cpu"), "cpu")
        == node.format("")
    )
