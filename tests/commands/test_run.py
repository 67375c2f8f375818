"""`harness run`, from the outside."""

import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="simcuda needs Linux")

HARNESS = str(Path(sys.executable).with_name("harness"))
DECLARATION = """
    backends = ["cpu", "simcuda"]
    backend.simcuda.devices = 3

    [tool.harness.ci]
    env = { WHERE = "everywhere", TOKEN = "${{ secrets.TOKEN }}" }
    override = [{ match = { backend = "simcuda" }, env = { WHERE = "on simcuda" } }]
    include = [{ name = "odd", backend = "cpu", env = { WHERE = "in odd" } }]
"""
# Prints each signal that it gets, and ends with the first SIGUSR2.
LISTENER = """
    import os, signal

    awaited = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    print(os.getpid(), flush=True)
    while (number := signal.sigwait(awaited)) != signal.SIGUSR2:
        print(number.name, flush=True)
    raise SystemExit(7)
"""
SWALLOWS = """
    import contextlib, torch

    def race():
        x = torch.zeros(4, device="cuda")
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            x.fill_(1)
        return x.sum()

    for step in (race, race, torch.cuda.current_blas_handle):
        with contextlib.suppress(Exception):
            step()
"""


def run(project, *arguments, **options):
    return project.run(HARNESS, "run", *arguments, **options)


def start(project, *arguments, **options):
    return subprocess.Popen(
        [HARNESS, "run", *arguments], cwd=project.path, env=project.env, text=True, **options
    )


def test_a_script_has_simulated_gpus_with_no_declaration(project):
    project.write("train.py", "import torch\nx = torch.ones(2).cuda(1)\nprint(x.device)\nx + x.cpu()")
    ran = run(project, "--", "python", "train.py")
    assert (ran.status, ran.out) == (1, "cuda:1\n")
    assert "Expected all tensors to be on the same device" in ran.err


def test_unittest_has_the_declared_devices(project):
    project.declare(DECLARATION)
    project.write(
        "test_it.py",
        """
        import unittest, torch

        class Test(unittest.TestCase):
            @unittest.skipUnless(torch.cuda.device_count() == 3, "too few GPUs")
            def test_it(self): self.assertTrue(torch.ones(1, device="cuda:2").is_cuda)
        """,
    )
    ran = run(project, "python", "-m", "unittest").passed()
    assert ran.err.endswith("\nOK\n")


def test_what_a_child_of_the_command_swallows_is_reported(project):
    script = project.write("swallows.py", SWALLOWS)
    ran = run(project, "--", "sh", "-c", "python swallows.py; true")
    assert ran.status == 1
    assert f"simcuda finding at {script}:8 (2 times):" in ran.err
    assert "data race" in ran.err
    assert f"simcuda limit at {script}:12:" in ran.err


@pytest.mark.parametrize(("kind", "own", "status"), [("LIMIT", 0, 0), ("FINDING", 0, 1), ("FINDING", 5, 5)])
def test_only_a_finding_changes_the_status_and_only_that_of_a_success(project, kind, own, status):
    code = f"from accel_harness.incidents import *; record(Kind.{kind}, 'what happened'); exit({own})"
    ran = run(project, "python", "-c", code)
    assert ran.status == status
    assert "what happened" in ran.err


def test_a_command_that_used_no_device_is_told_so(project):
    assert run(project, "true").passed().err == "harness: note: the command allocated nothing on simcuda\n"


@pytest.mark.parametrize(
    ("options", "shell", "seen"),
    [
        ((), {}, "on simcuda, simcuda"),
        ((), {"WHERE": "mine"}, "mine, simcuda"),
        (("--backend=cpu",), {}, "everywhere,"),
        (("--job=odd",), {}, "in odd,"),
        (("--job=odd", "--backend=simcuda"), {}, "in odd, simcuda"),
    ],
)
def test_it_sets_the_declared_variables(project, options, shell, seen):
    project.declare(DECLARATION)
    ran = run(project, *options, "--", "sh", "-c", "echo $WHERE, $HARNESS_WHOLE_PROCESS $TOKEN", env=shell)
    assert ran.passed().out.strip() == seen


def test_a_package_of_a_monorepo_has_its_own_variables(project):
    project.declare("""
        ci.packages = ["a", "b"]
        ci.override = [{ match = { package = "b" }, env = { WHERE = "in b" } }]
    """)
    project.write("b/src/file", "")
    assert run(project, "--backend=cpu", "printenv", "WHERE", cwd="b/src").out == "in b\n"


