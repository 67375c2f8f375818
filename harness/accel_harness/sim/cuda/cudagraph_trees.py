"""What CUDA graph trees, which `mode="reduce-overhead"` turns on, do to the outputs of earlier calls.

This follows `CUDAGraphTreeManager` in torch/_inductor/cudagraph_trees.py, and captures nothing. The calls
of compiled functions in one *generation*, or step, form a path from the root of a tree. A function's first
call is a warm-up, its next at a place in the tree records a node, and later ones replay that node. When a new
generation begins, the outputs of a path that was warmed up or recorded raise if they are used. A replay
writes over its node's earlier outputs, in silence.
"""

import copy
import enum
import inspect
import itertools
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from ctypes import c_char_p, c_void_p
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, UntypedStorage
from torch._inductor import config
from torch._inductor import cudagraph_trees as torchs_trees

from accel_harness.sim.cuda.binding import Shim

__tracebackhide__ = True

_Manager: Any = torchs_trees.CUDAGraphTreeManager
_options: Any = config.triton
_numbers = itertools.count()
# torch has a container for each thread and device, until `torch.compiler.reset()`.
_trees: weakref.WeakKeyDictionary[object, weakref.ref["Tree"]] = weakref.WeakKeyDictionary()


class Mode(enum.Enum):
    """What a compiled graph is. A forward has a backward to come."""

    INFERENCE = enum.auto()
    FORWARD = enum.auto()
    BACKWARD = enum.auto()


class _State(enum.Enum):
    WARMUP = enum.auto()
    RECORDING = enum.auto()
    EXECUTION = enum.auto()


@dataclass(frozen=True)
class Function:
    """A compiled graph. Inputs and outputs are given by their positions."""

    run: Callable[[list[Any]], Sequence[Any]]
    mode: Mode
    static_inputs: Sequence[int]  # those that stay at one address, such as parameters
    mutated_inputs: Sequence[int]
    stack_traces: dict[int, str | None]  # of the outputs that are in the graphs' memory pool
    number: int = field(default_factory=_numbers.__next__)


@dataclass
class _Node:
    """One function at one place in the tree."""

    function: Function
    outputs: weakref.WeakValueDictionary[int, UntypedStorage] = field(
        default_factory=weakref.WeakValueDictionary
    )
    # By the function and its integer arguments, and then by the addresses of its static inputs.
    children: dict[Hashable, dict[Hashable, "_Node"]] = field(default_factory=dict)

    def overwrite(self, position: int, computed: UntypedStorage) -> UntypedStorage:
        """The memory of an output: that of the last time, if somebody still has it."""
        earlier = self.outputs.get(position)
        if earlier is None or earlier.nbytes() != computed.nbytes():
            self.outputs[position] = computed
            return computed
        earlier.copy_(computed)
        return earlier


