"""cuDNN's CTC loss."""

import torch
import torch.nn.functional as F  # noqa: N812

from accel_harness import requires

pytestmark = requires(backend="cuda")


def test_cudnn_takes_int32_targets_and_agrees_with_the_cpu():
    results = {}
    for device in ("cpu", "cuda"):
        scores = torch.linspace(-1, 1, 60).view(6, 2, 5).to(device).requires_grad_()
        targets = torch.tensor([1, 2, 3, 4, 4], dtype=torch.int32)
        loss = F.ctc_loss(scores.log_softmax(-1), targets, [6, 6], [3, 2], reduction="none")
        results[device] = (loss.cpu(), torch.autograd.grad(loss.sum(), scores)[0].cpu())
    assert loss.grad_fn.name().startswith("CudnnCtcLoss")
    torch.testing.assert_close(results["cuda"], results["cpu"], rtol=1e-4, atol=1e-4)
