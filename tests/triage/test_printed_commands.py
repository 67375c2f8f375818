"""Every printed command reproduces its failure, with the job's variables, options and folder."""

import re
import shlex

import pytest

from accel_harness.plugin.output.rerun_options import options_to_repeat


@pytest.mark.parametrize(
    ("words", "kept"),
    [
        ("tests -qx -n4 -k fast --cov lib --cov-report= --harness-out out --lf", ""),
        ("--device cuda -m slow tests -W error --cov --runslow", "--device cuda -m slow -W error --runslow"),
        ("--data tests tests --harness-leaks", "--data tests --harness-leaks"),
        ("tests --data tests", "--data tests"),
    ],
)
def test_the_options_to_repeat(words, kept):
    assert options_to_repeat(words.split(), ["tests"]) == kept.split()


@pytest.mark.parametrize("folder", [".", "lib", "lib/tests"])
def test_each_command_fails_as_its_job_did(ci, folder):
    project = ci.project
    project.declare(ci.DECLARED + 'ci.env = { PRECISION = "half", HF_TOKEN = "${{ secrets.HF_TOKEN }}" }')
    project.write("lib/pytest.ini", "[pytest]")
    project.write("lib/tests/conftest.py", "def pytest_addoption(parser): parser.addoption('--data')")
    project.write("lib/tests/data.txt", "")
    condition = f"""
        import os, pathlib
        def is_the_job(config):
            variables = os.environ.get("PRECISION"), os.environ.get("SUITE_DEVICE")
            in_folder = pathlib.Path.cwd().samefile({str(project.path / folder)!r})
            return variables == ("half", "cuda:0") and in_folder and os.path.exists(config.option.data or "")
    """
    project.write("lib/tests/job.py", condition)
    project.tests(
        """
        from job import is_the_job
        def test_plain(pytestconfig): assert not is_the_job(pytestconfig)
        @requires_gpu
        def test_case(device, pytestconfig):
            if is_the_job(pytestconfig): raise KeyError
        """,
        "lib/tests/test_it.py",
    )
    project.commit()
    options = [
        project.path / "lib/tests",
        f"--data={project.path}/lib/tests/data.txt",
        f"--harness-out={project.path}/out",
    ]
    env = {"PRECISION": "half", "SUITE_DEVICE": "cuda:0", "HF_TOKEN": "a-secret-value"}
    ran = project.pytest(*options, "--harness-backends=cuda", env=env, cwd=folder)
    report = project.harness("report", "out")

    pytest_alone = f'pytest() {{ {shlex.join(project.pytest_command()[:-1])} "$@"; }}'
    for printed, start in ((ran.out, folder), (report.out, ".")):
        commands = re.findall(r"(?m)^   (.*pytest \S*test_it.*)", printed)
        assert len(commands) == 2
        for command in commands:
            assert "secret" not in command
            assert str(project.path) not in command
            assert "1 failed" in project.run("bash", "-c", f"{pytest_alone}; {command}", cwd=start).out
