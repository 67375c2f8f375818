"""What sim does to a process. Each test starts a clean one."""

import subprocess
import sys
from contextlib import closing

import pytest

from support.torch_forks import TorchForks

INSTALL = "import sys, pytest, torch\nfrom accel_harness import sim\nsim.install()\n"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with closing(TorchForks(tmp_path_factory.mktemp("forks"))) as forks:
        yield forks.run


@pytest.fixture(scope="module")
def run_with_sim(tmp_path_factory):
    with closing(TorchForks(tmp_path_factory.mktemp("forks"), INSTALL)) as forks:
        yield forks.run


def test_importing_loads_neither_torch_nor_pytest():
    script = "import sys, accel_harness.sim; print({'torch', 'pytest'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        ("import sys; sys.modules['torch'] = None", "failed to import"),
        ("import torch; torch.__version__ = '2.9.1'", "needs torch 2.10 or newer and found 2.9.1"),
        ("import torch; del torch._C._from_dlpack", "needs torch._C._from_dlpack"),
        ("import torch; torch.utils.rename_privateuse1_backend('npu')", "'npu' has taken it"),
        ("import torch; torch._C._from_dlpack = lambda capsule: torch.empty(0)", "failed its self-test"),
    ],
    ids=["no torch", "old torch", "missing function", "taken slot", "changed behaviour"],
)
def test_an_unsuitable_process_gets_a_reason(spoil, reason, run):
    script = """
        import sys
        from accel_harness import sim
        for attempt in range(2):
            try:
                sim.install()
            except sim.Unavailable as error:
                print(error)
        if torch := sys.modules["torch"]:
            torch.manual_seed(0)
            torch.ones(1, requires_grad=True).sum().backward()
    """
    assert run(spoil, script).count(reason) == 2


def test_outside_a_case_the_process_is_as_it_was(run):
    script = """
        import torch, warnings
        from torch.utils.checkpoint import DefaultDeviceType
        from torch.utils.data import DataLoader
        from accel_harness import sim

        class Early(torch.Generator):
            pass

        def observe():
            with warnings.catch_warnings(record=True) as caught, torch.random.fork_rng():
                warnings.simplefilter("always")
                batch = next(iter(DataLoader(torch.ones(2), pin_memory=True)))
            return [
                torch.accelerator.current_accelerator(), torch.accelerator.is_available(),
                torch.accelerator.device_count(), torch.get_device_module(), torch.Generator,
                Early().device, batch.is_pinned(), len(caught), torch.backends.mha.get_fastpath_enabled(),
                torch.autograd.is_multithreading_enabled(), torch._C._len_torch_function_stack(),
                torch.set_autocast_enabled, torch._utils._get_available_device_type(),
                torch._C._get_graph_executor_optimize(), torch.Tensor.new, torch.Tensor.new_tensor,
                torch.profiler.supported_activities(), torch.get_rng_state().tolist(),
            ]

        torch.manual_seed(7)
        before = observe()
        sim.install(redirect_cuda=True)
        assert observe() == before
        with sim.active():
            with sim.active():
                kept = torch.rand(2, device="cuda:1")
            assert torch.get_device_module() is torch.sim
            assert torch.accelerator.current_accelerator().type == "sim"
            assert DefaultDeviceType.get_device_type() == "sim"
            torch.sim.set_device(1)
        assert observe() == before
        assert DefaultDeviceType.get_device_type() != "sim"
        with sim.active():
            assert torch.sim.current_device() == 0
            print((kept * 2).tolist() == (torch.rand(2) * 2).tolist())
    """
    assert run(script).strip() == "True"


@pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")
def test_a_forked_child_can_still_run_backward(run):
    script = """
        import os
        with sim.active():
            torch.ones(1, device="sim", requires_grad=True).sum().backward()
        if os.fork() == 0:
            torch.ones(1, requires_grad=True).sum().backward()
            os._exit(0)
        print(os.wait()[1])
    """
    assert run(INSTALL, script).strip() == "0"


@pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")
def test_a_forked_loader_over_sim_tensors_raises_and_does_not_wait(run_with_sim):
    script = """
        from torch.utils.data import DataLoader
        with sim.active():
            for batch_size in (2, None):
                data = torch.ones(4, 2, device="sim")
                loader = DataLoader(data, batch_size, num_workers=1, multiprocessing_context="fork", timeout=60)
                with pytest.raises(RuntimeError, match="no GPU can be used after a fork"):
                    list(loader)
                print("raised")
    """
    assert run_with_sim(script).count("raised") == 2


def test_the_storage_base_class_allocates_on_sim(run_with_sim):
    script = """
        base = torch._C.StorageBase
        with sim.active():
            for device in ("sim:1", "cpu"):
                storage = base.__new__(torch.UntypedStorage, [1, 2], device=device)
                empty = base.new(storage)
                base.resize_(storage, 8)
                print(storage.device, storage.nbytes(), storage.tolist()[:2], empty.device, empty.nbytes())
    """
    assert run_with_sim(script).splitlines() == ["sim:1 8 [1, 2] sim:1 0", "cpu 8 [1, 2] cpu 0"]


def test_leaving_a_stream_that_was_not_entered_raises(run_with_sim):
    script = """
        def leave(stream):
            with pytest.raises(RuntimeError, match="left more often than it was entered"):
                stream.__exit__(None, None, None)
            print("raised")

        with sim.active():
            stream = torch.Stream()
            leave(stream)
            with stream as entered, stream:
                assert entered is stream
                leave(torch.Stream())
            leave(stream)
    """
    assert run_with_sim(script).count("raised") == 3


def test_errors_in_backward_do_not_end_the_process(run_with_sim):
    script = """
        from torch.autograd.graph import saved_tensors_hooks
        from torch.utils.checkpoint import checkpoint

        def fail(*args):
            raise KeyError("mine")

        class Failing(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x: x * 2)
            backward = staticmethod(fail)

        def after(register):
            def build(x):
                y = x.sin()
                register(x, y)
                return y
            return build

        def unpacking(x):
            with saved_tensors_hooks(lambda saved: saved, fail):
                return x.sin()

        def hooked_on_replay(x):
            return hooked(x) if torch.is_grad_enabled() else x.sin()

        engine = torch.autograd.Variable._execution_engine
        hooked = after(lambda x, y: y.register_hook(fail))
        builders = [
            hooked, unpacking, Failing.apply,
            after(lambda x, y: x.register_hook(fail)),
            after(lambda x, y: x.register_post_accumulate_grad_hook(fail)),
            after(lambda x, y: y.grad_fn.register_hook(fail)),
            after(lambda x, y: y.grad_fn.register_prehook(fail)),
            after(lambda x, y: y.register_hook(lambda grad: engine.queue_callback(fail))),
            lambda x: checkpoint(hooked_on_replay, x, use_reentrant=True),
        ]
        def debugger(frame, event, argument):
            return debugger

        with sim.active():
            for build in builders:
                for device, tracer in (("sim:0", None), ("sim:1", None), ("sim:0", debugger)):
                    sys.settrace(tracer)
                    with pytest.raises(KeyError, match="mine"):
                        build(torch.ones(2, device=device, requires_grad=True)).sum().backward()
                    print("raised")
    """
    assert run_with_sim(script).count("raised") == 27


@pytest.mark.skipif(sys.platform == "win32", reason="needs interval timers")
def test_a_signal_during_backward_does_not_end_the_process(run_with_sim):
    script = """
        import signal

        def interrupt(*args):
            raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt)
        with sim.active():
            y = x = torch.ones(2, device="sim", requires_grad=True)
            for _ in range(50):
                y = y + y.detach()
            y = y.sum()
            interrupted = 0
            for attempt in range(300):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0.0002 + attempt * 3e-6)
                    for _ in range(1000):
                        y.backward(retain_graph=True)
                except KeyboardInterrupt:
                    interrupted += 1
            print(interrupted)
    """
    assert int(run_with_sim(script)) == 300
