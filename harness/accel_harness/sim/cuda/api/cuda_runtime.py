"""Initialization, and the devices: how many there are, what they are, and which is current."""

import os
import uuid
from dataclasses import dataclass

import torch

from accel_harness.sim.cuda.api.stubs import patch_bindings, returning
from accel_harness.sim.cuda.cuda_options import DEVICE_NAME, device_uuid
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared.patch_torch import patch
from accel_harness.sim.shared.torch_compat import C, torch_cuda

__tracebackhide__ = True

_CUDA_VERSION = "12.8"  # what a CPU build of torch is said to have been built with


@dataclass(frozen=True)
class CudaDeviceProperties:
    """What `torch.cuda.get_device_properties` gives."""

    major: int
    minor: int
    total_memory: int
    uuid: uuid.UUID
    pci_bus_id: int
    multi_processor_count: int
    max_threads_per_multi_processor: int
    shared_memory_per_block_optin: int
    shared_memory_per_multiprocessor: int
    L2_cache_size: int
    clock_rate: int
    memory_clock_rate: int
    memory_bus_width: int
    name: str = DEVICE_NAME
    gcnArchName: str = DEVICE_NAME  # noqa: N815
    pci_device_id: int = 0
    pci_domain_id: int = 0
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    warp_size: int = 32
    max_threads_per_block: int = 1024
    regs_per_multiprocessor: int = 65536
    shared_memory_per_block: int = 48 * 1024


class Runtime:
    """The visible devices. They follow CUDA_VISIBLE_DEVICES until CUDA is initialized, and then stay."""

    def __init__(self, cuda: SimulatedCuda) -> None:
        self._cuda = cuda
        self._fixed: list[int] | None = None

    def visible(self) -> list[int]:
        """The numbers of the visible devices, among all the simulated ones."""
        if self._fixed is not None:
            return self._fixed
        numbers = _visible_numbers(self._cuda.options.devices)
        self._cuda.shim.set_device_count(len(numbers))
        return numbers

    def count(self) -> int:
        """How many devices are visible."""
        return len(self.visible())

    def ask_the_driver_for_count(self) -> int:
        """The same, for `is_available`. That starts the driver, which is enough to spoil a later fork."""
        self._cuda.shim.watch_for_forks()
        return self.count()

    def initialize(self) -> None:
        """Start CUDA, after which a forked child cannot use it."""
        visible = self.visible()
        if not visible:
            raise RuntimeError("No CUDA GPUs are available")
        self._fixed = visible
        shim = self._cuda.shim
        shim.watch_for_forks()
        os.register_at_fork(after_in_child=self._poison_after_fork)
        patch("torch.cuda", default_generators=tuple(map(shim.default_generator, range(len(visible)))))

    def is_in_bad_fork(self) -> bool:
        """Whether this process was forked from one that had initialized CUDA."""
        return bool(self._cuda.shim.is_in_bad_fork())

    def current_device(self) -> int:
        """This thread's current device."""
        return self._cuda.shim.resolve(None)

    def exchange_device(self, index: int) -> int:
        """Make a device the current one, and return the one that was. A negative index changes nothing."""
        if index < 0:
            return -1
        torch_cuda._lazy_init()
        return int(C._accelerator_exchangeDevice(self._cuda.shim.resolve(index)))

    def maybe_exchange_device(self, index: int) -> int:
        """The same. With a real GPU, this one avoids creating a context."""
        return self.exchange_device(index)

    def set_device(self, index: int) -> None:
        """Make a device the current one."""
        self.exchange_device(index)

    def synchronize(self) -> None:
        """Wait for the current device."""
        C._accelerator_synchronizeDevice(self.current_device())

    def properties(self, index: int) -> CudaDeviceProperties:
        """Describe a visible device."""
        card = self._cuda.options.card
        number = self.visible()[index]
        return CudaDeviceProperties(
            *card.capability,
            total_memory=self._cuda.options.memory,
            uuid=device_uuid(number),
            pci_bus_id=number,
            multi_processor_count=card.multiprocessors,
            max_threads_per_multi_processor=card.threads_per_multiprocessor,
            shared_memory_per_block_optin=card.shared_memory_per_block,
            shared_memory_per_multiprocessor=card.shared_memory_per_multiprocessor,
            L2_cache_size=card.l2_cache_mib * 2**20,
            clock_rate=card.clock_mhz * 1000,
            memory_clock_rate=card.memory_clock_mhz * 1000,
            memory_bus_width=card.memory_bus_width,
        )

    def _poison_after_fork(self) -> None:
        self._cuda.poison(_forked_error)


def install(cuda: SimulatedCuda) -> None:
    """Patch in the runtime, and rebind the names that `torch.cuda` took while torch was being imported."""
    runtime = Runtime(cuda)
    runtime.visible()
    major, minor = cuda.options.capability
    version = torch.version.cuda or _CUDA_VERSION
    patch("torch.version", cuda=version)
    cuda_major, cuda_minor = map(int, version.split(".")[:2])

    patch_bindings(
        _cuda_init=runtime.initialize,
        _cuda_isInBadFork=runtime.is_in_bad_fork,
        _cuda_getDeviceCount=runtime.ask_the_driver_for_count,
        _cuda_getDevice=runtime.current_device,
        _cuda_setDevice=runtime.set_device,
        _cuda_exchangeDevice=runtime.exchange_device,
        _cuda_maybeExchangeDevice=runtime.maybe_exchange_device,
        _cuda_synchronize=runtime.synchronize,
        _cuda_hasPrimaryContext=lambda index: torch_cuda._initialized,
        _cuda_canDeviceAccessPeer=lambda device, peer: device != peer,
        _cuda_getArchFlags=returning(f"sm_{major}{minor}"),
        _cuda_getCompiledVersion=returning(cuda_major * 1000 + cuda_minor * 10),
        _cuda_ipc_collect=returning(),
    )
    patch("torch._C", _has_cuda=True, _CudaDeviceProperties=CudaDeviceProperties)
    # One of these calls warns of a card that the build has no kernels for, and none of its kernels is used.
    queued_calls = [
        queued for queued in torch_cuda._queued_calls if queued[0] is not torch_cuda._check_capability
    ]
    patch(
        "torch.cuda",
        _CudaDeviceProperties=CudaDeviceProperties,
        _get_device_properties=runtime.properties,
        _exchange_device=C._cuda_exchangeDevice,
        _maybe_exchange_device=C._cuda_maybeExchangeDevice,
        _is_in_bad_fork=C._cuda_isInBadFork,
        _device_count_nvml=runtime.count,
        _queued_calls=queued_calls,
    )
    torch.get_device_module.cache_clear()


def _visible_numbers(devices: int) -> list[int]:
    """Apply CUDA_VISIBLE_DEVICES, with torch's own imitation of the driver."""
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        return list(range(devices))
    try:
        entries = torch_cuda._parse_visible_devices()
    except ValueError:
        return []
    if entries and isinstance(entries[0], str):
        uuids = [f"GPU-{device_uuid(number)}" for number in range(devices)]
        return list(torch_cuda._transform_uuid_to_ordinals(entries, uuids))
    numbers = []
    for entry in entries:
        if entry >= devices:
            break
        numbers.append(entry)
    return numbers


def _forked_error() -> RuntimeError:
    return RuntimeError(
        "Cannot re-initialize CUDA in forked subprocess. To use CUDA with multiprocessing, you must use the "
        "'spawn' start method.\nLikely fix: keep a DataLoader's dataset on the CPU, and move each batch."
    )
