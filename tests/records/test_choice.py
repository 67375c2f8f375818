"""Which records are of the code in the checkout, in real repositories."""

import json
import os
import shutil

import pytest

from accel_harness.errors import HarnessError
from accel_harness.records.checkout import Checkout, digest, digest_of
from accel_harness.records.choice import choose_for_base
from accel_harness.records.identity import identify
from accel_harness.records.lines import CoverageLine, Selection
from support.project import Project

FILES = {
    "lib/ops.py": "A = 1\n",
    "t.py": "",
    "tests/data.json": "1",
    "README.md": "",
    "guide.rst": "",
    "pyproject.toml": "[tool.harness]\n",
}
PLAN = '{"include": [{"name": "cpu"}]}'
LISTS_FAILURES = '[tool.harness.backend.cpu]\nknown-failures = "known.txt"'
ONE_CASE = Selection(("t.py::a",))


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("template")
    project = Project(folder / "project", folder / "machine")
    for name, text in FILES.items():
        project.write(name, text)
    project.commit()
    return project.path


@pytest.fixture
def repository(project, template, runs, monkeypatch):
    shutil.copytree(template, project.path, dirs_exist_ok=True)
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    return project


def code(project):
    return vars(identify(Checkout.around(project.path)))


def change(project, steps):
    """Each step is `commit`, `-FILE` to delete, or `FILE=TEXT`."""
    for step in filter(None, steps.split("; ")):
        if step == "commit":
            project.commit()
        elif step.startswith("-"):
            (project.path / step[1:]).unlink()
        else:
            project.write(*step.split("=", 1))