class Tree:
    """The recordings of one thread on one device, and the path that the present generation has taken."""

    def __init__(self, shim: Shim) -> None:
        self._invalidate = shim.declare("invalidate", None, c_void_p, c_char_p)
        self._roots: dict[Hashable, dict[Hashable, _Node]] = {}
        self._warmed_up: set[Hashable] = set()
        self._path: list[_Node] = []
        self._state: _State | None = None
        self._generation = -1
        self._awaits_backward = False

    @classmethod
    def of_this_thread(cls, shim: Shim, device: int) -> "Tree":
        """It lasts for as long as a compiled function keeps it."""
        container = torchs_trees.get_container(device)
        tree = _trees[container]() if container in _trees else None
        if tree is None:
            tree = cls(shim)
            _trees[container] = weakref.ref(tree)
        return tree

    def call(self, function: Function, inputs: list[Any]) -> Sequence[Any]:
        """Run a function, which empties the list of its inputs."""
        sizes = tuple(value for value in inputs if isinstance(value, int))
        if function.stack_traces and _is_captured_with(sizes):
            outputs = self._run(function, (function.number, sizes), inputs)
        else:
            outputs = function.run(inputs)
        if function.mode is not Mode.INFERENCE:
            self._awaits_backward = function.mode is Mode.FORWARD
        return outputs

    def _run(self, function: Function, key: Hashable, inputs: list[Any]) -> Sequence[Any]:
        if self._state is not _State.EXECUTION:
            self._try_to_end_path()
        if self._mutates_foreign_memory(function, inputs):
            return function.run(inputs)
        is_warm = key in self._warmed_up or _options.skip_cudagraph_warmup
        if not is_warm or self._state is _State.WARMUP or _options.force_cudagraphs_warmup:
            self._warmed_up.add(key)
            return self._enter(_Node(function), _State.WARMUP, inputs)

        addresses = tuple(_address_of(inputs[position]) for position in function.static_inputs)
        if self._state is _State.EXECUTION and addresses not in self._recordings(key):
            self._try_to_end_path()
            if self._mutates_foreign_memory(function, inputs):
                return function.run(inputs)
        recordings = self._recordings(key)
        if len(recordings) > _options.cudagraph_unexpected_rerecord_limit:
            return function.run(inputs)
        if self._state is not _State.RECORDING and addresses in recordings:
            return self._enter(recordings[addresses], _State.EXECUTION, inputs)
        recordings[addresses] = _Node(function)
        return self._enter(recordings[addresses], _State.RECORDING, inputs)

    def _recordings(self, key: Hashable) -> dict[Hashable, _Node]:
        children = self._path[-1].children if self._path else self._roots
        return children.setdefault(key, {})

    def _live_outputs(self) -> Iterator[UntypedStorage]:
        for node in self._path:
            yield from node.outputs.values()

    def _mutates_foreign_memory(self, function: Function, inputs: list[Any]) -> bool:
        """A graph would change its own copy of such an input, so torch does not use one."""
        for position in function.mutated_inputs:
            storage = inputs[position].untyped_storage()
            if position not in function.static_inputs and storage not in self._live_outputs():
                return True
        return False

    def _try_to_end_path(self) -> None:
        is_new_call = self._generation != _Manager.get_curr_generation()
        if is_new_call and (_Manager.user_invoked_mark_step() or not self._awaits_backward):
            if self._state is not _State.EXECUTION:
                self._invalidate_path()
        elif any(node.outputs for node in self._path):
            return
        self._path = []
        self._state = None

    def _invalidate_path(self) -> None:
        for node in self._path:
            for position, storage in node.outputs.items():
                self._invalidate(storage._cdata, _overwritten(node.function, position).encode())
            node.outputs.clear()

    def _enter(self, node: _Node, state: _State, inputs: list[Any]) -> Sequence[Any]:
        self._path.append(node)
        self._state = state
        self._generation = _Manager.get_curr_generation()
        _copy_own_outputs(node, inputs)
        foreign = weakref.WeakSet(value.untyped_storage() for value in inputs if isinstance(value, Tensor))
        outputs = list(node.function.run(inputs))

        homes: dict[UntypedStorage, UntypedStorage] = {}  # by what was computed, which outputs may share
        for position in node.function.stack_traces:
            storage = outputs[position].untyped_storage()
            if not storage.nbytes() or storage in foreign:
                continue
            if storage not in homes:
                homes[storage] = node.overwrite(position, storage)
            if homes[storage] is not storage:
                outputs[position] = _over(homes[storage], outputs[position])
        return outputs


def _is_captured_with(sizes: tuple[int, ...]) -> bool:
    chosen = _options.cudagraph_capture_sizes
    return chosen is None or (sizes[0] if len(sizes) == 1 else sizes) in chosen


def _address_of(value: object) -> int | None:
    return value.data_ptr() if isinstance(value, Tensor) else None


def _copy_own_outputs(node: _Node, inputs: list[Any]) -> None:
    """A graph reads its own copy of an input, so it may be given an output that it is about to overwrite."""
    own = set(node.outputs.values())
    for position, value in enumerate(inputs):
        if isinstance(value, Tensor) and value.untyped_storage() in own:
            inputs[position] = _over(copy.copy(value.untyped_storage()), value)


def _over(storage: UntypedStorage, model: Tensor) -> Tensor:
    """A tensor that is laid out as the model is, over another storage."""
    return model.new_empty(0).set_(storage, model.storage_offset(), model.size(), model.stride())


def _overwritten(function: Function, position: int) -> str:
    """torch's message. From 2.13 it has another for gradients."""
    options = {}
    if "is_grad_output" in inspect.signature(_Manager.format_dealloc_msg).parameters:
        options["is_grad_output"] = function.mode is Mode.BACKWARD
    return str(_Manager.format_dealloc_msg(function.stack_traces[position], **options))
