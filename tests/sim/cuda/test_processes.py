"""cuda in other processes: collectives, shared tensors and forks. These hold on real GPUs too."""

import copy
import importlib.util

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

from accel_harness import distributed, requires

pytestmark = requires(backend="cuda")


def check_collectives(mine):
    total = mine.clone()
    dist.all_reduce(total, async_op=True).get_future().wait()
    assert total.tolist() == [3, 3]
    gathered = mine.new_empty(1, 4)
    dist.all_gather_into_tensor(gathered, mine)
    assert gathered.tolist() == [[1, 1, 2, 2]]
    exchanged = torch.empty_like(mine)
    dist.all_to_all_single(exchanged, mine)
    assert exchanged.tolist() == [1, 2]
    if importlib.util.find_spec("numpy"):  # torch unpickles through it
        ranks = [None, None]
        dist.all_gather_object(ranks, dist.get_rank())
        assert ranks == [0, 1]
    if dist.get_rank() == 0:
        dist.send(mine, 1)
    else:
        dist.recv(exchanged, 0)
        assert exchanged.tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="No backend type associated with device type cpu"):
        dist.all_reduce(torch.ones(1))


def check_data_parallel_with_synchronized_batch_norm(device):
    torch.manual_seed(0)
    data = torch.randn(8, 3)
    whole = nn.Sequential(nn.Linear(3, 3, bias=False), nn.BatchNorm1d(3))
    split = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(whole)).to(device)
    whole(data).pow(3).mean().backward()
    parallel = nn.parallel.DistributedDataParallel(split, device_ids=[device])
    parallel(data.chunk(2)[dist.get_rank()].to(device)).pow(3).mean().backward()
    for model in (whole, split):
        model.found = [model[1].running_var, *(parameter.grad for parameter in model.parameters())]
    torch.testing.assert_close(split.found, whole.found, check_device=False, atol=1e-3, rtol=1e-3)


def check_sharding(mine):
    from torch.distributed.fsdp import fully_shard

    model = fully_shard(nn.Linear(2, 2).to(mine.device))
    model(mine[None]).sum().backward()
    assert model.weight.grad.full_tensor().tolist() == [[1.5, 1.5]] * 2


# One test, because starting the ranks takes far longer than all of these.
@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning", "ignore::DeprecationWarning")
@distributed(world_size=2)
def test_nccl(device):
    assert dist.get_backend() == "nccl"
    mine = torch.full((2,), dist.get_rank() + 1.0, device=device)
    check_collectives(mine)
    check_data_parallel_with_synchronized_batch_norm(device)
    check_sharding(mine)


def test_a_spawned_process_shares_a_tensors_memory():
    x = torch.zeros(4, device="cuda")
    child = torch.multiprocessing.get_context("spawn").Process(target=torch.nn.init.ones_, args=(x[2:],))
    child.start()
    child.join()
    assert (child.exitcode, x.tolist()) == (0, [0, 0, 1, 1])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:This DataLoader will create")
@pytest.mark.parametrize(
    ("batch_size", "collate"),
    [(2, None), (None, None), (2, lambda rows: torch.ones(1).cuda().cpu())],
    ids=["batches", "views", "new tensors"],
)
@requires(backend="simcuda")  # a real GPU's worker fails in its queue's thread for views, and never answers
def test_a_forked_loader_cannot_use_cuda(batch_size, collate):
    data = torch.ones(4, 2, device="cuda")
    loader = DataLoader(
        data, batch_size, collate_fn=collate, num_workers=1, multiprocessing_context="fork", timeout=60
    )
    with pytest.raises(RuntimeError, match="Cannot re-initialize CUDA in forked subprocess"):
        list(loader)
