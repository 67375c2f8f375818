"""`torch.cuda` itself: devices, streams, events, memory figures and the profiler."""

import json
import re
import tempfile
import threading
from pathlib import Path

import torch

from recorder.probes.helpers import (
    attempt,
    cases,
    cuda,
    isolated,
    keep_busy,
    ones,
    outcome,
    rand,
    warned,
)


def masked(text):
    return re.sub(r"0x[0-9a-f]+|\d+(\.\d+)?", "N", str(text))


def probe_property_types():
    properties = torch.cuda.get_device_properties(0)
    return {name: type(getattr(properties, name)).__name__ for name in dir(properties) if name[0] != "_"}


def probe_properties_of_the_architecture():
    properties = torch.cuda.get_device_properties(0)
    names = """major minor warp_size max_threads_per_multi_processor max_threads_per_block
        regs_per_multiprocessor shared_memory_per_block shared_memory_per_block_optin
        shared_memory_per_multiprocessor is_integrated"""
    return {name: attempt(getattr, properties, name) for name in names.split()}


def probe_capabilities():
    return {
        "capability": torch.cuda.get_device_capability(),
        "bf16": torch.cuda.is_bf16_supported(),
        "tf32": torch.cuda.is_tf32_supported(),
        "magma": torch.cuda.has_magma,
        "archs": torch.cuda.get_arch_list(),
        "cudnn": torch.backends.cudnn.is_available(),
        "cudnn_version": attempt(torch.backends.cudnn.version),
        "flash": torch.backends.cuda.is_flash_attention_available(),
        "cuda": torch.version.cuda,
        "nccl": attempt(torch.cuda.nccl.version),
        "cusparselt": torch.backends.cusparselt.is_available(),
    }


def probe_backend_defaults():
    backends = torch.backends
    return {
        "matmul_tf32": backends.cuda.matmul.allow_tf32,
        "cudnn_tf32": backends.cudnn.allow_tf32,
        "blas": attempt(backends.cuda.preferred_blas_library),
        "linalg": attempt(backends.cuda.preferred_linalg_library),
        "benchmark_limit": backends.cudnn.benchmark_limit,
        "acceptable": backends.cudnn.is_acceptable(ones(1)),
        "fft_plans": attempt(lambda: backends.cuda.cufft_plan_cache.max_size),
    }


def probe_accelerator_module():
    accelerator = torch.accelerator
    return {
        "current": accelerator.current_accelerator(),
        "count": accelerator.device_count(),
        "index": accelerator.current_device_index(),
        "stream": masked(accelerator.current_stream()),
        "allocated": attempt(lambda: type(accelerator.memory_allocated()).__name__),
        "info": attempt(lambda: len(accelerator.get_memory_info())),
    }


@cases(
    factory=lambda: torch.ones(1, device="cuda:7"),
    to=lambda: ones(1).to("cuda:7"),
    set_device=lambda: torch.cuda.set_device(7),
    context=lambda: torch.cuda.device(7).__enter__(),
    properties=lambda: torch.cuda.get_device_properties(7),
    stream=lambda: torch.cuda.Stream(7),
    current_stream=lambda: torch.cuda.current_stream(7),
    memory=lambda: torch.cuda.memory_allocated(7),
    reset_peak=lambda: torch.cuda.reset_peak_memory_stats(7),
    rng_state=lambda: torch.cuda.get_rng_state(7),
    generator=lambda: torch.Generator("cuda:7").device,
    peer=lambda: torch.cuda.can_device_access_peer(0, 7),
)
def probe_bad_ordinal(use):
    ones(1)
    return use()


def probe_odd_device_arguments():
    return {
        "negative": outcome(torch.cuda.set_device, -1),
        "cpu": outcome(torch.cuda.set_device, "cpu"),
        "no_index": outcome(torch.cuda.set_device, "cuda"),
        "sync_cpu": outcome(torch.cuda.synchronize, "cpu"),
        "name_cpu": outcome(torch.cuda.get_device_name, "cpu"),
        "int": torch.ones(1, device=0).device,
        "cuda_of_cpu": outcome(torch.ones(1).cuda, "cpu"),
        "own_peer": attempt(torch.cuda.can_device_access_peer, 0, 0),
    }


def probe_reprs():
    x = ones(2, grad=True)
    return [
        repr(x),
        repr(x * 2),
        repr(ones(0, 2)),
        repr(ones(1, dtype=torch.half)),
        repr(torch.nn.Parameter(ones(1))),
        f"{ones():.2f}",
        x.type(),
        type(x.untyped_storage()).__name__,
        str(ones(1, dtype=torch.uint8).untyped_storage()),
    ]


