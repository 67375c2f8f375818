"""Sim tensors: plain tensors, labelled `sim:i`, over CPU memory.

Kernels never compute on a sim tensor. They compute on its *twin*, a CPU tensor over the same bytes.
"""

import ctypes
from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.exceptions import limit, tensor_limit
from accel_harness.sim.privateuse.device_state import NAME, options
from accel_harness.sim.privateuse.memory import ledgers
from accel_harness.sim.shared.torch_compat import C, on_cpu

__tracebackhide__ = True

# The shape, strides, offset, dtype, conjugate bit and negative bit. A plain tuple, since every op makes some.
Geometry = tuple[torch.Size, tuple[int, ...], Any, torch.dtype, bool, bool]

_DOUBLES = (torch.float64, torch.complex128)
_DLPACK_EXTENSION_DEVICE = 12
_DLPACK_DEVICE_OFFSET = 8
_DLDevice = ctypes.c_int32 * 2
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_set_storage = on_cpu("aten::set_.source_Storage_storage_offset")
# Taken from the base class, because a subclass may override them: an uninitialized parameter's shape raises.
_size = C.TensorBase.size
_stride = C.TensorBase.stride
_offset = C.TensorBase.storage_offset
_dtype = C.TensorBase.dtype.__get__
_is_conj = C.TensorBase.is_conj
_is_neg = C.TensorBase.is_neg


class Backing:
    """The CPU side of a sim storage, with a ready twin for the tensor that it was made for."""

    __slots__ = ("__weakref__", "geometry", "host", "twin")

    def __init__(self, host: Any, twin: Any = None, geometry: Geometry | None = None) -> None:
        self.host = host
        self.twin = twin
        self.geometry = geometry

    def new_twin(self, geometry: Geometry) -> Tensor:
        """A CPU tensor with this geometry, over the storage."""
        shape, stride, offset, dtype, conj, neg = geometry
        if self.geometry is None or self.geometry[3:] != geometry[3:]:
            base = torch.empty(0, dtype=dtype, device="cpu").set_(self.host, 0, (0,), (1,))
            C._set_conj(base, conj)
            C._set_neg(base, neg)
        else:
            base = self.twin
        return base.as_strided(shape, stride, offset)


def geometry_of(tensor: Tensor) -> Geometry:
    """How a tensor reads its storage."""
    return _size(tensor), _stride(tensor), _offset(tensor), _dtype(tensor), _is_conj(tensor), _is_neg(tensor)


def backing_of(storage: Any) -> Backing:
    """The CPU side of a sim storage."""
    try:
        backing: Backing = storage._backing
    except AttributeError:
        return _borrow(storage)
    return backing


def twin_of(tensor: Tensor) -> Tensor:
    """A twin that may be shared, so its values may be written but not its shape."""
    backing = backing_of(tensor.untyped_storage())
    geometry = geometry_of(tensor)
    if geometry == backing.geometry:
        ready: Tensor = backing.twin
        return ready
    return backing.new_twin(geometry)


def own_twin_of(tensor: Tensor) -> Tensor:
    """A twin that a kernel may resize; `follow` then brings the sim tensor up to date."""
    return backing_of(tensor.untyped_storage()).new_twin(geometry_of(tensor))


def to_sim(twin: Tensor, index: int) -> Tensor:
    """A tensor on `sim:index` that takes over a kernel's result."""
    _check_kind(twin)
    host = twin.untyped_storage()
    geometry = geometry_of(twin)
    _, stride, offset, _, conj, neg = geometry
    nbytes = host.nbytes()
    if nbytes and nbytes == twin.nbytes and not (offset or conj or neg):
        # The usual result fills its storage, which DLPack can then carry across in one step.
        tensor = _relabel(twin, index)
        storage: Any = tensor.untyped_storage()
        if storage.nbytes() == nbytes and tensor.stride() == stride:
            storage._backing = backing = Backing(host, twin, geometry)
            ledgers[index].add(backing, nbytes)
            return tensor
    tensor = _relabel(torch.empty(0, dtype=twin.dtype, device="cpu"), index)
    _place(tensor, storage_over(host, index), geometry)
    return tensor


