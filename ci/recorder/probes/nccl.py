"""NCCL, DDP and FSDP2 with one rank."""

import torch
import torch.distributed as dist
from torch import nn

from recorder.observe import describe
from recorder.probes.helpers import (
    attempt,
    cases,
    cuda,
    ones,
    outcome,
    rand,
)


def start():
    if not dist.is_initialized():
        store = dist.HashStore()
        dist.init_process_group("nccl", store=store, rank=0, world_size=1)


def reduced(x, op=dist.ReduceOp.SUM):
    dist.all_reduce(x, op)
    return x


def probe_group():
    start()
    backend = dist.group.WORLD._get_backend(torch.device("cuda"))
    return {
        "backend": dist.get_backend(),
        "config": dist.get_backend_config(),
        "class": type(backend).__name__,
        "name": dist.group.WORLD.name(),
        "cpu": outcome(reduced, torch.ones(1)),
        "barrier": outcome(dist.barrier),
        "monitored_barrier": outcome(dist.monitored_barrier),
    }


def probe_dtypes():
    start()
    names = [
        "bool",
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint32",
        "float16",
        "bfloat16",
        "float64",
        "complex64",
        "float8_e4m3fn",
    ]
    return {
        name: [
            outcome(reduced, ones(2).to(getattr(torch, name))),
            outcome(dist.broadcast, ones(2).to(getattr(torch, name)), 0),
        ]
        for name in names
    }


def probe_reduce_ops():
    start()
    seen = {
        name: [
            attempt(reduced, cuda([3], dtype), getattr(dist.ReduceOp, name))
            for dtype in (torch.float32, torch.int32, torch.bool)
        ]
        for name in ("SUM", "AVG", "PRODUCT", "MAX", "BAND", "BXOR")
    }
    return seen | {"premultiplied": attempt(lambda: reduced(cuda([3.0]), dist._make_nccl_premul_sum(2.0)))}


def probe_layouts():
    start()
    return {
        "transposed": outcome(reduced, ones(2, 3).t()),
        "gaps": outcome(reduced, ones(4)[::2]),
        "expanded": outcome(reduced, ones(1).expand(2)),
        "empty": outcome(reduced, ones(0)),
        "broadcast_gaps": outcome(dist.broadcast, ones(4)[::2], 0),
        "sparse": outcome(reduced, ones(2).to_sparse()),
        "gather_gaps": outcome(dist.all_gather, [ones(2)], ones(4)[::2]),
        "gather_into_transposed": outcome(dist.all_gather_into_tensor, ones(3, 2), ones(2, 3).t()),
    }


def probe_collectives():
    start()
    return {
        "all_to_all": outcome(dist.all_to_all, [ones(2)], [ones(2)]),
        "all_to_all_single": outcome(dist.all_to_all_single, ones(2), ones(2)),
        "reduce_scatter": outcome(dist.reduce_scatter, ones(2), [ones(2)]),
        "reduce_scatter_tensor": outcome(dist.reduce_scatter_tensor, ones(2), ones(2)),
        "gather": outcome(dist.gather, ones(2), [ones(2)]),
        "scatter": outcome(dist.scatter, ones(2), [ones(2)]),
        "objects": outcome(dist.all_gather_object, [None], {"a": 1}),
        "other_shape": outcome(dist.all_gather_into_tensor, ones(2, 3), ones(6)),
        "other_size": outcome(dist.all_gather_into_tensor, ones(3), ones(2)),
        "other_dtype": outcome(dist.all_gather_into_tensor, ones(2).half(), ones(2)),
    }


def probe_async_work():
    start()
    work = dist.all_reduce(ones(2), async_op=True)
    seen = [work.wait(), [x.device for x in work.get_future().wait()]]
    torch.cuda.synchronize()
    return [*seen, work.is_completed()]


def probe_ddp():
    start()
    model = nn.parallel.DistributedDataParallel(
        nn.Sequential(nn.Linear(2, 2), nn.SyncBatchNorm(2)).cuda(), device_ids=[0]
    )
    result = model(torch.eye(2))
    result.sum().backward()
    return [
        result.device,
        model.module[1].bias.grad,
        model._get_ddp_logging_data()["backend_name"],
        outcome(nn.parallel.DistributedDataParallel, nn.Linear(2, 2)),
    ]


@cases(float32=None, bfloat16=torch.bfloat16)
def probe_fully_shard(dtype):
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    start()
    model = fully_shard(nn.Linear(4, 2), mp_policy=MixedPrecisionPolicy(param_dtype=dtype))
    result = model(rand(3, 4))
    result.sum().backward()
    return [
        describe(result),
        type(model.weight).__name__,
        model.weight.placements,
        model.weight.device_mesh.device_type,
        model.bias.grad.full_tensor(),
    ]
