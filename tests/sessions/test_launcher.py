"""Sessions with a `launcher`. A shell script stands in for the cluster, and a faked GPU for its node's."""

import signal
import subprocess
import sys
import time

import pytest

from support.machine import T4, FakeMachine

COMMAND = ("--no-venv", "-s", "tests-cuda")


@pytest.fixture
def login_node(faked):
    faked.write("noxfile.py", "import accel_harness.nox\naccel_harness.nox.register()\n")
    faked.declare('backends = "cuda"\nsource = "lib"\nbackend.cuda.launcher = ["launch", "--gpus=1"]')
    faked.write("lib/__init__.py", "")
    faked.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-pharness -ppytest_cov"}
    return faked


def test_the_hardware_is_looked_for_where_the_launcher_puts_the_tests(login_node, tmp_path):
    login_node.tests("import torch\ndef test_a(device): torch.tensor([[1.0]]).to(device)")
    node = FakeMachine(tmp_path / "node")
    node.nvidia(T4)
    script = f'shift; PATH={node.bin}:$PATH PYTHONPATH={node.site}:$PYTHONPATH exec "$@"'
    login_node.machine.tool("launch", script=script)
    ran = login_node.nox(*COMMAND).passed()
    assert "launch --gpus=1" in ran.err
    assert "Tesla T4" in ran.out
    assert "1 passed" in ran.out


def test_a_launcher_that_is_absent_or_runs_nothing(login_node):
    assert "skipped: suppressed: the launcher launch was not found" in login_node.nox(*COMMAND).passed().err
    login_node.nox(*COMMAND, env={"HARNESS_LAUNCHER": "", "CI": "1"}).refused(1, "no NVIDIA GPU found")
    login_node.machine.tool("launch", "Submitted batch job 1")
    login_node.nox(*COMMAND).refused(1, "has no new record; it must wait for the tests")


def wait_for(path):
    deadline = time.monotonic() + 120
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_however_the_session_ends_the_launcher_can_cancel_its_job(login_node, number):
    script = "trap 'sleep 0.6; touch cancelled; exit 1' TERM\nsleep 0.3; touch started\nsleep 120 & wait"
    login_node.machine.tool("launch", script=script)
    command = [sys.executable, "-m", "nox", *COMMAND]
    with subprocess.Popen(
        command,
        cwd=login_node.path,
        env=login_node.env,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as nox:
        wait_for(login_node.path / "started")
        nox.send_signal(number)
    assert nox.returncode != 0
    wait_for(login_node.path / "cancelled")
