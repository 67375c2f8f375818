"""`tl.dot` and `tl.dot_scaled`."""

import numpy as np

from accel_harness.sim.cuda.triton_support.interpreter.values import FLOAT32, Array, Value, unsigned

_TF32_BITS = 0xFFFFE000
_E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)


def dot(left: Value, right: Value, total: Value, tf32: bool) -> Value:
    """`left @ right + total`. For TF32, Triton lets the tensor cores truncate: see `tl.dot`'s docstring."""
    factors = [left.whole(), right.whole()]
    if tf32 and left.scalar is FLOAT32:
        factors = [(factor.view(np.uint32) & _TF32_BITS).view(np.float32) for factor in factors]
    return multiply_add(factors[0], factors[1], total)


def round_to_tf32(data: Array) -> Array:
    """The nearest TF32 values, and the even one of two."""
    bits = data.view(np.uint32)
    rounded = (bits + 0xFFF + (bits >> 13 & 1)) & _TF32_BITS
    return np.where(np.isfinite(data), rounded.view(np.float32), data)


def multiply_add(left: Array, right: Array, total: Value) -> Value:
    """`left @ right + total`, through BLAS. float64 holds any sum of products of 8-bit integers exactly."""
    is_integer = total.scalar.dtype.kind == "i"
    dtype = np.float64 if is_integer or total.scalar.size == 8 else np.float32
    product = np.matmul(left.astype(dtype, copy=False), right.astype(dtype, copy=False))
    if is_integer:
        product = product.astype(np.int64)
    return Value(total.scalar.round(product + total.data), total.scalar, total.shape)


def scaled(factor: Array, scale: Value | None, is_packed_along_k: bool) -> Array:
    """A factor of `tl.dot_scaled`, whose last axis is K, unpacked and multiplied by its scales."""
    if factor.dtype.kind == "i":  # two e2m1 numbers in each byte
        if not is_packed_along_k:
            return scaled(_unpack(factor.swapaxes(-1, -2)).swapaxes(-1, -2), scale, True)
        factor = _unpack(factor)
    if scale is None:
        return factor
    scales = scale.whole()
    if scales.dtype.kind == "i":  # e8m0
        exponents = unsigned(scales).astype(np.int32)
        scales = np.where(exponents == 255, np.nan, np.ldexp(np.float32(1), exponents - 127))
    return factor * scales.repeat(factor.shape[-1] // scales.shape[-1], axis=-1)


def _unpack(packed: Array) -> Array:
    pairs = np.stack([packed & 15, unsigned(packed) >> 4], axis=-1)
    return _E2M1[pairs].reshape(*packed.shape[:-1], -1)
