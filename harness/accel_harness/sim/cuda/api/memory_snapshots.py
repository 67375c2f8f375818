"""`torch.cuda.memory_snapshot`, and the history that `_record_memory_history` adds to it."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from ctypes import c_bool, c_char_p, c_int
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import torch

from accel_harness.sim.cuda.api.stubs import patch_bindings
from accel_harness.sim.cuda.binding import SHIM_NAMESPACE, PoolId
from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.cuda.seams import SimulatedCuda
from accel_harness.sim.exceptions import limit
from accel_harness.sim.shared.torch_compat import C, called_by_torch, define_op

__tracebackhide__ = True

_STATES = ("inactive", "active_allocated", "active_pending_free", "inactive")
_ACTIONS = (
    *("alloc", "free_requested", "free_completed"),
    *("segment_alloc", "segment_free", "segment_map", "segment_unmap", "oom"),
)
_FREES = ("free_requested", "free_completed", "segment_free", "segment_unmap")
_SIMULATOR = str(Path(__file__).parents[2])

Entry = dict[str, Any]  # of a snapshot. Its "frames" are a traceback, or None, until the snapshot is finished


class _Chunk(NamedTuple):
    """Keep in step with `list_chunks` in shim/caching_allocator.h."""

    segment: int
    stream: int
    graph_pool: int
    user_pool: int
    is_small: int
    is_expandable: int
    address: int
    size: int
    requested_size: int
    state: int


class _Event(NamedTuple):
    """Keep in step with `note` in shim/caching_allocator.h."""

    action: int
    device: int
    address: int
    size: int
    stream: int
    graph_pool: int
    user_pool: int


class _Settings(NamedTuple):
    """What is recorded. `context` is None, "state", "alloc" or "all": which actions get a traceback."""

    context: str | None
    with_cpp: bool
    skipped_actions: Sequence[str]


class AllocatorHistory:
    """The allocator's actions, and the tracebacks of the blocks and segments that are alive."""

    def __init__(self, cuda: SimulatedCuda) -> None:
        self.metadata = ""
        self.traces: defaultdict[int, deque[Entry]] = defaultdict(deque)  # by device
        self.of_blocks: dict[int, object] = {}  # by address
        self.of_segments: dict[int, object] = {}
        self._settings: _Settings | None = None
        self._most_entries = 1
        self._report_events = cuda.shim.declare("report_allocator_events", None, c_bool)
        define_op(SHIM_NAMESPACE, "allocator_events(int[] table) -> ()", self._add_events)

    def is_enabled(self) -> bool:
        """Whether it is being recorded."""
        return self._settings is not None

    def set_metadata(self, metadata: str) -> None:
        """Give the actions from now on a text of the user's."""
        self.metadata = metadata

    def record(
        self,
        enabled: str | None,
        context: str | None,
        stacks: str,
        most_entries: int,
        clear: bool,
        compile_context: bool,
        annotations: bool,
        skipped_actions: Sequence[str],
        pinned: bool = False,
        devices: bool = True,
    ) -> None:
        """Start, change or end the recording."""
        _require_one_of(enabled, None, "state", "all")
        _require_one_of(context, None, "state", "alloc", "all")
        _require_one_of(stacks, "python", "all")
        if enabled and (compile_context or annotations or pinned or not devices):
            raise limit(NAME, "add annotations, compiled frames or pinned memory to the allocator's history")
        self._most_entries = most_entries if enabled == "all" else 1
        self._settings = _Settings(context, stacks == "all", skipped_actions) if enabled else None
        self._report_events(self.is_enabled())
        if clear or not enabled:
            self.traces.clear()
        if not enabled:
            self.of_blocks.clear()
            self.of_segments.clear()

    def record_in_the_old_way(
        self, enabled: bool, of_blocks: bool, most_entries: int, of_actions: bool, with_cpp: bool, *rest: Any
    ) -> None:
        """The same, with bools for the first arguments."""
        context = "state" if of_blocks else None
        if of_actions:
            context = "alloc"
        self.record("all" if enabled else None, context, "all" if with_cpp else "python", most_entries, *rest)

    @called_by_torch
    def _add_events(self, table: list[int]) -> None:
        settings = self._settings
        if settings is None:
            return
        here = C._profiler.gather_traceback(True, True, settings.with_cpp) if settings.context else None
        for event in map(_Event._make, _rows(table, len(_Event._fields))):
            action = _ACTIONS[event.action]
            origins = self.of_segments if action.startswith("segment") else self.of_blocks
            frames = here
            if action in _FREES and settings.context != "all":
                frames = origins.get(event.address)
            if action in ("free_completed", "segment_free", "segment_unmap"):
                origins.pop(event.address, None)
            elif action not in ("free_requested", "oom"):
                origins[event.address] = here
            if action not in settings.skipped_actions:
                self._append(event, None if settings.context == "state" else frames)

    def _append(self, event: _Event, frames: object) -> None:
        action = _ACTIONS[event.action]
        trace = self.traces[event.device]
        trace.append(
            {
                "action": action,
                "device_free" if action == "oom" else "addr": event.address,
                "size": event.size,
                "stream": event.stream,
                "pool_id": (event.graph_pool, event.user_pool),
                "time_us": time.time_ns() // 1000,
                "compile_context": "N/A",
                "user_metadata": self.metadata,
                "frames": frames,
            }
        )
        while len(trace) > self._most_entries:
            trace.popleft()


