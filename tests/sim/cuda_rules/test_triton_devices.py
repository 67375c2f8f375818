"""A Triton kernel runs on the current device and stream."""

import pytest
import torch

from accel_harness import requires
from support.cuda_rules import check_race, is_simulated, keep_busy, ones, refused
from support.triton_kernels import MARKS, tl, triton

pytestmark = MARKS


@triton.jit
def copy_one(source, target):
    tl.store(target, tl.load(source))


@pytest.mark.new_process  # on a real GPU, it may be an illegal access
@requires(devices=2)
def test_a_launch_needs_its_tensors_device_to_be_current():
    x, y = torch.ones(1, device="cuda:1"), torch.zeros(1, device="cuda:1")
    with torch.cuda.device(x.device):
        copy_one[(1,)](x, y)
    assert y.sum() == 1
    with refused("cannot be accessed from Triton|illegal memory access") as caught:
        copy_one[(1,)](x, y)
        torch.cuda.synchronize()
    if is_simulated():
        assert "copy_one on the current device, cuda:0, and that tensor is on cuda:1" in str(caught.value)


def test_a_launch_takes_part_in_races():
    def program(value, waits):
        x, y, side = ones(1), ones(1), torch.cuda.Stream()
        x.zero_().item()
        with torch.cuda.stream(side):
            keep_busy()
            x.fill_(value)  # first
        if waits:
            torch.cuda.current_stream().wait_stream(side)
        copy_one[(1,)](x, y)  # second
        assert y == value

    check_race(program)
