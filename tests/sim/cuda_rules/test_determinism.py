"""What `torch.use_deterministic_algorithms` refuses on CUDA alone."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812

from accel_harness import requires
from support.cuda_rules import refused

pytestmark = [requires(backend="cuda"), pytest.mark.filterwarnings("ignore:.*(beta|deprecated):UserWarning")]


def zeros_for(x, *shape):
    return x.new_zeros(shape, dtype=torch.int64)


def ctc_loss(x, dtype):
    targets = torch.ones(2, dtype=dtype, device=x.device if dtype is torch.int64 else "cpu")
    return F.ctc_loss(x[0].log_softmax(2), targets, [4] * 4, [1, 1, 0, 0])


# Each is given a tensor of shape (1, 4, 4, 4). By what CUDA's error calls the kernel:
NONDETERMINISTIC = {
    "avg_pool3d_backward_cuda": lambda x: F.avg_pool3d(x, 2),
    "adaptive_avg_pool2d_backward_cuda": lambda x: F.adaptive_avg_pool2d(x, 3),
    "adaptive_avg_pool3d_backward_cuda": lambda x: F.adaptive_avg_pool3d(x, 3),
    "adaptive_max_pool2d_backward_cuda": lambda x: F.adaptive_max_pool2d(x, 1),
    "max_pool3d_with_indices_backward_cuda": lambda x: torch.max_pool3d(x, 2, stride=1),
    "fractional_max_pool2d_backward_cuda": lambda x: F.fractional_max_pool2d(x, 2, 2),
    "fractional_max_pool3d_backward_cuda": lambda x: F.fractional_max_pool3d(x, 2, 2),
    "upsample_linear1d_backward_out_cuda": lambda x: F.interpolate(x[0], 6, mode="linear"),
    "upsample_bicubic2d_backward_out_cuda": lambda x: F.interpolate(x, 6, mode="bicubic"),
    "upsample_bilinear2d_aa_backward_out_cuda": lambda x: F.interpolate(
        x, 2, mode="bilinear", antialias=True
    ),
    "upsample_bilinear2d_backward_out_cuda": lambda x: torch.ops.aten.upsample_bilinear2d(x, [6, 6], False),
    "reflection_pad1d_backward_out_cuda": lambda x: F.pad(x[0], [1, 1], "reflect"),
    "reflection_pad3d_backward_out_cuda": lambda x: F.pad(x, [1] * 6, "reflect"),
    "replication_pad2d_backward_cuda": lambda x: torch.ops.aten.replication_pad2d(x, [1] * 4),
    "grid_sampler_2d_backward_cuda": lambda x: F.grid_sample(x, x[..., :2], align_corners=False),
    "grid_sampler_3d_backward_cuda": lambda x: F.grid_sample(x[None], x[None, ..., :3], align_corners=False),
    "nll_loss2d_forward_out_cuda_template": lambda x: F.cross_entropy(x, zeros_for(x, 1, 4, 4)),
    "ctc_loss_backward_gpu": lambda x: ctc_loss(x, torch.int64),
    "embedding_bag_backward_cuda_max": lambda x: F.embedding_bag(zeros_for(x, 1, 2), x[0, 0], mode="max"),
    "put_": lambda x: x.put(zeros_for(x, 2), x.new_ones(2), accumulate=True),
    "_histc_cuda with floating point input": lambda x: x.detach().histc(),
    "_bincount_cuda": lambda x: zeros_for(x, 64).bincount(x.detach().flatten()),
    "median CUDA with indices output": lambda x: x.median(1).values,
    "scatter_reduce_cuda_prod_": lambda x: x.scatter_reduce(1, zeros_for(x, *x.shape), x, "prod"),
    "index_reduce_cuda": lambda x: x.index_reduce(1, zeros_for(x, 4), x, "mean"),
}
if torch.__version__ >= "2.16":
    del NONDETERMINISTIC["ctc_loss_backward_gpu"], NONDETERMINISTIC["median CUDA with indices output"]
    del NONDETERMINISTIC["upsample_bicubic2d_backward_out_cuda"]
    del NONDETERMINISTIC["upsample_bilinear2d_backward_out_cuda"]
DETERMINISTIC = {
    "global average": lambda x: F.adaptive_avg_pool2d(x, 1),
    "max_pool2d": lambda x: F.max_pool2d(x, 2),
    "convolution": lambda x: F.conv2d(x, x),
    "nearest": lambda x: F.interpolate(x, 8),
    "bilinear": lambda x: F.interpolate(x, 6, mode="bilinear"),
    "replicate": lambda x: F.pad(x, [1] * 4, "replicate"),
    "reflect in two dimensions": lambda x: F.pad(x, [1] * 4, "reflect"),
    "cumsum": lambda x: x.flatten().cumsum(0),
    "unreduced cross_entropy": lambda x: F.cross_entropy(x, zeros_for(x, 1, 4, 4), reduction="none"),
    "flat cross_entropy": lambda x: F.cross_entropy(x[0, 0], zeros_for(x, 4)),
    "cuDNN's ctc_loss": lambda x: ctc_loss(x, torch.int32),
    "median of all": lambda x: x.median(),
    "bincount": lambda x: zeros_for(x, 4).bincount(),
    "index_add": lambda x: x.index_add(1, zeros_for(x, 4), x),
    "scatter_reduce": lambda x: x.scatter_reduce(1, zeros_for(x, *x.shape), x, "sum"),
}


@pytest.fixture(autouse=True)
def _restore_the_mode():
    yield
    torch.set_deterministic_debug_mode("default")


def differentiate(call, device):
    result = call(torch.rand(1, 4, 4, 4, device=device, requires_grad=True))
    if result.requires_grad:
        result.sum().backward()
    return result


@pytest.mark.parametrize("kernel", NONDETERMINISTIC)
def test_it_is_refused_in_deterministic_mode(kernel):
    differentiate(NONDETERMINISTIC[kernel], "cuda")
    torch.set_deterministic_debug_mode("error")
    with refused(f"^{kernel} does not have a deterministic implementation"):
        differentiate(NONDETERMINISTIC[kernel], "cuda")


@pytest.mark.parametrize("kernel", NONDETERMINISTIC)
def test_one_fix_is_to_only_warn(kernel):
    torch.set_deterministic_debug_mode("warn")
    with pytest.warns(UserWarning, match=f"^{kernel} does not have a deterministic implementation"):
        differentiate(NONDETERMINISTIC[kernel], "cuda")


@pytest.mark.parametrize("call", NONDETERMINISTIC.values(), ids=NONDETERMINISTIC)
def test_another_is_to_compute_it_on_the_cpu(call):
    torch.set_deterministic_debug_mode("error")
    assert differentiate(lambda x: call(x.cpu()), "cuda").isfinite().all()


@pytest.mark.parametrize("call", DETERMINISTIC.values(), ids=DETERMINISTIC)
def test_a_deterministic_kernel_runs(call):
    torch.set_deterministic_debug_mode("error")
    assert differentiate(call, "cuda").isfinite().all()
