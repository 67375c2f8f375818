"""CUDA after a fork, and CPU tensors in nccl."""

import multiprocessing

import pytest
import torch
import torch.distributed as dist

from accel_harness import requires
from support.cuda_rules import ones, refused

pytestmark = requires(backend="cuda")

BAD_FORK = "Cannot re-initialize CUDA in forked subprocess"


def in_a_fork(function):
    """Whether it ends well there."""
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join()
    return child.exitcode == 0


@pytest.mark.new_process
@pytest.mark.parametrize("touch", ["init", "is_available", "synchronize"])
def test_a_fork_after_the_driver_has_started_cannot_use_cuda(touch):
    def use_cuda():
        with pytest.raises(RuntimeError, match=BAD_FORK):
            ones(1)
        assert torch.ones(1) == 1

    getattr(torch.cuda, touch)()
    assert in_a_fork(use_cuda)


@pytest.mark.new_process
def test_the_fix_is_to_fork_first():
    assert torch.cuda.device_count() > 0  # which asks NVML, and not the driver
    assert in_a_fork(lambda: ones(1).item())


@pytest.mark.new_process
@pytest.mark.parametrize("backend", ["nccl", "cpu:gloo,cuda:nccl"])
def test_nccl_takes_no_cpu_tensor_unless_gloo_is_beside_it(backend):
    dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    collectives = [
        dist.all_reduce,
        lambda x: dist.broadcast(x, 0),
        lambda x: dist.all_gather([x.clone()], x),
    ]
    for collective in collectives:
        collective(ones(1))
        if "gloo" in backend:
            collective(torch.ones(1))
            continue
        with refused("No backend type associated with device type cpu"):
            collective(torch.ones(1))
    dist.destroy_process_group()
