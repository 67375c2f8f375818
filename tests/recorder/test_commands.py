"""ci/gpu-check and ci/gpu-replay, from the outside, on simcuda."""

import re
import shutil
import sys
import zipfile

import pytest

from recorder import archive
from support.project import REPOSITORY, Project

RECORDINGS = sorted((REPOSITORY / "tests" / "data" / "recordings").glob("*.zip"))
PROBES = """
    import os, signal, time, torch
    from recorder.probes.helpers import cases, isolated, ones

    @cases(
        first=lambda: {"sum": ones(2).sum(), "notes": os.getpid()},
        crash=os.abort,
        bad_index=lambda: ones(2)[torch.tensor([5]).cuda()],
        last=lambda: ones(1) / 0,
    )
    def probe_mishaps(run):
        return run()

    @cases(first=1, second=2)
    @isolated
    def probe_untouched(size):
        return [torch.cuda.is_initialized(), ones(size)]

    @cases(quick=False, endless=True)
    def probe_waiting(is_endless):
        if is_endless:
            os.kill(os.getppid(), signal.SIGTERM)  # as `timeout` would
            time.sleep(600)
        return "done"
"""


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy of the two commands, with the probes above and no database."""
    folder = tmp_path_factory.mktemp("recorder")
    project = Project(folder / "project", folder / "machine")
    shutil.copytree(REPOSITORY / "ci", project.path / "ci")
    project.write("ci/recorder/probes/trial.py", PROBES)
    project.write("ci/recorder/databases.py", "def tasks(): return []")
    project.env["PYTHON"] = sys.executable
    return project


@pytest.fixture(scope="module")
def recorded(checkout):
    """It is not told that it runs on simcuda."""
    ran = checkout.run(
        "harness", "run", "ci/gpu-check", "out", "--only=probe trial|job doctor", "--workers=1"
    )
    [path] = (checkout.path / "out").iterdir()
    return ran, path


def test_a_recording_of_simcuda_is_labelled_as_one(recorded):
    ran, path = recorded
    assert "NO real GPU" in ran.out
    assert path.name.startswith("simcuda-")
    assert archive.read(path).device.simulated


def test_it_goes_on_after_a_crash_and_a_broken_device(recorded):
    cases = archive.read(recorded[1]).cases
    assert cases["probe trial.mishaps", "first"]["result"]["sum"] == 2
    assert cases["probe trial.mishaps", "crash"] == {"ended_by": "SIGABRT"}
    assert cases["probe trial.mishaps", "bad_index"]["broke_device"]
    assert cases["probe trial.mishaps", "last"] == {"result": ["inf"]}
    assert cases["probe trial.untouched", "second"] == {"result": [False, [1, 1]]}


def test_a_run_that_is_stopped_leaves_a_whole_archive(recorded):
    ran, path = recorded
    recording = archive.read(path)
    assert (ran.status, recording.complete) == (1, False)
    assert recording.cases["probe trial.waiting", "quick"] == {"result": "done"}
    assert ("probe trial.waiting", "endless") not in recording.cases
    assert "jobs/doctor.log" in zipfile.ZipFile(path).namelist()


def test_a_replay_lists_each_difference_until_it_is_accepted(checkout, recorded, tmp_path):
    recording = archive.read(recorded[1])
    recording.cases["probe trial.mishaps", "first"]["result"]["sum"] = 3
    archive.write(tmp_path / "changed.zip", recording, {})
    replay = ["ci/gpu-replay", tmp_path / "changed.zip", "--only=probe trial.mishaps", "--workers=1"]

    ran = checkout.run(*replay)
    assert ran.status == 1
    assert "probe trial.mishaps [first] (differ)\n    result.sum: recorded 3, replayed 2.0\n" in ran.out
    assert re.search(r"^all +3 +1 +0 +0 +0$", ran.out, re.MULTILINE), ran
    checkout.run(*replay, "--accept").passed()
    checkout.run(*replay).passed()


def test_a_recording_of_simcuda_updates_no_row(checkout, recorded):
    checkout.run("ci/gpu-replay", recorded[1], "--update").refused(2, "a recording of simcuda")


def test_another_file_is_refused(checkout):
    checkout.run("ci/gpu-replay", "ci/gpu-check").refused(2, "is not a recording")


def test_without_a_gpu_nothing_is_recorded(checkout):
    checkout.run("ci/gpu-check", "none", env={"CUDA_VISIBLE_DEVICES": "-1"}).refused(2, "no usable GPU")
    assert not list((checkout.path / "none").iterdir())


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_a_sample_of_each_kept_recording_has_no_new_difference(project, path):
    options = ("--sample=16", "--seconds=90", "--workers=1")
    project.run(REPOSITORY / "ci" / "gpu-replay", path, *options, env={"PYTHON": sys.executable}).passed()
