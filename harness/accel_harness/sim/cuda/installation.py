"""Everything that is done to torch, once and for good, in order."""

import logging
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import torch

from accel_harness import incidents
from accel_harness.sim.cuda import backward, compilers, random_numbers
from accel_harness.sim.cuda.api import (
    cuda_graphs,
    cuda_libraries,
    cuda_memory,
    cuda_runtime,
    cuda_streams,
    legacy_types,
    peer_copies,
    sharing,
    sync_debug,
    unsupported_api,
)
from accel_harness.sim.cuda.binding import SHIM_NAMESPACE, Shim
from accel_harness.sim.cuda.cuda_options import NAME, CudaOptions
from accel_harness.sim.cuda.dispatch import CudaKernel
from accel_harness.sim.cuda.ops import (
    arithmetic,
    attention,
    collectives,
    compiled_kernels,
    ctc_loss,
    cuda_forms,
    cudnn_ops,
    int4_mm,
    layouts,
    recurrent,
    result_layouts,
    scaled_mm,
    sync_batch_norm,
)
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.cuda.source_lines import SourceLines
from accel_harness.sim.cuda.triton_support import watch as triton_watch
from accel_harness.sim.shared import (
    op_selection,
    op_table,
    refusals,
    special_kernels,
    storages,
    stream_exit,
)
from accel_harness.sim.shared.patch_torch import patch
from accel_harness.sim.shared.simulator import Simulator
from accel_harness.sim.shared.torch_compat import (
    C,
    called_by_torch,
    define_op,
    has_kernel,
    on_cpu,
    op_names,
    register_fallback,
    register_kernel,
    require_ops,
)

__tracebackhide__ = True


def install(options: CudaOptions, library: Path) -> SimulatedCuda:
    """Give torch simulated GPUs. As on a real machine, CUDA is not initialized until it is first used."""
    shim = Shim(library)
    shim.install()
    random_numbers.install(shim, options.card)
    simulator = _simulator(shim)
    lines = SourceLines(shim)
    cuda = SimulatedCuda(options, shim, CudaKernel(simulator, shim, lines), lines)
    cuda.observe(lines)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns of each kernel that is replaced
        _register_kernels(cuda)
    _patch_api(cuda)
    define_op(SHIM_NAMESPACE, "first_allocation() -> ()", _note_device_use)

    storages.install(simulator)
    stream_exit.install("cuda")
    backward.install(cuda)
    compilers.install(shim)
    C._jit_override_can_fuse_on_gpu(False)  # TorchScript's fuser would generate a GPU's code
    _quiet_false_alarms()
    return cuda


@called_by_torch
def _note_device_use() -> None:
    incidents.record(incidents.Kind.DEVICE_USE)


def _quiet_false_alarms() -> None:
    """Two warnings that are about the machine, and would not be given on the one that a suite expects."""
    patch("torch.random", _fork_rng_warned_already=True)  # that several GPUs are slow to start
    flop_counter = logging.getLogger("torch.utils.flop_counter")
    flop_counter.addFilter(lambda record: not str(record.msg).startswith("triton not found"))


def _simulator(shim: Shim) -> Simulator:
    def lift(twin: torch.Tensor, index: int) -> torch.Tensor:
        return layouts.lift(shim, twin, index)

    return Simulator(
        name=NAME,
        device_type="cuda",
        resolve=shim.resolve,
        default_generator=shim.default_generator,
        twin_of=shim.twin_of,
        own_twin_of=shim.twin_of,
        follow=shim.follow,
        lift=lift,
        storage_over=shim.storage_over,
        resize_storage=shim.resize_storage,
    )


def _register_kernels(cuda: SimulatedCuda) -> None:
    names = op_names("aten")
    above_autograd = special_kernels.above_autograd()
    special = special_kernels.below_autograd(cuda.kernel) | above_autograd
    del special["aten::record_stream"]  # cuda_forms has it, where handlers see it
    special["aten::_lazy_clone"] = partial(_lazy_clone, cuda.shim)
    views = op_selection.VIEW_OPS | {"aten::_nested_view_from_buffer"}
    require_ops([*special, *views])

    for name in names:
        if name in special:
            register_kernel(name, "CUDA", special[name])
        elif name in views:
            cuda.shim.register_view_kernel(name.encode())
        elif op_selection.uses_generic_kernel(name) or op_table.for_this_torch().value("cuda_only", name):
            cuda.kernel.register_native_kernel(name)
        elif has_kernel(name, "CUDA"):
            compiled_kernels.cover_aten_op(cuda, name)
    for name, function in above_autograd.items():
        register_kernel(name, "AutogradCUDA", function)
    register_fallback("CUDA", cuda.kernel.run_any)
    special_kernels.let_copies_see_lazy_bits()
    refusals.refuse_kind(cuda.kernel, "Quantized", "CUDA", names)

    cuda_forms.install(cuda)
    cudnn_ops.install(cuda)
    int4_mm.install(cuda)
    result_layouts.install(cuda)
    arithmetic.install(cuda)
    sync_batch_norm.install()
    recurrent.install(cuda)
    scaled_mm.install(cuda)
    ctc_loss.install()
    layouts.install(cuda, names)
    cuda.shim.declare("install_dispatch_stubs", None)()
    attention.install(cuda)
    collectives.install(cuda)
    compiled_kernels.cover_extensions(cuda)
    triton_watch.install(cuda)


@called_by_torch
def _lazy_clone(shim: Shim, tensor: torch.Tensor) -> Any:
    shim.prepare_for_lazy_clone(tensor.untyped_storage())
    return on_cpu("aten::_lazy_clone")(tensor)


def _patch_api(cuda: SimulatedCuda) -> None:
    cpu_build = not C._has_cuda
    unsupported_api.install()  # first, so that the others replace what simcuda implements
    cuda_runtime.install(cuda)
    cuda_streams.install()
    cuda_memory.install(cuda)
    cuda_graphs.install(cuda)
    cuda_libraries.install(cuda)
    sync_debug.install(cuda)
    if cpu_build:
        legacy_types.install()
    peer_copies.install()
    sharing.install(cuda)
