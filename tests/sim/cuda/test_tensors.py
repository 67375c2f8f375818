"""What hand-written CUDA tests do with tensors, storages and devices. These hold on real GPUs too."""

import copy
import gc
import io
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from accel_harness import requires

pytestmark = requires(backend="cuda", devices=2)

FIRST = torch.device("cuda:0")
SECOND = torch.device("cuda:1")


def random(*shape, **options):
    return torch.randn(*shape, device=SECOND, **options)


def held():
    gc.collect()
    return torch.cuda.memory_allocated(SECOND)


def test_a_tensor_is_cuda_to_everyone():
    x = torch.ones(1).cuda()
    assert (x.is_cuda, x.device, x.untyped_storage().device) == (True, FIRST, FIRST)
    assert x.type() == "torch.cuda.FloatTensor"
    assert repr(x) == "tensor([1.], device='cuda:0')"
    assert torch.device(0) == FIRST
    assert torch.accelerator.current_accelerator().type == "cuda"
    assert torch.get_device_module() is torch.cuda
    pytest.importorskip("numpy")
    with pytest.raises(TypeError, match="can't convert cuda:0 device type tensor"):
        x.numpy()


def test_a_bare_device_is_the_current_one():
    with torch.cuda.device(1):
        made = [torch.ones(1).cuda(), torch.tensor([1], device="cuda"), torch.rand(1, device="cuda")]
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(torch.cuda.current_device).result() == 0
    assert [x.device for x in made] == [SECOND] * 3
    assert torch.cuda.current_device() == 0


def test_the_cpu_may_have_any_index():
    assert torch.ones(1, device="cuda").to("cpu:1").is_cpu


def test_a_device_that_is_not_there_is_refused():
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.ones(1, device="cuda:99")
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.cuda.set_device(99)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_legacy_types_work():
    assert torch.cuda.LongTensor([1, 2]).tolist() == [1, 2]
    assert torch.cuda.FloatTensor(2, 3).device == FIRST
    assert isinstance(random(1), torch.cuda.FloatTensor)
    assert not isinstance(torch.ones(1), torch.cuda.FloatTensor)
    assert torch.ones(1).type(torch.cuda.HalfTensor).type() == "torch.cuda.HalfTensor"
    sparse = torch.cuda.sparse.FloatTensor(torch.tensor([[1]]).cuda(), torch.ones(1).cuda(), torch.Size([2]))
    assert sparse.to_dense().tolist() == [0, 1]


@pytest.mark.parametrize(
    ("location", "device"),
    [(None, SECOND), ("cpu", torch.device("cpu")), ({"cuda:1": "cuda:0"}, FIRST)],
    ids=["as saved", "cpu", "mapped"],
)
def test_save_and_load(location, device):
    file = io.BytesIO()
    torch.save(torch.arange(3, device=SECOND), file)
    file.seek(0)
    loaded = torch.load(file, map_location=location)
    assert (loaded.device, loaded.tolist()) == (device, [0, 1, 2])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_stay_on_the_device(duplicate):
    x = random(3)
    torch.testing.assert_close(duplicate(x), x)


def test_moving_a_module_keeps_tied_weights():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    assert model.cuda()[1].weight is model[0].weight


def test_pinned_memory():
    assert torch.empty(3, pin_memory=True)[1:].is_pinned()
    assert not torch.empty(3).is_pinned()
    copied = random(2).to("cpu", non_blocking=True)
    torch.cuda.synchronize(SECOND)
    assert copied.is_pinned()
    assert next(iter(torch.utils.data.DataLoader(torch.ones(4, 2), pin_memory=True))).is_pinned()


def test_a_resize_reaches_the_views_and_the_figures():
    before = held()
    x = torch.ones(4, device=SECOND)
    view = x[:2]
    x.resize_(4096).fill_(3)
    assert (view.tolist(), view.data_ptr()) == ([3, 3], x.data_ptr())
    assert held() - before == 16384
    del x, view
    assert held() == before


def test_a_storage_can_be_freed_and_grown_again():
    before = held()
    x = torch.ones(256, device=SECOND)
    x.untyped_storage().resize_(0)
    assert held() == before
    x.untyped_storage().resize_(1024)
    assert held() - before == 1024
    assert x.fill_(2).sum() == 512


def test_memory_is_counted_in_blocks_of_512_bytes():
    before = held()
    torch.cuda.reset_peak_memory_stats(SECOND)
    kept = torch.ones(1, device=SECOND) + 1
    assert held() - before == 512
    assert torch.cuda.max_memory_allocated(SECOND) - before == 1024
    assert torch.accelerator.memory_allocated(kept.device) == held()
    assert torch.cuda.mem_get_info(SECOND)[1] == torch.cuda.get_device_properties(SECOND).total_memory
    assert "Allocated memory" in torch.cuda.memory_summary(SECOND)


def test_memory_stays_flat_while_training():
    model = nn.Linear(8, 8).to(SECOND)
    optimizer = torch.optim.AdamW(model.parameters())
    figures = []
    for _ in range(3):
        for _ in range(5):
            optimizer.zero_grad()
            model(random(4, 8)).sum().backward()
            optimizer.step()
        figures.append(held())
    assert len(set(figures)) == 1


