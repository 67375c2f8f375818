"""Each kind of limit on sizes, with the largest call that is within it."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F  # noqa: N812

from accel_harness import requires
from accel_harness.sim.shared.torch_compat import RELEASE
from support.cuda_rules import ones, refused

pytestmark = requires(backend="cuda")

simulated_only = requires(backend="simcuda")

MOST_BLOCKS = 65_535
NOT_SUPPORTED = "cuDNN error: CUDNN_STATUS_NOT_SUPPORTED"
BAD_GRID = "CUDA error: invalid configuration argument"


@torch.no_grad()
def test_a_sequence_has_at_most_65535_steps():
    layer = nn.LSTM(1, 1, batch_first=True).cuda()
    with refused(NOT_SUPPORTED):
        layer(ones(1, MOST_BLOCKS + 1, 1))
    assert layer(ones(1, MOST_BLOCKS, 1))[0].shape == (1, MOST_BLOCKS, 1)
    assert layer(ones(MOST_BLOCKS + 1, 1, 1))[0].shape == (MOST_BLOCKS + 1, 1, 1)


def sample(batch, points, **options):
    return F.grid_sample(ones(batch, 1, 1, 1), ones(batch, 1, points, 2), **options)


def test_cudnn_samples_a_limited_batch():
    with refused(NOT_SUPPORTED):
        sample(MOST_BLOCKS + 1, 129, align_corners=True)
    assert sample(MOST_BLOCKS, 129, align_corners=True)[-1].all()
    assert sample(MOST_BLOCKS + 1, 128, align_corners=True)[-1].all()  # two of these fit in a block


def test_torchs_own_kernel_samples_any_batch():
    assert sample(MOST_BLOCKS + 1, 129, align_corners=False)[-1].all()
    with torch.backends.cudnn.flags(enabled=False):
        assert sample(MOST_BLOCKS + 1, 129, align_corners=True)[-1].all()


@pytest.mark.parametrize("shape", [(1, -1, 2, 2), (-1, 1, 2, 2), (-1, 2, 2)])
def test_fractional_pooling_has_a_block_for_each_plane(shape):
    with refused(BAD_GRID):
        F.fractional_max_pool2d(ones(4 * (MOST_BLOCKS + 1)).view(shape), 1, output_size=1)
    assert F.fractional_max_pool2d(ones(4 * MOST_BLOCKS).view(shape), 1, output_size=1).all()


def test_a_limit_that_torch_has_lifted_holds_only_until_then():
    x = ones(MOST_BLOCKS + 1, 1, 2, requires_grad=True)
    loss = F.pad(x, (1, 0), "reflect").sum()
    if RELEASE <= (2, 12):
        with refused(BAD_GRID):
            loss.backward()
    else:
        loss.backward()
        assert x.grad[-1].tolist() == [[1, 2]]


def test_pooling_in_three_dimensions_has_a_limited_height():
    x = ones(1, 1, 8 * MOST_BLOCKS + 1, 1)
    with refused(BAD_GRID):
        F.avg_pool3d(x, 1)
    assert F.avg_pool3d(x, (1, 2, 1), stride=1).all()


def test_nearest_upsampling_has_a_limited_height():
    x = ones(1, 1, 256, 256, dtype=torch.uint8)
    with refused("spatial dimension larger than the kernel capacity"):
        F.interpolate(x, (MOST_BLOCKS + 1, 512))
    assert F.interpolate(x, (MOST_BLOCKS + 1, 8)).all()


def test_antialiasing_needs_shared_memory_for_its_filter():
    def shrink(size):
        return F.interpolate(ones(1, 1, size, size), 1, mode="bicubic", antialias=True)

    with refused("Too much shared memory required: 57460 vs 49152"):  # as in cubiq/ComfyUI_IPAdapter_plus#616
        shrink(55)
    assert shrink(47).item() == pytest.approx(1, abs=1e-4)


def test_padding_has_32_bit_indices():
    with refused("input tensor must fit into 32-bit index math"):
        F.pad(ones(1, dtype=torch.uint8).expand(1, 2**16, 2**15), (0, 0, -(2**16) + 1, 0), "replicate")


@pytest.mark.parametrize("op", [lambda x: x.topk(1), lambda x: x.median(0), torch.nonzero])
def test_some_kernels_take_25_dimensions(op):
    with refused("too many dimensions|more than 25 dimensions"):
        op(ones([1] * 26))
    assert len(op(ones([1] * 24)))


def test_elementwise_kernels_merge_dimensions_first():
    qubits = ones([2] * 26, dtype=torch.bool)
    copy = torch.empty_like(qubits).copy_(qubits.transpose(0, 1))
    with refused(r"tensor has too many \(>25\) dims"):
        copy.copy_(qubits.permute(*reversed(range(26))))


@simulated_only
def test_a_limit_of_some_versions_of_a_library_is_no_default():
    assert torch.linalg.eigvalsh(ones(40_000, 1, 1)).all()


@simulated_only
@pytest.mark.new_process(perturb=True)
def test_it_holds_with_perturb():
    with refused("CUSOLVER_STATUS_INVALID_VALUE"):
        torch.linalg.eigvalsh(ones(40_000, 1, 1))