def storage_over(host: Any, index: int) -> Any:
    """A storage on `sim:index` over a CPU storage."""
    storage = _pointing_at(host, torch.device(NAME, index))
    storage._backing = Backing(host)
    ledgers[index].add(storage._backing, host.nbytes())
    return storage


def follow(tensor: Tensor, twin: Tensor) -> None:
    """Repeat on a sim tensor what a kernel did to its twin's shape and memory."""
    storage = tensor.untyped_storage()
    host = twin.untyped_storage()
    if host is not backing_of(storage).host or not repoint(storage):
        _place(tensor, storage_over(host, tensor.get_device()), geometry_of(twin))
    elif geometry_of(twin) != geometry_of(tensor):
        _place(tensor, storage, geometry_of(twin))


def repoint(storage: Any) -> bool:
    """Follow CPU memory that was reallocated. False if this torch cannot."""
    backing = backing_of(storage)
    host = backing.host
    if (host.data_ptr(), host.nbytes()) == (storage.data_ptr(), storage.nbytes()):
        return True
    backing.twin = backing.geometry = None
    if not hasattr(storage, "_swap_data_ptr_"):
        return False
    # The swap wants equal sizes, or one of them zero.
    storage._swap_data_ptr_(C._construct_storage_from_data_pointer(0, storage.device, 0))
    storage._swap_data_ptr_(_pointing_at(host, storage.device))
    ledgers[storage.device.index].resize(backing, host.nbytes())
    return True


def resize_storage(storage: Any, size: int) -> None:
    """Resize a sim storage in place, so that every tensor over it follows."""
    if not hasattr(storage, "_swap_data_ptr_"):
        raise limit(NAME, f"resize a storage on torch {torch.__version__}")
    backing_of(storage).host.resize_(size)
    repoint(storage)


def _check_kind(twin: Tensor) -> None:
    if twin.is_nested:
        raise tensor_limit(NAME, "nested")
    if twin.is_quantized:
        raise tensor_limit(NAME, "quantized")
    if twin.layout is not torch.strided:
        raise tensor_limit(NAME, "mkldnn" if twin.is_mkldnn else "sparse")
    if not options.float64 and twin.dtype in _DOUBLES:
        raise TypeError(
            f"Cannot convert a sim Tensor to {str(twin.dtype).removeprefix('torch.')} dtype: "
            "with `float64 = false` sim, like MPS, doesn't support float64. Please use float32 instead."
        )


def _relabel(twin: Tensor, index: int) -> Tensor:
    """DLPack is the only way to make a tensor of any device index from Python."""
    try:
        capsule = C._to_dlpack(twin)
    except (BufferError, RuntimeError):
        raise tensor_limit(NAME, str(twin.dtype)) from None
    device = _DLDevice.from_address(_capsule_pointer(capsule, b"dltensor") + _DLPACK_DEVICE_OFFSET)
    device[0] = _DLPACK_EXTENSION_DEVICE
    device[1] = index
    return C._from_dlpack(capsule)  # type: ignore[no-any-return]


def _place(tensor: Tensor, storage: Any, geometry: Geometry) -> None:
    shape, stride, offset, _, conj, neg = geometry
    _set_storage(tensor, storage, offset, shape, stride)
    C._set_conj(tensor, conj)
    C._set_neg(tensor, neg)


def _pointing_at(storage: Any, device: torch.device) -> Any:
    return C._construct_storage_from_data_pointer(storage.data_ptr(), device, storage.nbytes())


def _borrow(storage: Any) -> Backing:
    """Back a storage that torch made itself over sim memory, as slicing a storage does."""
    if storage.device.type != NAME:
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"{NAME} and {storage.device}!"
        )
    if storage.nbytes() and not storage.data_ptr():
        raise RuntimeError("Cannot compute with a sim tensor that has no data")
    backing = storage._backing = Backing(_pointing_at(storage, torch.device("cpu")))
    return backing