def test_python_is_that_of_the_harness_without_activation(project):
    ran = run(project, "python", "-c", "import sys; print(sys.prefix)", env={"PATH": "/usr/bin:/bin"})
    assert ran.out.strip() == sys.prefix


@pytest.mark.parametrize("backend", ["simcuda", "cpu"])
def test_streams_arguments_and_status_pass_through(project, backend):
    script = 'cat; cat <&3; yes | head -1; echo "$@" >&2; exit 42'
    harness = f"{HARNESS} run --backend {backend} -- sh -c '{script}' name --json -- 'a b' --help"
    project.write("extra", "third\n")
    ran = project.run("sh", "-c", f"echo input | {harness} 3< extra")
    assert (ran.status, ran.out, ran.err) == (42, "input\nthird\ny\n", "--json -- a b --help\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL, signal.SIGSEGV, signal.SIGPIPE])
def test_it_dies_of_the_signal_that_killed_the_command(project, number):
    assert run(project, "sh", "-c", f"ulimit -c 0; kill -{int(number)} $$").status == -number


def test_signals_are_passed_on(project):
    project.write("listen.py", LISTENER)
    with start(project, "python", "listen.py", stdout=subprocess.PIPE) as harness:
        harness.stdout.readline()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
            harness.send_signal(number)
            assert harness.stdout.readline().strip() == number.name
        harness.send_signal(signal.SIGUSR2)
    assert harness.returncode == 7


def test_an_interrupt_of_the_whole_group_arrives_once(project):
    """That is how a terminal and Jupyter send it."""
    project.write("listen.py", LISTENER)
    with start(project, "python", "listen.py", stdout=subprocess.PIPE, start_new_session=True) as harness:
        harness.stdout.readline()
        harness.send_signal(signal.SIGUSR1)  # once this arrives, the harness has finished starting
        assert harness.stdout.readline() == "SIGUSR1\n"
        harness.send_signal(signal.SIGSTOP)  # so that a second SIGINT could not merge with the first
        os.killpg(harness.pid, signal.SIGINT)
        assert harness.stdout.readline() == "SIGINT\n"
        harness.send_signal(signal.SIGCONT)
        harness.send_signal(signal.SIGUSR2)
        assert harness.stdout.read() == ""


def test_the_command_does_not_outlive_a_kill(project):
    project.write("listen.py", LISTENER)
    project.env["TMPDIR"] = str(project.path)  # the journal is left behind
    with start(project, "python", "listen.py", stdout=subprocess.PIPE) as harness:
        harness.stdout.readline()
        harness.kill()
        assert select.select([harness.stdout], [], [], 30)[0]
        assert harness.stdout.read() == ""  # nobody holds the pipe


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ((), 2, "no command to run"),
        (("--",), 2, "no command to run"),
        (("--backend=simcdua", "true"), 2, "did you mean 'simcuda'"),
        (("--backend=sim", "true"), 2, "sim exists only inside a test case"),
        (("--backend=mps", "true"), 2, "mps is not usable (no-hardware)"),
        (("--job=od", "true"), 2, "unknown job 'od'"),
        (("train.py",), 127, "harness run -- python train.py"),
        (("--backend=cpu", "./pyproject.toml"), 126, "Permission denied"),
    ],
)
def test_bad_usage_is_explained(project, arguments, status, words):
    project.declare(DECLARATION)
    run(project, *arguments).refused(status, words)


def test_it_needs_none_of_the_packages_that_a_sessions_environment_lacks(project):
    for name in ("rich", "jinja2", "tomlkit", "unidiff", "build"):
        project.write(f"absent/{name}.py", f"raise ModuleNotFoundError(name={name!r})")
    env = {"PYTHONPATH": str(project.path / "absent")}
    run(project, "true", env=env).passed()
    project.run(HARNESS, "init", env=env).refused(2, "use the `harness` that is beside nox")


def test_a_python_that_imports_no_torch_loads_no_simulator(project):
    ran = run(project, "python", "-c", "import sys; print(*sys.modules)").passed()
    assert "accel_harness.hardware.simcuda_child" in ran.out.split()
    assert "accel_harness.sim" not in ran.out.split()
