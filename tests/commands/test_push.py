"""`harness push`, `pull` and `prune`, against a real bare repository."""

import concurrent.futures
import shutil

import pytest

from support.project import Project

JOB = "py3.11-outside-cpu"


@pytest.fixture
def desk(faked, tmp_path):
    """A clone that has one record of its commit."""
    faked.declare('backends = "cpu"\nbackend.cpu.runs-on = "outside"')
    faked.tests("def test_a(): pass\ndef test_b(): pass")
    faked.commit()
    faked.git("clone", "-q", "--bare", ".", tmp_path / "bare")
    faked.git("remote", "add", "origin", (tmp_path / "bare").as_uri())
    run_job(faked)
    return faked


def run_job(project, *arguments, folder="out"):
    return project.pytest(f"--harness-out={folder}", f"--harness-job={JOB}", *arguments).passed()


def clone(project, name):
    other = Project(project.path.parent / name, project.machine)
    other.git("clone", "-q", project.git("remote", "get-url", "origin"), ".")
    return other


def refs(project):
    return project.git("ls-remote", "origin", "refs/harness/*").split()[1::2]


def test_a_record_travels_whole_and_leaves_no_trace_in_a_clone(desk):
    run_job(desk, "--cov=.", folder="out-covered")
    desk.git("config", "core.autocrlf", "true")
    pushed = desk.harness("push", "out-covered", "--json", env={"GIT_COMMITTER_NAME": "Zoë"}).json
    assert pushed == {"commit": desk.git("rev-parse", "HEAD"), "pushed": [JOB]}
    assert desk.harness("push", "out-covered", "--json").json["pushed"] == []
    assert (len(refs(desk)), desk.git("status", "--porcelain")) == (1, "")

    other = clone(desk, "other")
    stored = other.git("ls-remote", "origin", "refs/harness/*").split()[0]
    assert other.run("git", "cat-file", "-e", stored).status != 0
    for _ in range(2):
        assert "pushed by Zoë <test@example.com>" in other.harness("pull", "out").passed().out
    assert "harness" not in other.git("for-each-ref")
    sent = {path.name: path.read_bytes() for path in (desk.path / "out-covered").iterdir()}
    received = {path.name: path.read_bytes() for path in other.path.glob("out/pulled/*/*.*")}
    assert (len(sent), received) == (2, sent)
    assert "pushed by Zoë" in other.harness("report", "out", "--check").passed().text
    assert other.harness("push", "out", "--json").json["pushed"] == []

    other.commit()
    assert other.harness("pull", "out2", "--json").json["pulled"] == []
    assert len(other.harness("pull", "out2", "--commit", "HEAD~", "--json").json["pulled"]) == 1


def test_only_a_whole_run_of_the_checked_out_commit_is_pushed(desk):
    for name in ("test_it.py", "test_new.py"):
        desk.write(name, "def test_c(): pass")
        desk.harness("push", "out").refused(2, f"uncommitted changes, such as {name}")
        run_job(desk, folder=f"out-{name}")
        desk.git("stash", "-uq")
        desk.harness("push", f"out-{name}").refused(2, f"ran with uncommitted changes to {name}")
    run_job(desk, "-k", "test_a", folder="out-part")
    desk.harness("push", "out-part").refused(2, "has run only some of its tests")
    desk.harness("push", "out", "--remote", "absent").refused(2, "absent")
    desk.commit()
    desk.harness("push", "out").refused(2, "no record is of the checked-out commit")
    assert refs(desk) == []

    run_job(desk)
    assert "left out 1 record" in desk.harness("push", "out").passed().err
    assert len(refs(desk)) == 1


def test_two_machines_push_at_once_and_pruning_takes_what_is_old(desk):
    other = clone(desk, "other")
    run_job(other)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        for ran in pool.map(lambda each: each.run("harness", "push", "out"), (desk, other)):
            ran.passed()
    assert len(desk.harness("pull", "out2", "--json").json["pulled"]) == 2

    old, beside_newer = (f"refs/harness/{commit}/1-{'0' * 40}" for commit in ("a" * 40, refs(desk)[0][13:53]))
    desk.git("push", "-q", "origin", *(f"HEAD:{ref}" for ref in (old, beside_newer, "refs/harness/mine")))
    assert desk.harness("prune", "--json").json["deleted"] == [old]
    desk.harness("prune", "--days=0").passed()
    assert refs(desk) == ["refs/harness/mine"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("conftest", "'conftest.py', which is not one of a record's files"),
        ("link", "which is not one of a record's files"),
        ("commit", "its record is of another commit"),
    ],
)
def test_a_ref_that_holds_anything_else_is_named_and_not_written(desk, fault, message):
    made = Project(desk.path.parent / "made", desk.machine)
    [record] = (desk.path / "out").iterdir()
    shutil.copy(record, made.path)
    if fault == "conftest":
        made.write("conftest.py", "")
    elif fault == "link":
        (made.path / record.name).with_suffix(".coverage").symlink_to(record.name)
    else:
        desk.commit()
    ref = f"refs/harness/{desk.git('rev-parse', 'HEAD')}/1-{made.commit()}"
    made.git("push", "-q", desk.git("remote", "get-url", "origin"), f"HEAD:{ref}")
    desk.harness("pull", "out2").refused(2, ref, message)
    assert not [path for path in desk.path.glob("out2/**/*") if not path.is_dir()]
