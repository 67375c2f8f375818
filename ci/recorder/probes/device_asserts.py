"""Bad values that the CPU refuses, and that a kernel either asserts on or lets through."""

import torch
import torch.nn.functional as F

from recorder.probes.helpers import (
    attempt,
    cases,
    cuda,
    ones,
    outcome,
)


@cases(
    embedding=lambda: F.embedding(cuda([5]), ones(3, 2)),
    negative_index_select=lambda: ones(3).index_select(0, cuda([-1])),
    gather=lambda: ones(3).gather(0, cuda([3])),
    cpu_index=lambda: ones(3)[torch.tensor([5, 0])],
    cross_entropy=lambda: F.cross_entropy(ones(1, 3), cuda([3])),
    one_hot=lambda: F.one_hot(cuda([4]), 3),
    binary_cross_entropy=lambda: F.binary_cross_entropy(cuda([1.5]), cuda([1.0])),
    bernoulli=lambda: torch.bernoulli(cuda([1.5])),
    multinomial=lambda: torch.multinomial(cuda([-1.0, 2.0]), 1),
    poisson=lambda: torch.poisson(cuda([-1.0])),
    normal=lambda: torch.normal(ones(1), cuda([-1.0])),
    masked_scatter=lambda: ones(3).masked_scatter(ones(3) > 0, ones(2)),
    repeat_interleave=lambda: ones(2).repeat_interleave(cuda([1, -1])),
    assert_async=lambda: torch._assert_async(cuda(False)),
)
def probe_bad_value(compute):
    compute()
    torch.cuda.synchronize()
    return "no error"


def probe_what_works_after_an_assert():
    x, index = ones(3), cuda([5])
    outcome(lambda: x[index])
    outcome(torch.cuda.synchronize)
    return {
        "available": torch.cuda.is_available(),
        "count": attempt(torch.cuda.device_count),
        "view": outcome(x.view, 3, 1),
        "allocated": outcome(torch.cuda.memory_allocated),
        "name": outcome(torch.cuda.get_device_name),
        "add": outcome(x.add, 1),
        "empty": outcome(torch.empty, 1, device="cuda"),
        "seed": outcome(torch.manual_seed, 0),
        "cpu": outcome(x.cpu),
        "synchronize": outcome(torch.cuda.synchronize),
        "mem_get_info": outcome(torch.cuda.mem_get_info),
    }


def probe_indices_checked_on_the_host():
    return {
        "integer": outcome(lambda: ones(3)[5]),
        "scalar_tensor": outcome(lambda: ones(3)[cuda(5)]),
        "into_empty": outcome(lambda: ones(0)[cuda([0])]),
        "mask_shape": outcome(lambda: ones(3)[cuda([True])]),
    }