@pytest.mark.parametrize(
    ("before", "after", "differs"),
    [
        ("", "commit", None),
        ("lib/ops.py=2; lib/new.py=1; tests/new.bin=1; -tests/data.json", "", None),
        ("lib/ops.py=2; lib/new.py=1; tests/new.bin=1; -tests/data.json", "commit", None),
        ("", "lib/ops.py=2; commit; lib/ops.py=A = 1\n", None),
        ("lib/ops.py=2\n", "lib/ops.py=2\r\n", None),
        ("", "lib/ops.py=A = 1\r\n", None),
        ("", "README.md=more; commit", None),
        ("", 'pyproject.toml=[tool.harness]\nallow-unrun = ["a"]  # why\nci.strict = true', None),
        ("plan.json=1; results/log.txt=1", "plan.json=2; results/log.txt=2; page.html=1; scratch.py=1", None),
        ("plan.json=1", f"plan.json={PLAN}; page.html=1; results/cpu-0123456789ab.jsonl=1; commit", None),
        (
            "",
            'out/junit.xml=<?xml version="1.0"?>\n<testsuites>; out/a.json={"ok": true, "verdict": 1}; commit',
            None,
        ),
        ("settings.json=1", "settings.json=2; commit", "settings.json"),
        ("lib/__init__.py=; lib/dist/a.py=1", "lib/dist/a.py=2", "lib/dist/a.py"),
        ("pyproject.toml=" + LISTS_FAILURES + "; known.txt=t.py::a", "-known.txt", "known.txt"),
        ("env/pyvenv.cfg=1; env/lib/a.py=1", "env/lib/a.py=2; env/test_a.py=1; build/test_a.py=1", None),
        ("conda/conda-meta/history=1", "conda/test_a.py=1", None),
        ("", "lib/__pycache__/a.pyc=1; .coverage.1=1; lib/codecov/cpu.xml=1; commit", None),
        ("lib/codecov/cpu.xml=1", "lib/codecov/cpu.xml=2; commit", None),
        (
            'pyproject.toml=[tool.harness]\nsource = "lib"\nmodes = "eager"',
            'pyproject.toml=[tool.harness]\nmodes = "eager"\nsource = "lib"',
            None,
        ),
        ("", "lib/ops.py=A = 1  # a comment\n", "lib/ops.py"),
        ("settings.json=1; commit; settings.json=2", "settings.json=3", "settings.json"),
        ("-tests/data.json; commit; tests/data.json=2", "commit; -tests/data.json; commit", None),
        ("-tests/data.json", "commit; tests/data.json=2", "tests/data.json"),
        ("pytest.ini=[pytest]", "pytest.ini=[pytest]\naddopts = -x", "pytest.ini"),
        ("", "lib/ops.py=2", "lib/ops.py"),
        ("", "lib/ops.py=2; commit", "lib/ops.py"),
        ("", "-lib/ops.py", "lib/ops.py"),
        ("", "tests/data.json=2", "tests/data.json"),
        ("", "guide.rst=2", "guide.rst"),
        ("", "test_new.py=1", "test_new.py"),
        ("", "tests/conftest.py=1", "tests/conftest.py"),
        ("", ".pytest.ini=[pytest]", ".pytest.ini"),
        (
            "pytest.ini=[pytest]\npython_files = check_*",
            "check.py=1; check_a.txt=1; lib/check_b.py=1",
            "lib/check_b.py",
        ),
        ("", "lib/new.py=1; commit", "lib/new.py"),
        ("", "tests/new.json=1; commit", "tests/new.json"),
        ("", "new.txt=1; commit", "new.txt"),
        ("", 'pyproject.toml=[tool.harness]\nmodes = "eager"', "pyproject.toml"),
        ("", "pyproject.toml=[tool.pytest]\n[broken", "pyproject.toml"),
        ("lib/ops.py=2", "lib/ops.py=A = 1\n", "lib/ops.py"),
        ("tests/data.json=2", "tests/data.json=1", "tests/data.json"),
        ("lib/new.py=1", "lib/new.py=2", "lib/new.py"),
        ("lib/new.py=1", "-lib/new.py", "lib/new.py"),
        ("tests/new.json=1", "tests/new.json=2; commit", "tests/new.json"),
    ],
)
def test_what_is_the_same_code(repository, runs, before, after, differs):
    change(repository, before)
    runs.run("cpu", "a=passed guide.rst::guide.rst=passed", **code(repository))
    change(repository, after)
    verdict = runs.gate()
    assert verdict.ok == (differs is None), verdict.problems
    if differs:
        assert f"and {differs} differs; run the tests again" in verdict.problems[0]


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_a_file_that_git_was_told_not_to_watch_is_part_of_the_code(repository, runs, flag):
    repository.git("update-index", flag, "lib/ops.py", "t.py", "tests/data.json")
    change(repository, "-tests/data.json")
    assert code(repository)["changes"] == {}
    runs.run("cpu", "a=passed", **code(repository))
    change(repository, "lib/ops.py=2")
    assert "lib/ops.py differs" in runs.gate().problems[0]


def test_a_large_file_is_known_by_its_size_only_if_it_was_untracked(repository, runs):
    size = 5 * 2**20
    repository.write("tests/weights.bin", "a" * size)
    runs.run("cpu", "a=passed", **code(repository))
    assert code(repository)["changes"] == {"tests/weights.bin": f"{size} bytes"}
    repository.commit()
    assert runs.gate().ok
    repository.write("tests/weights.bin", "b" * size + "b")
    runs.run("cpu", "a=passed", **code(repository))
    repository.write("tests/weights.bin", "c" * size + "c")
    assert not runs.gate().ok


def test_a_nested_clone_is_part_of_the_code(repository, runs, template):
    shutil.copytree(template, repository.path / "clone")
    runs.run("cpu", "a=passed", **code(repository))
    assert runs.gate().ok
    change(repository, "clone/lib/ops.py=2")
    assert "clone differs" in runs.gate().problems[0]


def test_a_link_out_of_the_checkout_is_not_followed(repository, tmp_path):
    (tmp_path / "outside.py").touch()
    (repository.path / "link.py").symlink_to(tmp_path / "outside.py")
    before = code(repository)
    (tmp_path / "outside.py").write_text("changed")
    assert code(repository) == before


