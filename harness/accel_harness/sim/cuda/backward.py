"""Where backward runs."""

from typing import Any

import torch

from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.shared import inductor
from accel_harness.sim.shared.patch_torch import patch
from accel_harness.sim.shared.torch_compat import C
from accel_harness.sim.shared.tracebacks import drop_own_frames

__tracebackhide__ = True


class CallingThreadEngine(C._ImperativeEngine):  # type: ignore[misc]
    """Runs backward on the calling thread. Coverage and debuggers cannot see torch's device threads."""

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        """What `Tensor.backward` and `torch.autograd.grad` call."""
        try:
            with torch.autograd.set_multithreading_enabled(False):
                return super().run_backward(*args, **kwargs)
        except Exception as error:
            drop_own_frames(error)
            raise


def install(cuda: SimulatedCuda) -> None:
    """Replace autograd's engine, and the compiler that would generate a GPU's code."""
    patch("torch.autograd.Variable", _execution_engine=CallingThreadEngine())
    patch("torch._TorchCompileInductorWrapper", __call__=inductor.stand_in_for("cuda"))