def probe_legacy_types():
    return {
        "make": torch.cuda.FloatTensor([1, 2]).device,
        "isinstance": isinstance(ones(1), torch.cuda.FloatTensor),
        "cpu_type": isinstance(ones(1), torch.FloatTensor),
        "type": torch.ones(1).type("torch.cuda.HalfTensor").type(),
        "new": ones(1).new(3).device,
        "wrap": outcome(torch.Tensor, ones(1)),
        "storage": ones(1).storage().type(),
        "cpu_class_on_cuda": outcome(lambda: torch.FloatTensor([1], device="cuda")),
    }


def probe_default_tensor_type():
    torch.set_default_tensor_type(torch.cuda.FloatTensor)
    return [
        torch.ones(1).device,
        torch.arange(2).device,
        torch.tensor([1]).device,
        torch.get_default_device(),
        outcome(lambda: torch.randperm(3, generator=torch.Generator())),
    ]


def probe_default_device():
    torch.set_default_device("cuda")
    loader = torch.utils.data.DataLoader(range(4), shuffle=True)
    return [
        torch.nn.Linear(1, 1).weight.device,
        torch.Tensor(1).device,
        torch.get_rng_state().device,
        outcome(list, loader),
    ]


def probe_generator_mismatch():
    on_gpu = torch.Generator("cuda")
    return {
        "device": on_gpu.device,
        "state": [on_gpu.get_state().numel(), on_gpu.get_state().device],
        "cpu_for_cuda": outcome(lambda: torch.rand(1, device="cuda", generator=torch.Generator())),
        "cuda_for_cpu": outcome(lambda: torch.rand(1, generator=on_gpu)),
        "cpu_state": outcome(on_gpu.set_state, torch.get_rng_state()),
        "state_on_gpu": outcome(on_gpu.set_state, on_gpu.get_state().cuda()),
        "odd_offset": outcome(on_gpu.set_offset, 3),
    }


def probe_default_stream():
    stream = torch.cuda.default_stream()
    return [
        repr(stream),
        stream.cuda_stream,
        stream.stream_id,
        stream.priority,
        stream == torch.cuda.current_stream(),
        isinstance(stream, torch.Stream),
        masked(torch.cuda.Stream()),
    ]


def probe_stream_priorities():
    return {
        "range": torch.cuda.Stream.priority_range(),
        "given": [
            attempt(lambda: torch.cuda.Stream(priority=p).priority) for p in (-100, -3, -2, -1, 0, 1, 100)
        ],
    }


def probe_streams_come_from_a_pool():
    streams = [torch.cuda.Stream() for _ in range(100)]
    return [len({s.cuda_stream for s in streams}), len(set(streams)), streams[0] == streams[32]]


def probe_current_stream_is_per_thread():
    seen, side = [], torch.cuda.Stream()
    with torch.cuda.stream(side):
        thread = threading.Thread(target=lambda: seen.append(torch.cuda.current_stream() == side))
        thread.start()
        thread.join()
        seen.append(torch.cuda.current_stream() == side)
    return seen


def probe_query_while_busy():
    torch.cuda.synchronize()
    event = torch.cuda.Event()
    keep_busy()
    event.record()
    busy = [event.query(), torch.cuda.current_stream().query()]
    event.synchronize()
    return [*busy, event.query()]


def probe_event_before_record():
    event = torch.cuda.Event()
    return [
        repr(event),
        event.device,
        event.cuda_event,
        event.query(),
        outcome(event.synchronize),
        outcome(event.wait),
    ]


def probe_event_after_record():
    event = torch.cuda.current_stream().record_event()
    return [
        masked(event),
        event.device,
        event.cuda_event != 0,
        isinstance(event, torch.Event),
        outcome(event.ipc_handle),
    ]


@cases(
    no_timing=(False, True, True),
    not_recorded=(True, False, True),
    not_finished=(True, True, False),
    fine=(True, True, True),
)
def probe_elapsed_time(case):
    timing, record, finish = case
    start, end = (torch.cuda.Event(enable_timing=timing) for _ in range(2))
    start.record()
    torch.cuda._sleep(1000 if finish else 400_000_000)
    if record:
        end.record()
    if finish:
        torch.cuda.synchronize()
    return start.elapsed_time(end) > 0


