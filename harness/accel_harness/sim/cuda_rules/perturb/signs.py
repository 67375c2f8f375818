"""The signs of singular vectors and eigenvectors. cuSOLVER's need not be LAPACK's, and here none is."""

from functools import partial
from typing import Any

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda
from accel_harness.sim.shared.op_selection import rows_to_intercept
from accel_harness.sim.shared.op_table import Unspecified

__tracebackhide__ = True


def install(cuda: SimulatedCuda) -> None:
    """Put a handler before each decomposition."""
    decomposing = [row.op for row in rows_to_intercept("unspecified") if row.value is Unspecified.SIGNS]
    cuda.intercept(decomposing, partial(_negate_vectors, cuda))


def _negate_vectors(cuda: SimulatedCuda, call: Call, proceed: Proceed) -> Any:
    """The vectors are the results that have as many dimensions as the matrix."""
    results = proceed(call)
    for result in results:
        if result.dim() == call.argument("A").dim():
            cuda.twin_of(result).neg_()
    return results