def test_a_repository_that_git_cannot_read_is_like_none(repository, runs):
    runs.run("cpu", "a=passed", **code(repository))
    (repository.path / ".git/index").write_text("damaged")
    assert runs.gate().ok


def test_a_commit_whose_files_git_cannot_read_vouches_for_nothing(repository, runs):
    runs.run("cpu", "a=passed", **code(repository))
    tree = repository.git("rev-parse", "HEAD^{tree}")
    change(repository, "lib/ops.py=2; commit")
    (repository.path / ".git/objects" / tree[:2] / tree[2:]).unlink()
    assert not runs.gate().ok


def test_with_no_record_of_this_code_the_last_that_ran_is_shown(repository, runs):
    for job, steps in (("first", ""), ("second", "lib/ops.py=2; commit"), ("third", "lib/ops.py=3")):
        change(repository, steps)
        runs.run("cpu", "a=passed", job=job, **code(repository))
    change(repository, "lib/ops.py=4")
    loaded, commit = runs.load(), code(repository)["commit"][:10]
    assert ([record.job for record in loaded.records], len(loaded.left_out), loaded.ok) == (
        ["third"],
        2,
        False,
    )
    assert loaded.problems[0].endswith(
        f"third ran {commit} with uncommitted changes, and lib/ops.py differs; run the tests again"
    )


def test_the_record_of_a_run_with_no_name_may_be_committed(repository, runs):
    runs.folder = repository.path / "results"
    runs.run("cpu", "a=passed", job=None, **code(repository))
    repository.commit()
    assert runs.gate().ok


