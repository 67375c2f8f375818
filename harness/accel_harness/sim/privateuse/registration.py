"""Everything that is done to torch once and for good."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils import backend_registration

from accel_harness.sim.privateuse import (
    accelerator,
    api,
    autocast,
    backward,
    fft,
    redirect,
    rng,
    special,
    tensors,
    unsupported_api,
)
from accel_harness.sim.privateuse.device_state import NAME, resolve
from accel_harness.sim.shared import forks, op_selection, refusals, special_kernels, storages, stream_exit
from accel_harness.sim.shared.kernel import Kernel
from accel_harness.sim.shared.simulator import Simulator
from accel_harness.sim.shared.torch_compat import on_cpu, op_names, register_fallback, register_kernel

__tracebackhide__ = True

SIMULATOR = Simulator(
    name=NAME,
    device_type=NAME,
    resolve=resolve,
    default_generator=rng.default_generator,
    twin_of=tensors.twin_of,
    own_twin_of=tensors.own_twin_of,
    follow=tensors.follow,
    lift=tensors.to_sim,
    storage_over=tensors.storage_over,
    resize_storage=tensors.resize_storage,
)
_KEY = "PrivateUse1"
_BEFORE_CUDA = 15  # torch.load tries its deserializers in order; the CPU's is 10 and CUDA's is 20


def register() -> None:
    """Make sim torch's PrivateUse1 device, and give it kernels."""
    backward.start_engine()
    accelerator.take_over()
    storages.install(SIMULATOR)
    stream_exit.install(NAME)
    forks.refuse_tensors_from_forks(NAME)
    setup: Callable[..., None] = backend_registration._setup_privateuseone_for_python_backend
    setup(NAME, api, device_guard=backward.DeviceGuard())
    torch.autograd.Variable._execution_engine = backward.Engine()
    torch.serialization.register_package(_BEFORE_CUDA, lambda storage: None, redirect.restore_storage)
    _print_from_the_cpu()
    _register_kernels(Kernel(SIMULATOR))
    unsupported_api.install()


def _print_from_the_cpu() -> None:
    """Printing converts a tensor to float64 on every device but MPS, which `float64 = false` would refuse."""
    printing: Any = torch._tensor_str
    widen = printing.tensor_totype

    def widen_on_the_cpu(tensor: torch.Tensor) -> Any:
        if tensor.device.type == NAME:
            tensor = tensor.cpu()
        return widen(tensor)

    printing.tensor_totype = widen_on_the_cpu


def _register_kernels(kernel: Kernel) -> None:
    names = op_names("aten")
    above_autograd = special_kernels.above_autograd() | fft.kernels()
    above_autograd["aten::_has_compatible_shallow_copy_type"] = special.can_share_type

    kernels: dict[str, Callable[..., Any]] = {}
    for name in filter(op_selection.uses_generic_kernel, names):
        kernels[name] = partial(kernel.run, name)
    for name in op_selection.VIEW_OPS:
        kernels[name] = on_cpu(name)
    kernels.update(special_kernels.below_autograd(kernel))
    kernels.update(above_autograd)
    for name in list(kernels):
        if name.startswith("aten::_nested_"):  # before placement: their sizes are CPU tensors by design
            kernels[name] = partial(kernel.refuse, "nested")
    kernels["aten::_nested_tensor_from_tensor_list"] = partial(kernel.refuse, "nested")

    register_fallback(_KEY, kernel.run_any)
    register_fallback(f"Autocast{_KEY}", torch.library.fallthrough_kernel)
    _register_all(_KEY, kernels)
    _register_all(f"Autograd{_KEY}", above_autograd)
    _register_all(f"Autocast{_KEY}", autocast.kernels())
    _register_all("CPU", {"aten::_pin_memory": special.pin_memory, "aten::is_pinned": special.is_pinned})
    special_kernels.let_copies_see_lazy_bits()
    for prefix in ("Sparse", "SparseCsr", "NestedTensor", "Quantized"):
        refusals.refuse_kind(kernel, prefix, _KEY, names)


def _register_all(key: str, kernels: dict[str, Callable[..., Any]]) -> None:
    for name, function in kernels.items():
        register_kernel(name, key, function)
