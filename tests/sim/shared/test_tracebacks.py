"""An error's traceback ends where it would on a GPU, and so the debuggers stop there."""

import inspect
import sys
import traceback

import pytest
import torch

from accel_harness import requires
from accel_harness.incidents import Kind
from support.incidents import noted

pytestmark = [
    requires(backend="simcuda"),
    pytest.mark.skipif(sys.version_info < (3, 11), reason="Python 3.10 keeps the frame that raises again"),
]


def read_too_early(x):
    return x.to("cpu", non_blocking=True).tolist()


def files_of(error):
    return [frame.filename for frame in traceback.extract_tb(error.__traceback__)]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(2, 2),
        lambda x: x.long() @ x.long(),
        lambda x: x.to("cpu", non_blocking=True, dtype=torch.int64).add(1),
        read_too_early,
        lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8),
        lambda x: torch._C._cuda_getCurrentBlasHandle(),
        lambda x: torch._C._cuda_setDevice(99),
    ],
)
def test_no_frame_of_the_simulator_is_left(mistake):
    with noted(Kind.LIMIT), pytest.raises(Exception, match=r".") as caught:
        mistake(torch.ones(2, 2, device="cuda"))
    assert set(files_of(caught.value)) == {__file__}


def test_the_users_code_inside_a_kernel_stays():
    @torch.library.custom_op("tracebacks::fails", mutates_args=())
    def fails(x: torch.Tensor) -> torch.Tensor:
        raise ValueError("mine")

    with pytest.raises(ValueError, match="mine") as caught:
        fails(torch.ones(1, device="cuda"))
    assert traceback.extract_tb(caught.value.__traceback__)[-1].name == "fails"


def test_torchs_switch_for_cpp_frames_shows_them(monkeypatch):
    monkeypatch.setenv("TORCH_SHOW_CPP_STACKTRACES", "1")
    with pytest.raises(RuntimeError, match="same device") as caught:
        torch.ones(2, device="cuda") + torch.ones(2)
    assert files_of(caught.value)[-1].endswith("placement.py")


@pytest.mark.new_process
def test_an_error_in_backward_names_the_forward_line():
    torch.use_deterministic_algorithms(True)
    x = torch.ones(1, 1, 4, 4, device="cuda", requires_grad=True)
    y, line = torch.nn.functional.adaptive_avg_pool2d(x * 2, 3), inspect.currentframe().f_lineno
    loss = y.square().sum()
    with pytest.raises(RuntimeError, match="deterministic") as caught:
        loss.backward()
    (note,) = caught.value.__notes__
    assert note.endswith(f"in AdaptiveAvgPool2DBackward0. Its forward call was at {__file__}:{line}.")
    assert not any("accel_harness" in file for file in files_of(caught.value)[1:])
