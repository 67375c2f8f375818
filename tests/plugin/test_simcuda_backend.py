"""How the plugin runs simcuda. The simulated GPUs themselves are tested in tests/sim."""

from support.machine import T4

SUITE = """
    import torch

    def test_device(device): assert torch.ones(1, device=device).is_cuda

    @pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
    def test_plain(): assert torch.ones(1).cuda().is_cuda

    @requires_cuda
    def test_marked(): assert torch.cuda.is_available()

    @requires(gpu=True, real=True)
    def test_real(device): assert False

    @suppress_on(backend="cuda", reason="too slow")
    def test_suppressed(device): assert False

    @xfail_on(backend="cuda", reason="a driver's bug")
    def test_fails_only_on_hardware(device): pass

    @xfail_on(backend="simcuda", reason="mended since")
    def test_strict(device): pass

    def test_pick(device, device_info): assert device_info.pick(cuda=1, default=2) == 1
"""


def test_named_alone_it_runs_every_test(project):
    project.declare('backends = ["cpu", "simcuda", "cuda"]')
    project.write("conftest.py", "import torch\nassert torch.cuda.is_available()")
    project.tests(SUITE)
    ran = project.pytest("--harness-backends=simcuda")
    assert ran.outcomes == {
        "test_device[simcuda]": "passed",
        "test_plain": "passed",
        "test_marked": "passed",
        "test_suppressed[simcuda]": "suppressed",
        "test_strict[simcuda]": "failed",
        "test_pick[simcuda]": "passed",
    }
    assert ran.closing_line == "1 failed, 4 passed, 11 deselected, 1 xpassed, 1 suppressed"


def test_beside_another_backend_it_is_suppressed_with_its_command(faked):
    faked.machine.nvidia(T4)
    faked.declare('backends = ["cpu", "simcuda", "cuda"]')
    faked.tests("def test_a(device): pass")
    ran = faked.pytest().passed()
    assert ran.outcomes == {
        "test_a[cpu]": "passed",
        "test_a[simcuda]": "suppressed",
        "test_a[cuda]": "passed",
    }
    assert "run it on its own, with --harness-backends simcuda" in ran.out


def test_named_with_another_backend_it_stops_the_run(faked):
    faked.tests("def test_a(): pass")
    faked.pytest("--harness-backends=cpu,simcuda").refused(4, "once with --harness-backends simcuda")
