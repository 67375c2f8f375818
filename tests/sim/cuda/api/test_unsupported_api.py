"""What is a limit of simcuda, and what is not."""

import ctypes
import os
import subprocess
import sys
from contextlib import closing

import pytest
import torch

from accel_harness import requires
from accel_harness.hardware.simcuda import SimCuda
from accel_harness.incidents import Journal, Kind
from accel_harness.sim.cuda.api import unsupported_api
from accel_harness.sim.cuda.cuda_options import VARIABLE
from accel_harness.sim.facts import rows
from support.cuda_rules import needs_torchscript
from support.incidents import meets_limit, noted

pytestmark = requires(backend="simcuda")


def ones(*shape, **options):
    return torch.ones(*shape, device="cuda:1", **options)


def quantize(x):
    return torch.quantize_per_tensor(x, 0.1, 0, torch.quint8)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("call", "limit"),
    [
        (lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8), "quantized tensors"),
        (lambda x: torch._cslt_compress(x), "has no CPU kernel"),
        (lambda x: torch.cuda.MemPool(no_split=True), "no_split"),
        (lambda x: torch._C._cuda_getCheckpointState(0, (0, 1)), "state of a memory pool"),
        (lambda x: torch.cuda.current_blas_handle(), "cuBLAS"),
        (lambda x: torch.cuda.nccl.all_reduce([x]), "NCCL"),
        (lambda x: torch.cuda.utilization(), "sensors"),
        (lambda x: torch.cuda.Event(interprocess=True).ipc_handle(), "share an event"),
        (
            lambda x: torch.cuda.jiterator._create_jit_fn("template <typename T> T f(T x) { return x; }")(x),
            "compile CUDA",
        ),
        (lambda x: torch.cuda.tunable.get_validators(), "cannot call"),
    ],
)
def test_what_needs_a_real_gpu_is_a_limit(call, limit):
    with meets_limit(limit):
        call(ones(2, 2))


@needs_torchscript
@pytest.mark.filterwarnings("ignore")
def test_a_limit_inside_torchscript_is_noted():
    with meets_limit("quantized tensors"):
        torch.jit.script(quantize)(ones(2))


@pytest.mark.skipif(not hasattr(torch.accelerator, "Graph"), reason="this torch has no such class")
def test_an_accelerator_graph_is_a_limit():
    with meets_limit("torch.accelerator.Graph"):
        torch.accelerator.Graph()


def test_a_name_that_no_build_has_is_an_error_and_no_limit():
    with noted(Kind.LIMIT) as limits, pytest.raises(AttributeError) as caught:
        torch._C._cuda_getCurrentRawStreem(0)
    assert (limits, SimCuda().explain_limit(caught.value)) == ([], None)


def test_an_error_in_the_drivers_words_is_no_limit():
    assert SimCuda().explain_limit(RuntimeError("Found no NVIDIA driver on your system")) is None


def test_the_real_driver_is_out_of_reach_and_starting_it_is_a_limit():
    no_device = 100
    with noted(Kind.LIMIT) as limits:
        assert ctypes.CDLL("libcuda.so.1").cuInit(0) == no_device
    assert len(limits) == 1


def test_a_child_notes_its_first_allocation_and_the_limit_of_pynvml(tmp_path):
    (tmp_path / "pynvml.py").write_text("class NVMLError_LibraryNotFound(Exception): pass")
    program = """if True:
        import os, pynvml, torch
        if os.fork() == 0:
            torch.ones(1, device="cuda") + 1
            os._exit(0)
        os.wait()
        torch.cuda.init()
        torch.empty(0, device="cuda")
        pynvml.NVMLError_LibraryNotFound()
    """
    with closing(Journal()) as journal:
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
        kinds = [incident.kind for incident in journal.take()]
    assert kinds == [Kind.DEVICE_USE, Kind.LIMIT]


@pytest.mark.skipif("+cpu" in torch.__version__, reason="needs a CUDA build of torch")
def test_the_listed_cuda_functions_are_those_of_this_build():
    program = "import torch; print(*(name for name in vars(torch._C) if callable(getattr(torch._C, name))))"
    plain = {name: value for name, value in os.environ.items() if name != VARIABLE}
    names = subprocess.run(
        [sys.executable, "-c", program], env=plain, capture_output=True, text=True, check=True
    ).stdout.split()
    assert unsupported_api.cuda_functions() - set(names) == set()
    listed = rows.read_rows(rows.FOLDER / "cuda_functions.toml", rows.release_of(torch.__version__))[
        "cuda_functions"
    ]
    functions = {name for name in names if name.startswith("_cuda_") and "CUDAAllocator" not in name}
    assert functions - {name for row in listed for name in row["names"].split()} == set()
