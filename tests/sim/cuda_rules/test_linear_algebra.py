"""`torch.linalg`'s other defaults and options on CUDA."""

import pytest
import torch

from accel_harness import requires
from support.cuda_rules import ones, refused

pytestmark = requires(backend="cuda")


def well_conditioned(*shape):
    noise = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    return (noise + 4 * torch.eye(*shape[-2:])).cuda()


@pytest.mark.parametrize("driver", ["gelsy", "gelsd", "gelss"])
def test_lstsq_has_only_one_driver(driver):
    with refused("`driver` other than `gels` is not supported on CUDA"):
        torch.linalg.lstsq(well_conditioned(3, 2), ones(3, 1), driver=driver)


@pytest.mark.parametrize(
    "matrix",
    [[[1, 0], [0, 0]], [[1, 0], [2, 0], [3, 0]], [[0, 0], [0, 0]], [[[1, 0], [0, 1]], [[1, 0], [0, 0]]]],
    ids=["square", "tall", "zeros", "batch"],
)
def test_lstsq_assumes_full_rank_and_the_fix_is_pinv(matrix):
    matrix = torch.tensor(matrix, dtype=torch.float32, device="cuda")
    targets = ones(*matrix.shape[:-1], 1)
    assert not torch.linalg.lstsq(matrix, targets).solution.isfinite().all()
    expected = torch.linalg.lstsq(matrix.cpu(), targets.cpu(), driver="gelsd").solution
    torch.testing.assert_close((torch.linalg.pinv(matrix) @ targets).cpu(), expected)


def test_lstsq_solves_a_full_rank_problem_and_gives_no_rank():
    matrix = well_conditioned(4, 3)
    result = torch.linalg.lstsq(matrix, matrix @ ones(3))
    torch.testing.assert_close(result.solution, ones(3))
    assert result.rank.numel() == 0


def test_svd_takes_a_driver():
    matrix = well_conditioned(3, 3)
    torch.testing.assert_close(torch.linalg.svd(matrix, driver="gesvd").S, torch.linalg.svdvals(matrix))


@pytest.mark.parametrize("shape", [(3, 3), (4, 2), (2, 2, 4)], ids=str)
def test_lu_can_do_without_pivoting(shape):
    matrix = well_conditioned(*shape).flip(-2)  # so that pivoting would swap rows
    permutation, lower, upper = torch.linalg.lu(matrix, pivot=False)
    assert permutation.numel() == 0
    torch.testing.assert_close(lower.tril() @ upper.triu(), matrix, atol=1e-3, rtol=0)
    unpacked = torch.lu_unpack(*torch.linalg.lu_factor(matrix, pivot=False))
    torch.testing.assert_close(unpacked[1:], (lower, upper))


def test_the_inverse_from_a_singular_factor_is_not_finite_and_raises_nothing():
    factor = torch.tensor([[1.0, 0.0], [1.0, 0.0]], device="cuda")
    assert not torch.cholesky_inverse(factor).isfinite().all()


def test_cusolver_solves_no_hermitian_system():
    factors, pivots = (each.cuda() for each in torch.linalg.ldl_factor(torch.eye(2, dtype=torch.complex64)))
    with refused("hermitian=True flag are not supported on CUDA"):
        torch.linalg.ldl_solve(factors, pivots, factors, hermitian=True)
    assert torch.equal(torch.linalg.ldl_solve(factors, pivots, factors), factors)