def test_gits_variables_make_no_checkout_of_a_plain_folder(repository, runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_DIR", str(repository.path / ".git"))
    monkeypatch.setenv("GITHUB_SHA", "")
    assert identify(Checkout(tmp_path)).commit is None
    runs.run("cpu", "a=passed", commit="a" * 40, changes={})
    assert runs.gate().ok


def test_a_run_before_the_first_commit(repository, runs, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")  # which says nothing about a checkout with no commit
    shutil.rmtree(repository.path / ".git")
    repository.git("init", "-q")
    runs.run("cpu", "a=passed", **code(repository))
    assert runs.gate().ok
    change(repository, "commit")
    assert runs.gate().ok
    change(repository, "lib/more.py=1; commit")
    assert not runs.gate().ok


def test_a_submodule_is_part_of_the_code(repository, runs, template):
    repository.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", template, "inner")
    change(repository, "commit; inner/lib/ops.py=2")
    runs.run("cpu", "a=passed", **code(repository))
    assert runs.gate().ok
    repository.run("git", "commit", "-qam", "more", cwd="inner").passed()
    assert runs.gate().ok
    repository.commit()
    assert runs.gate().ok
    runs.run("cpu", "a=passed", **code(repository))
    change(repository, "inner/output.txt=1")
    assert runs.gate().ok
    change(repository, "inner/test_new.py=")
    assert "inner differs" in runs.gate().problems[0]


def test_a_link_to_a_folder_is_part_of_the_code(repository, runs):
    link = repository.path / "current"
    link.symlink_to("lib")
    repository.commit()
    link.unlink()
    link.symlink_to("tests")
    runs.run("cpu", "a=passed", **code(repository))
    assert runs.gate().ok
    repository.git("checkout", "current")
    assert "current differs" in runs.gate().problems[0]


@pytest.mark.parametrize("steps", ["", "commit"])
def test_a_lost_executable_bit_is_a_change(repository, runs, steps):
    script = repository.write("tool.sh", "")
    repository.commit()
    script.chmod(0o755)
    change(repository, steps)
    runs.run("cpu", "a=passed", **code(repository))
    script.chmod(0o644)
    change(repository, steps)
    assert "tool.sh differs" in runs.gate().problems[0]


def test_a_large_file_is_read_in_pieces_that_split_no_line_ending(tmp_path):
    content = b"a" * (2**20 - 1) + b"\r\n\r\r\n"
    (tmp_path / "large").write_bytes(content)
    assert digest(tmp_path / "large") == digest_of(content)


def test_an_untracked_file_of_secrets_is_not_noted(repository):
    change(repository, ".env=TOKEN=1234; data.txt=1")
    assert list(code(repository)["changes"]) == ["data.txt"]


@pytest.mark.parametrize(
    ("steps", "differs"),
    [("lib/ops.py=2", "lib/ops.py"), ("test_new.py=", "test_new.py"), ("a.py=; b.txt=", None)],
)
def test_outside_git_the_source_files_are_compared(repository, runs, steps, differs):
    shutil.rmtree(repository.path / ".git")
    runs.run("cpu", "a=passed", **code(repository))
    change(repository, steps)
    verdict = runs.gate()
    assert ([f"{differs} differs" in each for each in verdict.problems], verdict.warnings) == (
        [True] * bool(differs),
        [],
    )


@pytest.mark.parametrize("variable", ["CI_COMMIT_SHA", "BUILDKITE_COMMIT", "GIT_COMMIT"])
def test_outside_git_other_ci_services_name_the_commit(runs, tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, "a" * 40)
    runs.run("cuda", "a=used", **vars(identify(Checkout(tmp_path))))
    assert runs.gate(require=["cuda"]).ok
    monkeypatch.setenv(variable, "b" * 40)
    assert runs.gate().problems[0].startswith("CI is running bbbbbbbbbb, but the records are of aaaaaaaaaa")


def test_no_clock_chooses_and_what_is_left_out_is_named(repository, runs):
    old = code(repository)
    runs.run("cpu", "a=passed", job="old", started=1e12, **old)
    runs.run("cpu", "a=passed", job="far", commit="f" * 40, changes={})
    change(repository, "lib/ops.py=2; commit")
    runs.run("cpu", "a=failed", **code(repository))
    verdict = runs.gate()
    assert (verdict.counts["failed"], verdict.problems) == (1, [])
    assert verdict.notices == [
        "left out 1 record(s) of another commit: far ran ffffffffff, and that commit is not in this clone",
        f"left out 1 record(s) of another commit: old ran {old['commit'][:10]}, and lib/ops.py differs",
    ]
    for revision in (old["commit"], old["commit"][:7].upper(), "HEAD~1", "ffff"):
        verdict = runs.gate(commit=revision)
        assert (verdict.ok, len(verdict.left_out)) == (True, 2)
    for revision in ("nope", "fff", ""):
        with pytest.raises(
            HarnessError, match=rf"--commit: no record ran '{revision}'; they ran .*ffffffffff"
        ):
            runs.gate(commit=revision)


@pytest.mark.parametrize(
    ("steps", "ok"),
    [
        ("lib/ops.py=2", False),
        ("tests/data.json=2", False),
        ("lib/new.py=", False),
        ("README.md=2; log.txt=", True),
    ],
)
def test_a_run_with_uncommitted_changes_does_not_pass_for_its_commit(repository, runs, steps, ok):
    change(repository, steps)
    runs.run("cpu", "a=passed", **code(repository))
    verdict = runs.gate(commit="HEAD")
    assert (verdict.ok, verdict.counts["passed"]) == (ok, 1)
    assert all("with uncommitted changes to" in problem for problem in verdict.problems)


def test_but_an_edit_does_not_replace_what_the_commit_itself_gave(repository, runs):
    runs.run("cpu", "a=failed", **code(repository))
    change(repository, "lib/ops.py=2")
    runs.run("cpu", "a=passed", **code(repository))
    verdict = runs.gate(commit="HEAD")
    assert (verdict.counts["failed"], len(verdict.left_out), runs.gate().ok) == (1, 1, True)


def test_a_record_of_an_older_harness_is_known_by_its_commit(repository, runs):
    runs.run("cpu", "a=passed", commit=code(repository)["commit"], selection=None)
    change(repository, "lib/ops.py=2")
    assert runs.gate().ok
    change(repository, "commit")
    assert not runs.gate().ok


def test_under_actions_what_a_job_changes_is_part_of_the_commit(repository, runs, monkeypatch):
    monkeypatch.setenv("GITHUB_SHA", repository.git("rev-parse", "HEAD"))
    change(repository, "lib/ops.py=2; test_generated.py=1")
    runs.run("cpu", "a=failed", job="laptop", **code(repository))
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    runs.run("cpu", "a=passed", **code(repository))
    change(repository, "lib/ops.py=3; -test_generated.py")
    assert [record.job for record in runs.load().records] == ["cpu"]
    monkeypatch.setenv("GITHUB_SHA", "f" * 40)
    assert runs.load().problems
    monkeypatch.setenv("GITHUB_WORKSPACE", str(repository.path.parent))
    assert runs.load().problems
    monkeypatch.setenv("GITHUB_WORKSPACE", str(repository.path))
    assert not runs.load().problems


def test_a_checkout_of_another_owner_is_still_read(repository, monkeypatch):
    head = repository.git("rev-parse", "HEAD")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GITHUB_SHA", "f" * 40)
    assert code(repository) == {"commit": head, "changes": {}, "commit_assumed": False, "sources": None}
    refused = identify(Checkout(repository.path))
    assert (refused.commit, refused.changes) == (None, None)


def test_a_record_that_git_told_nothing_is_never_left_out(repository, runs, tmp_path, monkeypatch):
    head = code(repository)
    runs.run("cpu", "a=passed", **head)
    runs.run("sim", "a[sim]=failed")
    verdict = runs.gate()
    assert (verdict.counts["failed"], verdict.problems) == (1, [])
    assert verdict.warnings == ["git could not say which code ran in sim; it is taken to be this code"]
    for commit, problems in ((head["commit"], 0), ("f" * 40, 1)):
        monkeypatch.setenv("GITHUB_SHA", commit)
        runs.run("cuda", f"{commit}=failed", job=commit, **vars(identify(Checkout(tmp_path))))
        assert len(runs.gate().problems) == len(runs.gate(commit="HEAD").problems) == problems
    assert runs.gate().counts["failed"] == 3


def test_outside_git_the_records_must_agree(runs, monkeypatch):
    runs.run("cpu", "a=passed", commit="a" * 40)
    assert runs.gate().ok
    runs.run("cpu", "a=passed", commit="a" * 39 + "b")
    assert "several commits" in runs.gate().problems[0]
    assert runs.gate(commit="a" * 40).ok
    with pytest.raises(HarnessError, match="give more digits"):
        runs.gate(commit="aaaa")
    monkeypatch.setenv("GITHUB_SHA", "a" * 40)
    assert runs.gate().ok


def test_records_are_held_to_the_checkout_that_they_lie_in(repository, runs, monkeypatch):
    runs.folder = repository.path / "out"
    runs.run("cpu", "a=passed", **code(repository))
    change(repository, "lib/ops.py=2")
    monkeypatch.chdir(repository.path.parent)
    assert not runs.gate().ok


def test_but_the_working_folders_checkout_comes_first(repository, runs, template, tmp_path):
    runs.folder = shutil.copytree(template, tmp_path / "clone") / "out"
    runs.run("cpu", "a=passed", **code(repository))
    change(repository, "lib/ops.py=2")
    assert not runs.gate().ok


@pytest.mark.parametrize(("source", "home"), [("lib/ops.py", "project"), ("other.py", "."), ("../a.py", ".")])
def test_with_no_commit_the_measured_files_show_the_checkout(
    repository, runs, tmp_path, monkeypatch, source, home
):
    runs.folder = repository.path / "out"
    with runs.run("cpu", "a=passed").open("a") as record:
        json.dump(CoverageLine({source: "digest"}, ".", None).to_json(), record)
    monkeypatch.chdir(tmp_path)
    assert runs.load().checkout.root == (tmp_path / home).resolve()


@pytest.mark.parametrize(
    ("failed", "edit", "cases", "options", "ok"),
    [
        ("b=failed", "", "a=passed", {"selection": ONE_CASE}, False),
        ("b=error", "", "a=passed b=user", {}, False),
        ("b=failed", "", "b=passed", {"python": "3.12.1"}, False),
        ("b=failed", "", "b=passed", {"home": "sim", "job": "other", "named": ()}, False),
        ("t.py=error", "", "u.py::a=passed", {"selection": Selection(("u.py",))}, False),
        ("b=failed", "", "b=passed", {"selection": ONE_CASE, "job": "other"}, True),
        ("b=failed", "", "a=passed", {}, True),
        ("b[cpu]=failed", "", "a=passed b[cpu]=no:declared", {}, True),
        ("b[cpu]=failed", "", "b[cpu]=no:no-torch", {}, False),
        ("b{cpu,sim}=failed", "", "a[sim]=passed b{cpu,sim}=no:declared:sim", {"named": ("sim",)}, False),
        ("b=failed", "", "a=passed", {"package": "lib"}, False),
        ("b=failed", "-t.py", "u.py::a=passed", {"selection": Selection(("u.py",))}, True),
        ("b=failed", "commit", "a=passed", {"selection": ONE_CASE}, True),
        ("=error", "", "a=passed", {"selection": ONE_CASE}, True),
        ("../outside.py::b=failed", "", "a=passed", {"selection": ONE_CASE}, True),
        ("b=unfinished", "", "a=passed", {"selection": ONE_CASE}, True),
        ("t.py=error", "", "a=passed", {"selection": ONE_CASE}, True),
        ("t.py=error", "", "a=passed", {"package": "lib"}, False),
    ],
)
def test_a_failure_before_an_edit_stands_until_it_has_run_again(
    repository, runs, failed, edit, cases, options, ok
):
    runs.run("cpu", failed, **code(repository))
    change(repository, f"lib/ops.py=2; {edit}")
    runs.run("cpu", cases, **options, **code(repository))
    verdict = runs.gate()
    assert (verdict.ok, not verdict.problems) == (ok, ok)
    assert all("failed in cpu before the last edit" in problem for problem in verdict.problems)


def test_it_names_a_few_of_them_and_takes_a_rerun_from_any_job(repository, runs):
    runs.run("cpu", "a=failed b=failed c=failed d=failed e=failed", **code(repository))
    runs.run("cpu", "f=failed", job="nightly", **code(repository))
    change(repository, "lib/ops.py=2")
    for python in ("3.11.7", "3.12.1"):
        runs.run("cpu", "a=passed", job=python, python=python, selection=ONE_CASE, **code(repository))
    verdict = runs.gate(may_fail={"nightly"})
    assert verdict.problems == [
        "t.py::b, t.py::c, t.py::d and 1 more failed in cpu before the last edit, and did not run after it"
    ]
    assert verdict.notices[0].startswith("left out 2 record(s) of other code: cpu, nightly ran")


def test_a_crash_before_an_edit_is_not_answered_by_a_run_that_lacks_the_gpu(repository, runs):
    path = runs.run("cuda", "g[cuda]=failed", **code(repository))
    path.write_text(
        path.read_text().replace('"backend":"cuda"', '"backend":"cpu"')
    )  # as for a crashed worker
    change(repository, "lib/ops.py=2")
    runs.run(None, "a=passed g[cuda]=no:hidden", **code(repository))
    assert not runs.gate().ok


def test_the_base_run_is_that_of_the_nearest_commit(repository, runs):
    for started in (3, 1, 2):
        runs.run("cpu", "a=passed", job=str(started), started=started, commit=repository.commit())
    runs.run("cpu", "a=passed", commit="f" * 40)
    records = runs.load().records + [each.record for each in runs.load().left_out]
    base = repository.git("rev-parse", "HEAD~1")
    commit, chosen = choose_for_base(records, Checkout.around(repository.path), base)
    assert (commit, [record.job for record in chosen]) == (base, ["1"])
