"""Kinds of tensor that a simulator does not have."""

from collections.abc import Iterable
from functools import partial

from accel_harness.sim.shared.kernel import Kernel
from accel_harness.sim.shared.torch_compat import has_kernel, register_fallback, register_kernel

_KINDS = {"Sparse": "sparse", "SparseCsr": "sparse", "NestedTensor": "nested", "Quantized": "quantized"}


def refuse_kind(kernel: Kernel, prefix: str, device_key: str, names: Iterable[str]) -> None:
    """Make every op on the tensors whose dispatch key starts with `prefix` raise `Unsupported`."""
    refuse = partial(kernel.refuse, _KINDS[prefix])
    key = prefix + device_key
    register_fallback(key, refuse)
    # An op's own kernel, or its composite one for dense tensors, would win over the fallback.
    for name in names:
        if has_kernel(name, f"{prefix}CPU") or has_kernel(name, key):
            register_kernel(name, key, refuse)
