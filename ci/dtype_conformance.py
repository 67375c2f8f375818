"""Compare the dtypes that simcuda accepts with OpInfo's lists for CUDA. Exits 1 if fewer than 99% agree.

The table of kernels was derived from those lists, so this checks the derivation, and not what a GPU does.
Only dtypes that the CPU has count. A listed one agrees if its first samples all run, and an unlisted one if
any sample is refused.
"""

import argparse
import contextlib
import sys
import warnings
from itertools import islice
from typing import Any

from accel_harness.hardware.simcuda import SimCuda

TARGET = 0.99


def runs(op: Any, sample: Any, backward: bool) -> bool:
    import torch
    from torch.utils._pytree import tree_leaves

    try:
        result = op(sample.input, *sample.args, **sample.kwargs)
        if backward:
            outputs = tree_leaves(sample.output_process_fn_grad(result))
            outputs = [each for each in outputs if getattr(each, "requires_grad", False)]
            torch.autograd.backward(outputs, [each.detach() for each in outputs], retain_graph=True)
    except Exception:
        return False
    return True


def accepts(op: Any, dtype: Any, backward: bool, most: int | None) -> bool | None:
    """Whether all of some samples run, or None if there is none."""
    outcomes = []
    with contextlib.suppress(Exception):  # some samples cannot be made in some dtypes
        for sample in islice(op.sample_inputs("cuda", dtype, requires_grad=backward), most):
            outcomes.append(runs(op, sample, backward))
    return all(outcomes) if outcomes else None


def report(ops: list[Any], backward: bool, samples: int) -> float:
    """Print each difference in one direction, and return the share that agrees."""
    agreed = total = 0
    for op in ops:
        supported = op.supported_backward_dtypes if backward else op.supported_dtypes
        for dtype in sorted(supported("cpu"), key=str):
            listed = dtype in supported("cuda")
            # A dtype may be off CUDA's list for the sake of one sample, so then all of them are tried.
            accepted = accepts(op, dtype, backward, samples if listed else None)
            total += accepted is not None
            if accepted is listed:
                agreed += 1
            elif accepted is not None:
                print(
                    f"  {op.full_name}, {dtype}: {'listed, but refused' if listed else 'unlisted, but runs'}"
                )
    print(f"{'backward' if backward else 'forward'}: {agreed} of {total} pairs of op and dtype agree")
    return agreed / total if total else 1.0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="only the ops with these names")
    parser.add_argument("--samples", type=int, default=5, help="for each op and listed dtype (default: 5)")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    SimCuda(capability=(9, 0)).take_over_process()  # which has float8
    from torch.testing._internal.common_methods_invocations import op_db  # it asks about the GPU

    # Some ops find their lists by trying, and the jiterator's compile CUDA source.
    ops = [op for op in op_db if not op.dynamic_dtypes and not op.name.startswith("jiterator_")]
    ops = [op for op in ops if op.name in (options.ops or [op.name])]
    if not ops:
        parser.error("no op matches")
    shares = [report(ops, backward, options.samples) for backward in (False, True)]
    return 0 if min(shares) >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
