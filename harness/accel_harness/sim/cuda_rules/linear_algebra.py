"""Where `torch.linalg` has other defaults and other options on CUDA, as its docstrings say."""

from typing import Any

import torch
from torch import Tensor

from accel_harness.sim.cuda.seams import Call, Proceed, SimulatedCuda
from accel_harness.sim.cuda_rules import rules
from accel_harness.sim.shared.op_selection import overloads_of

__tracebackhide__ = True

_SVD_DRIVERS = ("gesvd", "gesvdj", "gesvda")


def install(cuda: SimulatedCuda) -> None:
    """Put a handler before each."""
    cuda.intercept(overloads_of("linalg_lstsq"), _least_squares)
    cuda.intercept(overloads_of("cholesky_inverse"), _cholesky_inverse, failing=True)
    cuda.intercept(overloads_of("_linalg_svd"), _svd_with_any_driver, failing=True)
    cuda.intercept(overloads_of("linalg_lu", "linalg_lu_factor_ex"), _lu, failing=True)
    cuda.intercept(overloads_of("linalg_ldl_solve"), _hermitian_ldl_solve, flag="hermitian")


def _cholesky_inverse(call: Call, proceed: Proceed) -> Any:
    """CUDA solves two triangular systems, which divide by a zero on the diagonal where LAPACK raises."""
    try:
        return proceed(call)
    except torch.linalg.LinAlgError:  # type: ignore[attr-defined]
        factor = call.argument("self")
    identity = torch.eye(factor.size(-1), dtype=factor.dtype, device=factor.device).expand_as(factor)
    inverse = torch.cholesky_solve(identity, factor, call.argument("upper"))
    if call.has("out"):
        return call.argument("out").resize_(inverse.shape).copy_(inverse)
    return inverse


def _hermitian_ldl_solve(call: Call, proceed: Proceed) -> Any:
    factors = call.argument("LD")
    if factors.is_complex() and factors.numel() and call.argument("B").numel():
        cuda_says = (
            "torch.linalg.ldl_solve: complex tensors with hermitian=True flag are not supported on CUDA"
        )
        raise RuntimeError(rules.MISSING_OP.message(cuda_says))
    return proceed(call)


def _least_squares(call: Call, proceed: Proceed) -> Any:
    """CUDA's `gels` divides by the zeros of a singular matrix, where LAPACK's raises or returns early."""
    if (call.argument("driver") or "gels").lower() != "gels":
        cuda_says = "torch.linalg.lstsq: `driver` other than `gels` is not supported on CUDA"
        raise RuntimeError(rules.LSTSQ_DRIVER.message(cuda_says))
    matrix = call.argument("self")
    call = call.replacing(driver="gels")
    try:
        results = proceed(call)
        if matrix.numel() == 0 or matrix.cpu().flatten(-2).any(-1).all():
            return results
    except torch.linalg.LinAlgError:  # type: ignore[attr-defined]
        full_rank = torch.eye(*matrix.shape[-2:], dtype=matrix.dtype, device=matrix.device)
        results = proceed(call.replacing(self=full_rank.expand_as(matrix)))  # for the shapes
    solution, residuals = results[:2]
    targets = call.argument("b")
    if solution.dim() < matrix.dim():
        targets = targets.unsqueeze(-1)
    solution.copy_(_solve_by_qr(matrix, targets).reshape(solution.shape))
    residuals.fill_(torch.nan)
    return results


def _solve_by_qr(matrix: Tensor, targets: Tensor) -> Any:
    if matrix.size(-2) >= matrix.size(-1):
        orthogonal, triangular = torch.linalg.qr(matrix)
        return torch.linalg.solve_triangular(triangular, orthogonal.mH @ targets, upper=True)
    orthogonal, triangular = torch.linalg.qr(matrix.mH)
    return orthogonal @ torch.linalg.solve_triangular(triangular.mH, targets, upper=False)


def _svd_with_any_driver(call: Call, proceed: Proceed) -> Any:
    """Only cuSOLVER has a choice of drivers, and each gives the same decomposition."""
    if call.argument("driver") in _SVD_DRIVERS:
        return proceed(call.replacing(driver=None))
    return proceed(call)


def _lu(call: Call, proceed: Proceed) -> Any:
    """Only CUDA can do without pivoting. The CPU's call with it checks the arguments and gives the shapes."""
    if call.argument("pivot"):
        return proceed(call)
    matrix = call.argument("A")
    packed = _eliminate(matrix)
    packed = packed.masked_fill(packed.isnan(), 0)  # as torch does with what cuSOLVER gives
    rank = min(matrix.shape[-2:])
    results = proceed(call.replacing(pivot=True))
    if call.op.base_name == "linalg_lu":
        permutation, lower, upper = results
        permutation.resize_(0)
        lower.copy_(packed[..., :rank].tril(-1)).diagonal(0, -2, -1).fill_(1)
        upper.copy_(packed[..., :rank, :].triu())
        return results

    factors, pivots, first_zero = results
    factors.copy_(packed)
    pivots.copy_(torch.arange(1, rank + 1, device=matrix.device))
    before_a_zero = (packed.diagonal(0, -2, -1) != 0).cumprod(-1).sum(-1)
    first_zero.copy_((before_a_zero + 1) % (rank + 1))  # counted from 1, and 0 if there is none
    return results


def _eliminate(matrix: Tensor) -> Tensor:
    """Gaussian elimination. It returns U, with the multipliers that make up L below the diagonal."""
    packed = matrix.clone()
    for step in range(min(matrix.shape[-2:])):
        pivot = slice(step, step + 1)
        rest = slice(step + 1, None)
        packed[..., rest, pivot] /= packed[..., pivot, pivot]
        packed[..., rest, rest] -= packed[..., rest, pivot] * packed[..., pivot, rest]
    return packed