def probe_record_stream():
    side = torch.cuda.Stream()
    return [
        outcome(x.record_stream, side)
        for x in (ones(1), ones(0), ones(4)[2:], torch.ones(1), torch.ones(1).pin_memory())
    ]


def probe_memory_stats_keys():
    ones(1)
    return {key.partition(".")[0]: True for key in torch.cuda.memory_stats()} | {
        "count": len(torch.cuda.memory_stats())
    }


def probe_mem_get_info():
    free, total = torch.cuda.mem_get_info()
    return [
        0 < free < total,
        total == torch.cuda.get_device_properties(0).total_memory,
        torch.cuda.get_allocator_backend(),
        total - free > torch.cuda.memory_reserved(),
    ]


def probe_pointer_alignment():
    return [
        {ones(n, dtype=torch.uint8).data_ptr() % 512 for n in (1, 7, 1000, 70001)} == {0},
        ones(0).data_ptr(),
    ]


def probe_out_of_memory():
    ones(1)
    before = torch.cuda.memory_stats()["num_ooms"]
    try:
        torch.empty(2**40, dtype=torch.uint8, device="cuda")
    except RuntimeError as error:
        return {
            "type": type(error).__name__,
            "start": str(error)[:50],
            "counted": torch.cuda.memory_stats()["num_ooms"] - before,
            "says": {
                words: words in str(error)
                for words in ("total capacity of", "is free", "allocated by PyTorch", "expandable_segments")
            },
        }


def probe_memory_fraction():
    ones(1)
    invalid = [outcome(torch.cuda.set_per_process_memory_fraction, f) for f in (1, -0.1, 1.1)]
    torch.cuda.set_per_process_memory_fraction(2**29 / torch.cuda.get_device_properties(0).total_memory)
    return invalid + [outcome(torch.empty, size, dtype=torch.uint8, device="cuda") for size in (2**20, 2**30)]


def probe_snapshot_keys():
    keep = ones(1)
    segment = torch.cuda.memory_snapshot()[0]
    return [sorted(segment), sorted(segment["blocks"][0]), keep.numel()]


def probe_mem_pool():
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        x = ones(4)
    seen = [x.sum().item(), len(pool.id), pool.use_count(), len(pool.snapshot())]
    del x
    return seen


@isolated
def probe_first_product_keeps_a_workspace():
    x = ones(8, 8, grad=True)
    before = torch.cuda.memory_allocated()
    x @ x
    return torch.cuda.memory_allocated() - before


def profiled(**options):
    x = rand(64, 64)
    activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities, **options) as profile:
        (x @ x).relu().cpu()
    return profile


def probe_profiler_events():
    profile = profiled()
    names = {event.name for event in profile.events()}
    return {
        "activities": sorted(map(str, torch.profiler.supported_activities())),
        "launches": "cudaLaunchKernel" in names,
        "devices": sorted({str(event.device_type) for event in profile.events()}),
        "ops": sorted(name for name in names if name.startswith("aten::")),
        "timed": sum(event.device_time_total for event in profile.key_averages()) > 0,
        "column": "Self CUDA" in profile.key_averages().table(sort_by="cuda_time_total"),
    }


def probe_profiler_memory_and_trace():
    profile = profiled(profile_memory=True, with_flops=True)
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        profile.export_chrome_trace(file.name)
        kinds = {event.get("cat") for event in json.loads(Path(file.name).read_text())["traceEvents"]}
    product = next(event for event in profile.key_averages() if event.key == "aten::mm")
    return {
        "kinds": sorted(kinds & {"kernel", "gpu_memcpy", "cpu_op", "cuda_runtime"}),
        "flops": product.flops,
        "memory": product.device_memory_usage > 0,
    }


def probe_sync_debug_warns():
    x = cuda([1.0])
    torch.cuda.set_sync_debug_mode("warn")
    return {
        "item": warned(x.item),
        "synchronize": warned(torch.cuda.synchronize),
        "tensor": warned(lambda: cuda([1])),
        "stream": warned(torch.cuda.current_stream().synchronize),
        "set_item": warned(lambda: x.__setitem__(0, 1.0)),
        "list_index": warned(lambda: x[[0]]),
        "event": warned(torch.cuda.current_stream().record_event().synchronize),
    }


def probe_data_parallel_on_one_device():
    model = torch.nn.DataParallel(torch.nn.Linear(2, 2), device_ids=[0])
    return [model.device_ids, model.module.weight.device, model(torch.ones(3, 2)).device]