def test_threads_share_the_device():
    x = torch.ones(64, device=SECOND)
    before = held()
    sums = []

    def work():
        sums.extend((x * 2).sum().item() for _ in range(200))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sums == [128] * 800
    assert held() == before


def test_memory_that_torch_wraps_itself_is_usable():
    x = torch.arange(8, dtype=torch.uint8, device=SECOND)
    middle = torch.empty(0, dtype=torch.uint8, device=SECOND).set_(x.untyped_storage()[2:6])
    middle += 10
    assert x.tolist() == [0, 1, 12, 13, 14, 15, 6, 7]
    borrowed = torch.from_dlpack(torch.ones(99, device=FIRST))
    gc.collect()
    assert (borrowed + 1).sum() == 198


def test_overlapping_operands_are_refused():
    x = random(9)
    with pytest.raises(RuntimeError, match="single memory location"):
        x[1:].add_(x[:-1])


def test_writes_are_counted():
    x = random(2)
    x.add_(1)
    torch._foreach_add_([x], 1)
    assert x._version == 2


def test_a_generator_repeats_and_leaves_the_cpus_alone():
    host_state = torch.get_rng_state()
    generator = torch.Generator(SECOND).manual_seed(1)
    clone = pickle.loads(pickle.dumps(generator))
    assert torch.equal(random(3, generator=generator), random(3, generator=clone))
    state = torch.cuda.get_rng_state(SECOND)
    first = nn.functional.dropout(random(50))
    torch.cuda.set_rng_state(state, SECOND)
    assert torch.equal(first, nn.functional.dropout(random(50)))
    assert torch.equal(host_state, torch.get_rng_state())


def test_streams_and_events():
    side = torch.cuda.Stream(priority=-1)
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        assert torch.cuda.current_stream() == side
        x = torch.ones(2, device=FIRST)
    torch.cuda.current_stream().wait_stream(side)
    x.record_stream(torch.cuda.current_stream())
    end.record()
    end.synchronize()
    assert torch.cuda.current_stream() == torch.cuda.default_stream() != side
    assert (side.priority, end.query(), start.elapsed_time(end) > 0) == (-1, True, True)


@pytest.mark.filterwarnings("ignore:Synchronization debug mode is a prototype")
@pytest.mark.parametrize(
    ("call", "waits"),
    [
        (lambda x: x.sum().item(), True),
        (lambda x: x.cpu(), True),
        (lambda x: x.nonzero(), True),
        (lambda x: x[x > 0], True),
        (lambda x: torch.tensor([1.0], device=x.device), True),
        (lambda x: (x * 2).sum(), False),
        (lambda x: x[x.argsort()], False),
    ],
)
def test_sync_debug_mode(call, waits):
    x = random(3)
    torch.cuda.set_sync_debug_mode("error")
    try:
        if waits:
            with pytest.raises(RuntimeError, match="called a synchronizing CUDA operation"):
                call(x)
        else:
            assert call(x).is_cuda
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc], ids=str)
def test_sparse_tensors(layout):
    dense = torch.tensor([[0.0, 1.0], [2.0, 0.0]])
    sparse = dense.to_sparse(layout=layout).to(SECOND)
    assert (sparse @ torch.eye(2, device=SECOND)).tolist() == dense.tolist()
    assert sparse.cpu().to_dense().tolist() == dense.tolist()
    assert dense.to(SECOND).to_sparse(layout=layout).device == SECOND
    with pytest.raises(RuntimeError, match=r"(?i)device|cuda"):
        sparse @ torch.eye(2)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_sparse_gradients():
    embedding = nn.Embedding(4, 2, sparse=True).to(SECOND)
    before = embedding.weight.detach().clone()
    embedding(torch.tensor([1, 1], device=SECOND)).sum().backward()
    torch.optim.SparseAdam(embedding.parameters()).step()
    assert (embedding.weight != before).any(1).tolist() == [False, True, False, False]


@pytest.mark.skipif(torch.__version__ >= "2.16", reason="torch then copies a simulated tensor at once")
def test_a_lazy_clone_shares_memory_until_one_side_is_written():
    before = torch.cuda.memory_allocated()
    x = torch.ones(128, device="cuda")
    clone = x._lazy_clone()
    assert (x + clone).tolist() == [2] * 128
    assert torch.cuda.memory_allocated() - before == 512
    x += 1
    clone.resize_(256)[128:] = 5
    assert (x.sum().item(), clone.sum().item()) == (256, 768)
    del x, clone
    assert torch.cuda.memory_allocated() == before


@requires(backend="simcuda")
def test_running_out_of_memory_counts_once():
    before = torch.cuda.memory_stats()["num_ooms"]
    with pytest.raises(torch.OutOfMemoryError):
        torch.zeros(2**40, dtype=torch.uint8, device="cuda")
    assert torch.cuda.memory_stats()["num_ooms"] == before + 1
