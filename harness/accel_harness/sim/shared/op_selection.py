"""Which of aten's ops the generic kernel takes."""

from functools import cache

import torch

from accel_harness.sim.exceptions import UnknownNameError
from accel_harness.sim.shared import op_table
from accel_harness.sim.shared.operators import holds_tensors, is_written
from accel_harness.sim.shared.torch_compat import aten_names, has_kernel, schema_and_tags

# These only rearrange a tensor's description, so the CPU's kernel can be given the simulated tensor itself.
VIEW_OPS = aten_names("""
    _reshape_alias as_strided unfold view view_as_complex view_as_real is_set_to
    set_.source_Storage set_.source_Tensor
""")
# Composite ops that share memory without saying so in their schema, or that ask about the device itself;
# and convolution, which torch.jit.trace records only as the _convolution that it calls.
_LEFT_TO_TORCH = aten_names("""
    _unsafe_view unsafe_split unsafe_split_with_sizes lift _pin_memory _resize_output resize resize_as set
    convolution _nested_tensor_from_tensor_list _test_parallel_materialize
""")
# The CPU and CUDA have a kernel for these, and only other devices use their composite one.
_COMPOSITE_ELSEWHERE = aten_names("mish_backward")


def overloads_of(*names: str) -> list[str]:
    """The ops with a kernel to intercept that some families, such as "addmm", or overloads stand for."""
    found = []
    for name in names:
        ops = list(filter(can_be_intercepted, op_table.all_overloads_of(name)))
        if not ops:
            raise UnknownNameError(
                f"aten::{name} is a view or a composite op, so it has no kernel to intercept"
            )
        found += ops
    return found


def rows_to_intercept(section: str) -> list[op_table.Row]:
    """The table's rows for the ops that have a kernel. The others are made of those."""
    return [row for row in op_table.for_this_torch().rows(section) if can_be_intercepted(row.op)]


def can_be_intercepted(name: str) -> bool:
    """Whether a handler can be put before an op's kernel."""
    return name not in VIEW_OPS and uses_generic_kernel(name)


def is_made_of_other_ops(name: str) -> bool:
    """Whether CUDA runs an op as its parts, above autograd."""
    return has_kernel(name, "CompositeImplicitAutograd") and name not in _COMPOSITE_ELSEWHERE


@cache
def uses_generic_kernel(name: str) -> bool:
    """Whether the generic kernel takes an op. For a composite op that saves a trip for each of its parts."""
    if is_made_of_other_ops(name):
        return False  # autograd has to see the parts
    if has_kernel(name, "CPU"):
        return True
    if name.partition(".")[0].removesuffix("_") in _LEFT_TO_TORCH:
        return False
    for key in ("CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional"):
        if has_kernel(name, key):
            return _computes_values(name)
    return False


def _computes_values(name: str) -> bool:
    schema, tags = schema_and_tags(name)
    if torch.Tag.inplace_view in tags or torch.Tag.nondeterministic_seeded in tags:
        return False
    results = schema.returns
    for result in results:
        if result.alias_info is not None and not is_written(result):
            return False  # a view
    return any(map(holds_tensors, results)) or any(map(is_written, schema.arguments))
