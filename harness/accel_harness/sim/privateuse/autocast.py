"""`torch.autocast("sim")`, with CUDA's policy for each op (torch's ATen/autocast_mode.h)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from accel_harness.sim.privateuse.device_state import NAME
from accel_harness.sim.shared.operators import Args, Kwargs
from accel_harness.sim.shared.torch_compat import C, called_by_torch, overload

__tracebackhide__ = True

LOWER_PRECISION = """
    _convolution _convolution.deprecated convolution conv1d conv2d conv3d conv_tbc
    conv_transpose1d conv_transpose2d.input conv_transpose3d.input prelu
    addbmm addmm addmv addr baddbmm bmm chain_matmul einsum linalg_multi_dot linalg_vecdot linear matmul mm mv
    _thnn_fused_gru_cell _thnn_fused_lstm_cell gru_cell lstm_cell rnn_relu_cell rnn_tanh_cell
    _scaled_dot_product_flash_attention scaled_dot_product_attention
"""
FLOAT32 = """
    acos asin cosh erfinv exp expm1 log log10 log1p log2 logsumexp reciprocal rsqrt sinh softplus tan
    pow.Scalar pow.Tensor_Scalar pow.Tensor_Tensor
    group_norm layer_norm native_layer_norm rms_norm frobenius_norm.dim nuclear_norm nuclear_norm.dim renorm
    cdist cosine_similarity dist pdist
    binary_cross_entropy_with_logits cosine_embedding_loss hinge_embedding_loss huber_loss kl_div l1_loss
    margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss nll_loss nll_loss2d poisson_nll_loss
    smooth_l1_loss soft_margin_loss triplet_margin_loss
    upsample_nearest1d upsample_nearest2d upsample_nearest3d
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
    upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d
    _upsample_bilinear2d_aa _upsample_bicubic2d_aa
"""
FLOAT32_RESULT = """
    cumprod cumsum prod prod.dim_int sum sum.dim_IntList softmax.int log_softmax.int
    linalg_matrix_norm linalg_matrix_norm.str_ord linalg_vector_norm
"""
FLOAT32_NORM = "norm.Scalar norm.ScalarOpt_dim"
WIDEST = "addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot vdot"

_KEY = C.DispatchKeySet(C.DispatchKey.AutocastPrivateUse1)
_set_enabled = C.set_autocast_enabled
_set_dtype = C.set_autocast_dtype


def kernels() -> dict[str, Callable[..., Any]]:
    """The autocast kernel of each op that has a policy, by the op's name."""
    policies = {
        LOWER_PRECISION: _lower_precision,
        FLOAT32: _float32,
        FLOAT32_RESULT: _float32_result,
        FLOAT32_NORM: _float32,
        WIDEST: _widest,
        "binary_cross_entropy": _refuse,
    }
    found: dict[str, Callable[..., Any]] = {}
    for names, policy in policies.items():
        for name in names.split():
            found[f"aten::{name}"] = partial(_run, policy, f"aten::{name}")
    return found


# `torch.is_autocast_enabled()` and `torch.get_autocast_gpu_dtype()` read CUDA's settings, and libraries use
# them to mean "the GPU's". These two stand in for torch's setters and keep CUDA's settings equal to sim's.


def set_enabled(*args: Any) -> None:
    """Stands in for `torch.set_autocast_enabled`."""
    _set_enabled(*args)
    if args[0] == NAME:
        _set_enabled("cuda", *args[1:])


def set_dtype(device_type: str, dtype: torch.dtype) -> None:
    """Stands in for `torch.set_autocast_dtype`."""
    _set_dtype(device_type, dtype)
    if device_type == NAME:
        _set_dtype("cuda", dtype)


@called_by_torch
def _run(policy: Callable[..., Any], name: str, /, *args: Any, **kwargs: Any) -> Any:
    with C.DisableTorchFunction(), C._ExcludeDispatchKeyGuard(_KEY):
        return policy(overload(name), args, kwargs)


def _is_eligible(value: Any) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and value.is_floating_point()
        and value.dtype is not torch.float64
        and value.device.type == NAME
    )


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, list):
        return [_cast(item, dtype) for item in value]
    if _is_eligible(value):
        return value.to(dtype)
    return value


def _call_in(dtype: torch.dtype, op: Any, args: Args, kwargs: Kwargs) -> Any:
    call = op._op
    for value, declared in zip(args, op._schema.arguments, strict=False):
        if isinstance(value, int | float | complex) and str(declared.type) == "Tensor":
            call = op.overloadpacket._op  # a number given for a tensor needs another overload
    cast_kwargs = {key: _cast(value, dtype) for key, value in kwargs.items()}
    return call(*_cast(list(args), dtype), **cast_kwargs)


def _lower_precision(op: Any, args: Args, kwargs: Kwargs) -> Any:
    return _call_in(torch.get_autocast_dtype(NAME), op, args, kwargs)


def _float32(op: Any, args: Args, kwargs: Kwargs) -> Any:
    return _call_in(torch.float32, op, args, kwargs)


def _float32_result(op: Any, args: Args, kwargs: Kwargs) -> Any:
    chosen = any(isinstance(value, torch.dtype) for value in (*args, *kwargs.values()))
    if _is_eligible(args[0]) and not chosen:
        kwargs = {**kwargs, "dtype": torch.float32}
    return op._op(*args, **kwargs)


def _widest(op: Any, args: Args, kwargs: Kwargs) -> Any:
    for value in args:
        if _is_eligible(value) and value.dtype is torch.float32:
            return _float32(op, args, kwargs)
    return _lower_precision(op, args, kwargs)


def _refuse(op: Any, args: Args, kwargs: Kwargs) -> Any:
    raise RuntimeError(
        "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast.\n"
        "Likely fix: drop the sigmoid and use binary_cross_entropy_with_logits or BCEWithLogitsLoss."
    )
