"""What Python asks about cuDNN, NCCL and NVTX. None of them is ever called."""

from types import SimpleNamespace

from accel_harness.sim.cuda.api.stubs import patch_bindings, returning
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared.patch_torch import patch

_CUDNN_VERSION = 91002
_NCCL_VERSION = 2 << 32 | 27 << 16
_NVTX_FUNCTIONS = "rangePushA rangePop rangeStartA rangeEnd markA deviceRangeStart deviceRangeEnd"


def install(cuda: SimulatedCuda) -> None:
    """Answer as a machine with a GPU does."""
    patch("torch._C", _has_cudnn=True)
    patch("torch.backends.cudnn.m", _init=returning(True), version=returning(_CUDNN_VERSION))
    patch_bindings(
        _cuda_get_cudnn_benchmark_limit=returning(10),
        _cuda_set_cudnn_benchmark_limit=returning(),
        _nccl_version=returning(_NCCL_VERSION),
        _nccl_version_suffix=returning(b""),
        _cuda_tunableop_is_enabled=returning(False),
        _is_cudnn_attention_decode_disabled=returning(False),
    )
    patch("torch.cuda.nccl", is_available=returning(False))  # or DataParallel's backward calls NCCL directly
    nvtx = SimpleNamespace(**{name: returning(0) for name in _NVTX_FUNCTIONS.split()})
    patch("torch.cuda.nvtx", _nvtx=nvtx)
