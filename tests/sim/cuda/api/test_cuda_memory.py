"""The caching allocator. The figures are those of c10/cuda/CUDACachingAllocator.cpp, and hold on a GPU too."""

import ctypes
import gc
import os
import random
import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from accel_harness import requires
from support.cuda_rules import keep_busy, ones, refused

pytestmark = requires(backend="cuda")

MIB = 2**20


def empty(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def figure(name):
    return torch.cuda.memory_stats()[name]


def has_nothing_cached(stream):
    segments = figure("segment.all.current")
    with torch.cuda.stream(stream):
        empty(1), empty(2 * MIB)
    added = figure("segment.all.current") - segments
    torch.cuda.empty_cache()
    return added == 2


@pytest.fixture(autouse=True)
def own_stream():
    """Memory is cached for each stream, so take one that earlier tests have left no tensor on."""
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    streams = (torch.cuda.Stream() for _ in range(32))
    with torch.cuda.stream(next(filter(has_nothing_cached, streams))):
        yield


@pytest.fixture
def settings():
    yield torch._C._accelerator_setAllocatorSettings
    torch._C._accelerator_setAllocatorSettings("expandable_segments:False")


@pytest.fixture
def allow():
    """Allows this many bytes beyond what is reserved."""
    total = torch.cuda.mem_get_info()[1]
    yield lambda size: torch.cuda.set_per_process_memory_fraction(
        (torch.cuda.memory_reserved() + size + 1) / total
    )
    torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize(
    ("size", "allocated", "reserved", "pool"),
    [
        (1, 512, 2 * MIB, "small_pool"),
        (MIB, MIB, 2 * MIB, "small_pool"),
        (MIB + 1, MIB + 512, 20 * MIB, "large_pool"),
        (10 * MIB + 1, 10 * MIB + 512, 12 * MIB, "large_pool"),
        (11 * MIB, 12 * MIB, 12 * MIB, "large_pool"),  # the rest is too small to be split off
    ],
)
def test_a_request_is_rounded_and_its_segment_is_cached_until_empty_cache(size, allocated, reserved, pool):
    names = [f"{name}_bytes.{pool}.current" for name in ("requested", "allocated", "reserved")]
    before = [figure(name) for name in names]
    free = torch.cuda.mem_get_info()[0]

    def changes():
        return [figure(name) - start for name, start in zip(names, before, strict=True)]

    tensor = empty(size)
    assert changes() == [size, allocated, reserved]
    assert torch.cuda.mem_get_info()[0] == free - reserved
    del tensor
    assert changes() == [0, 0, reserved]
    torch.cuda.empty_cache()
    assert changes() == [0, 0, 0]


@pytest.mark.parametrize("side", [False, True], ids=["default stream", "side stream"])
@pytest.mark.parametrize("size", [10, 2000])
def test_empty_holds_the_result_that_was_freed_last(side, size):
    with torch.cuda.stream(torch.cuda.current_stream() if side else torch.cuda.default_stream()):
        x = ones(size)
        result = x * 7
        address = result.data_ptr()
        del result
        again = torch.empty(size, device="cuda")
        assert (again.data_ptr(), again.tolist()) == (address, [7] * size)


def test_neighbours_are_merged_and_the_smallest_gap_that_fits_is_taken():
    tensors = [empty(1024) for _ in range(6)]
    start = tensors[0].data_ptr()
    assert [tensor.data_ptr() - start for tensor in tensors] == list(range(0, 6144, 1024))
    tensors[0] = tensors[2] = tensors[1] = tensors[4] = None
    assert (empty(1024).data_ptr() - start, empty(3072).data_ptr() - start) == (4096, 0)


def test_another_stream_does_not_get_the_memory():
    address = empty(8).data_ptr()
    with torch.cuda.stream(torch.cuda.default_stream()):
        assert empty(8).data_ptr() != address


def test_a_recorded_stream_holds_memory_back_until_it_is_done():
    tensor, other = empty(8), torch.cuda.default_stream()
    address = tensor.data_ptr()
    tensor.record_stream(other)
    with torch.cuda.stream(other):
        keep_busy()
    del tensor
    assert empty(8).data_ptr() != address
    assert figure("active_bytes.all.current") == figure("allocated_bytes.all.current") + 512
    other.synchronize()
    assert empty(8).data_ptr() == address


@pytest.mark.parametrize(
    "op",
    [
        lambda x: x.float() + x,  # the CPU casts an operand first
        lambda x: torch.softmax(x, 0, dtype=torch.float32) + x,  # simcuda casts it, in Python
    ],
)
@pytest.mark.parametrize("side", [False, True], ids=["default stream", "side stream"])
def test_the_peak_has_only_the_results(op, side):
    with torch.cuda.stream(torch.cuda.current_stream() if side else torch.cuda.default_stream()):
        x = ones(2**12, dtype=torch.float16)
        torch.cuda.reset_peak_memory_stats()
        assert op(x).dtype == torch.float32
        assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() == 2 * 4 * 2**12


def test_the_cache_is_released_before_memory_runs_out(allow):
    allow(40 * MIB)
    empty(24 * MIB)
    retries = figure("num_alloc_retries")
    kept = empty(30 * MIB)
    assert figure("num_alloc_retries") == retries + 1
    with refused(
        r"Tried to allocate 20.00 MiB. GPU 0 has .* allowed; Of the allocated memory .* unallocated"
    ):
        empty(2 * MIB)
    assert kept.fill_(1)[-1] == 1


def test_gaps_can_make_memory_run_out_unless_segments_are_expandable(allow, settings):
    def fragment():
        empty(100 * MIB)
        kept = empty(2 * MIB)
        return kept, empty(110 * MIB)

    gc.collect()
    torch.cuda.empty_cache()
    allow(120 * MIB)
    with pytest.raises(torch.OutOfMemoryError):
        fragment()
    gc.collect()  # the traceback has kept a tensor
    torch.cuda.empty_cache()
    settings("expandable_segments:True")
    reserved = torch.cuda.memory_reserved()
    fragment()
    assert torch.cuda.memory_reserved() - reserved == 120 * MIB


def test_sizes_can_be_rounded_to_divisions_of_a_power_of_two(settings):
    settings("roundup_power2_divisions:4")
    before = torch.cuda.memory_allocated()
    tensor = empty(21 * MIB)
    assert torch.cuda.memory_allocated(tensor.device) - before == 24 * MIB


def test_a_chunk_above_the_largest_split_size_is_kept_whole(settings):
    settings("max_split_size_mb:21")
    address = empty(30 * MIB).data_ptr()
    assert (empty(2 * MIB).data_ptr() != address, empty(22 * MIB).data_ptr()) == (True, address)


def test_garbage_is_collected_before_a_new_segment_is_taken(allow, settings):
    allow(100 * MIB)
    settings("garbage_collection_threshold:0.01")
    reserved = torch.cuda.memory_reserved()
    empty(20 * MIB)
    empty(30 * MIB)
    assert torch.cuda.memory_reserved() - reserved == 30 * MIB
    assert torch.cuda.memory._snapshot()["allocator_settings"]["garbage_collection_threshold"] == 0.01


def test_the_figures_agree_with_the_snapshot_and_no_two_tensors_overlap():
    def churn(seed):
        rng = random.Random(seed)
        live = []
        for number in range(300):
            if live and rng.random() < 0.45:
                tensor, value = live.pop(rng.randrange(len(live)))
                assert tensor[0] == tensor[-1] == value
            else:
                tensor = empty(rng.choice([1, 3000, MIB, 3 * MIB]) + rng.randrange(2000))
                tensor[0] = tensor[-1] = number % 256
                live.append((tensor, number % 256))
        return live

    with ThreadPoolExecutor(3) as threads:
        kept = list(threads.map(churn, range(3)))
    segments = [segment for segment in torch.cuda.memory_snapshot() if segment["device"] == 0]
    split = [segment for segment in segments if len(segment["blocks"]) > 1]
    gaps = [block["size"] for segment in split for block in segment["blocks"] if block["state"] == "inactive"]
    assert all(kept)
    assert (figure("inactive_split.all.current"), figure("inactive_split_bytes.all.current")) == (
        len(gaps),
        sum(gaps),
    )
    assert sum(segment["total_size"] for segment in segments) == torch.cuda.memory_reserved()
    assert sum(segment["allocated_size"] for segment in segments) == torch.cuda.memory_allocated()


def test_a_pool_has_its_own_segments_for_one_thread_until_it_is_deleted():
    reserved = torch.cuda.memory_reserved()
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        address = empty(8).data_ptr()
        other = threading.Thread(target=empty, args=[30 * MIB])
        other.start()
        other.join()
        assert pool.use_count() == 2
    torch.cuda.empty_cache()
    assert [segment["address"] for segment in pool.snapshot()] == [address]
    if torch.__version__ >= "2.13":
        assert figure("reserved_bytes_by_private_pools.{}_{}.all.current".format(*pool.id)) == 2 * MIB
    del pool
    assert torch.cuda.memory_reserved() == reserved


def test_the_history_has_each_action_with_its_caller():
    torch.cuda.memory._record_memory_history(stacks="python")
    try:
        empty(8)
        (trace, *_) = torch.cuda.memory._snapshot()["device_traces"]
        with pytest.raises(ZeroDivisionError):
            print(empty(8), 1 / 0)  # which frees a tensor while an exception is on its way
    finally:
        torch.cuda.memory._record_memory_history(None)
    assert [(entry["action"], entry["size"]) for entry in trace] == [
        ("segment_alloc", 2 * MIB),
        ("alloc", 8),
        ("free_requested", 8),
        ("free_completed", 8),
    ]
    assert trace[1]["stream"] == torch.cuda.current_stream().cuda_stream
    assert trace[1]["frames"][0]["name"] == "empty"


def test_memory_outside_a_tensor_is_counted():
    before = torch.cuda.memory_allocated()
    address = torch.cuda.caching_allocator_alloc(8)
    assert torch.cuda.memory_allocated() == before + 512
    torch.cuda.caching_allocator_delete(address)
    assert empty(8).data_ptr() == address
    with pytest.raises(RuntimeError, match="invalid device pointer"):
        torch.cuda.caching_allocator_delete(address)


@pytest.mark.skipif(torch.__version__ >= "2.15", reason="cuBLAS's workspace is no longer kept")
def test_the_first_product_on_a_stream_takes_a_workspace(monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    torch._C._cuda_clearCublasWorkspaces()
    x = ones(2, 2)
    before = torch.cuda.memory_allocated()
    x @ x @ x
    assert torch.cuda.memory_allocated() - before == 16 * 1024 * 8
    torch._C._cuda_clearCublasWorkspaces()
    assert torch.cuda.memory_allocated() == before


def test_pinned_memory_is_used_again_once_its_copy_is_done():
    torch._C._host_emptyCache()
    before = torch.cuda.host_memory_stats()["allocated_bytes.current"]
    pinned = torch.zeros(3000, dtype=torch.uint8, pin_memory=True)
    address = pinned.data_ptr()
    assert torch.cuda.host_memory_stats()["allocated_bytes.current"] == before + 4096
    keep_busy()
    pinned.to("cuda", non_blocking=True)
    del pinned
    other = torch.empty(4000, dtype=torch.uint8, pin_memory=True)
    assert other.data_ptr() != address
    torch.cuda.synchronize()
    assert torch.empty(4000, dtype=torch.uint8, pin_memory=True).data_ptr() == address


def test_a_stream_of_the_runtime_can_be_made_current():
    handle = ctypes.c_void_p()
    assert int(torch.cuda.cudart().cudaStreamCreate(ctypes.addressof(handle))) == 0
    with torch.cuda.stream(torch.cuda.ExternalStream(handle.value)):
        assert torch.cuda.current_stream().cuda_stream == handle.value


def test_host_memory_can_be_pinned_where_it_is():
    x, runtime = torch.ones(8), torch.cuda.cudart()
    assert (int(runtime.cudaHostRegister(x.data_ptr(), x.nbytes, 0)), x.is_pinned()) == (0, True)
    assert (int(runtime.cudaHostUnregister(x.data_ptr())), x.is_pinned()) == (0, False)


@requires(backend="simcuda")
def test_the_host_pays_only_for_memory_that_is_in_use():
    def resident():
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * resource.getpagesize()

    before = resident()
    tensor = empty(300 * MIB)
    assert resident() - before < 50 * MIB
    tensor.fill_(1)
    del tensor
    assert resident() - before < 50 * MIB


@requires(backend="simcuda")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_can_free_a_tensor_whatever_other_threads_were_doing():
    stop = threading.Event()

    def allocate():
        while not stop.is_set():
            empty(8)

    tensor, thread = empty(8), threading.Thread(target=allocate)
    thread.start()
    if (child := os.fork()) == 0:
        del tensor
        os._exit(0)
    stop.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