class Snapshots:
    """Describes the allocator's segments in torch's format."""

    def __init__(self, cuda: SimulatedCuda, history: AllocatorHistory) -> None:
        self._history = history
        self._list_chunks = cuda.shim.declare_table("list_chunks", c_int)
        self._read_settings = cuda.shim.declare("allocator_settings", c_char_p)

    def take(self, choice: Sequence[int] | None = None) -> Entry:
        """The choice is a pool's id, with (0, 0) for all pools, and then whether to include the history."""
        graph_pool, user_pool, *with_history = choice or (0, 0)
        segments = []
        traces = []
        for device in range(torch.cuda.device_count()):
            for segment in self._segments(device):
                if (graph_pool, user_pool) in ((0, 0), segment["segment_pool_id"]):
                    segments.append(segment)
            actions = list(self._history.traces[device]) if all(with_history) else []
            traces.append([dict(action) for action in actions])

        entries = list(segments)
        for segment in segments:
            entries += segment["blocks"]
        for trace in traces:
            entries += trace
        _symbolize(entries)
        return {
            "segments": segments,
            "device_traces": traces,
            "allocator_settings": self._settings(),
            "external_annotations": [],
        }

    def are_live_in_pool(self, device: int, pool: PoolId, addresses: set[int]) -> bool:
        """Whether these are the addresses of all that is allocated in a pool."""
        live = set()
        for chunk in self._chunks(device):
            if (chunk.graph_pool, chunk.user_pool) == pool and _STATES[chunk.state] == "active_allocated":
                live.add(chunk.address)
        return live == set(addresses)

    def _settings(self) -> Entry:
        max_split_size, threshold, expandable, text = self._read_settings().decode().split(" ", 3)
        return {
            "PYTORCH_CUDA_ALLOC_CONF": text,
            "max_split_size": int(max_split_size),
            "garbage_collection_threshold": float(threshold),
            "expandable_segments": expandable == "1",
        }

    def _chunks(self, device: int) -> Iterator[_Chunk]:
        return map(_Chunk._make, _rows(self._list_chunks(device), len(_Chunk._fields)))

    def _segments(self, device: int) -> Iterator[Entry]:
        for address, group in groupby(sorted(self._chunks(device)), attrgetter("segment")):
            chunks = list(group)
            first = chunks[0]
            active = [chunk for chunk in chunks if _STATES[chunk.state] != "inactive"]
            yield {
                "device": device,
                "address": address,
                "total_size": sum(chunk.size for chunk in chunks),
                "allocated_size": sum(
                    each.size for each in active if _STATES[each.state] == "active_allocated"
                ),
                "active_size": sum(chunk.size for chunk in active),
                "requested_size": sum(chunk.requested_size for chunk in active),
                "stream": first.stream,
                "segment_type": "small" if first.is_small else "large",
                "segment_pool_id": (first.graph_pool, first.user_pool),
                "is_expandable": bool(first.is_expandable),
                "frames": self._history.of_segments.get(address),
                "blocks": [self._block(chunk) for chunk in chunks if chunk.size],
            }

    def _block(self, chunk: _Chunk) -> Entry:
        return {
            "address": chunk.address,
            "size": chunk.size,
            "requested_size": chunk.requested_size,
            "state": _STATES[chunk.state],
            "frames": self._history.of_blocks.get(chunk.address),
        }


def install(cuda: SimulatedCuda) -> None:
    """Patch in the functions of `torch._C`."""
    history = AllocatorHistory(cuda)
    snapshots = Snapshots(cuda, history)
    patch_bindings(
        _cuda_memorySnapshot=snapshots.take,
        _cuda_checkPoolLiveAllocations=snapshots.are_live_in_pool,
        _cuda_record_memory_history=history.record,
        _cuda_record_memory_history_legacy=history.record_in_the_old_way,
        _cuda_isHistoryEnabled=history.is_enabled,
        _cuda_setMemoryMetadata=history.set_metadata,
        _cuda_getMemoryMetadata=lambda: history.metadata,
    )


def _rows(table: list[int], width: int) -> Iterator[list[int]]:
    for start in range(0, len(table), width):
        yield table[start : start + width]


def _require_one_of(value: str | None, *allowed: str | None) -> None:
    if value not in allowed:
        raise RuntimeError(f"expected one of {', '.join(map(repr, allowed))}, but got {value!r}")


def _symbolize(entries: list[Entry]) -> None:
    """Replace the traceback of each entry with its frames, but for the simulator's own."""
    tracebacks = {id(entry["frames"]): entry["frames"] for entry in entries if entry["frames"] is not None}
    frames = {}
    for key, stack in zip(
        tracebacks, C._profiler.symbolize_tracebacks(list(tracebacks.values())), strict=True
    ):
        frames[key] = [frame for frame in stack if not frame["filename"].startswith(_SIMULATOR)]
    for entry in entries:
        entry["frames"] = frames.get(id(entry["frames"]), [])
