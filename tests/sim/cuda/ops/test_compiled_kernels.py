"""The cover over compiled CUDA kernels."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812

from accel_harness import requires
from support.incidents import meets_limit

pytestmark = requires(backend="simcuda")


def test_no_compiled_cuda_kernel_is_left():
    from accel_harness.sim.cuda.ops.compiled_kernels import uncovered

    names = [name for name in torch._C._dispatch_get_all_op_names() if not name.startswith("c10d::")]
    assert list(uncovered(names)) == []


@pytest.mark.parametrize("name", ["nms", "roi_align", "deform_conv2d"])
def test_an_extensions_op_runs_its_cpu_kernel(name):
    operations = pytest.importorskip("torchvision").ops
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 5], [5, 5, 7, 7]])
    image = F.normalize(torch.arange(64.0).view(1, 1, 8, 8), dim=2)
    call = {
        "nms": lambda boxes, image: operations.nms(boxes, image[0, 0, 1, :3], 0.5),
        "roi_align": lambda boxes, image: operations.roi_align(image, [boxes], 2),
        "deform_conv2d": lambda boxes, image: operations.deform_conv2d(
            image, image.repeat(1, 2, 1, 1), image[..., :1, :1]
        ),
    }[name]
    torch.testing.assert_close(call(boxes.cuda(), image.cuda()), call(boxes, image).cuda())


def test_decoding_a_jpeg_on_the_gpu_is_a_limit():
    images = pytest.importorskip("torchvision").io
    encoded = images.encode_jpeg(torch.zeros(3, 8, 8, dtype=torch.uint8))
    with meets_limit("JPEG"):
        images.decode_jpeg(encoded, device="cuda")
