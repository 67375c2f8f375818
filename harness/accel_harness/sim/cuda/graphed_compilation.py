"""Which compiled graphs torch would put in CUDA graph trees, and which of their outputs.

Inductor decides that on its own form of a graph, and aot_eager stands in for it here. Where the two may
differ, an output is left alone.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.backends.debugging import boxed_nop
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._inductor import config
from torch._inductor.utils import get_first_incompatible_cudagraph_node
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from accel_harness.sim.cuda.binding import Shim
from accel_harness.sim.cuda.cudagraph_trees import Function, Mode, Tree

__tracebackhide__ = True

_config: Any = config
_CONTROL_FLOW = ("cond", "while_loop", "while_loop_stack_output", "scan", "map_impl", "invoke_subgraph")


def compile_graph(shim: Shim, graph: GraphModule, inputs: list[Any], *, is_inductor: bool) -> Any:
    """Compile as aot_eager does. Inductor's configuration must have the options of this compilation."""
    compiler = _Compiler(shim, is_inductor, _has_unmodelled_options(graph))
    keeps_mutations = is_inductor or torch._dynamo.config.cudagraph_backend_keep_input_mutation
    backend = aot_autograd(
        fw_compiler=partial(compiler.compile, Mode.FORWARD),
        bw_compiler=partial(compiler.compile, Mode.BACKWARD),
        inference_compiler=partial(compiler.compile, Mode.INFERENCE),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=keeps_mutations,
    )
    return backend(graph, inputs)


def _has_unmodelled_options(graph: GraphModule) -> bool:
    """Whether the user has taken a hand in what is graphed. Later releases have more such options."""
    names = """
        cpp_wrapper cudagraph_policy custom_should_partition_ops triton.cudagraph_min_partition_size
        triton.cudagraph_trees_generation_cloning
    """
    is_annotated = graph.meta.get("cudagraph_annotation") is not None
    has_options = any(getattr(config, name, None) for name in names.split())
    return is_annotated or has_options or not _config.triton.cudagraph_trees


class _Compiler:
    """Compiles one graph of dynamo's: for inference, or as a forward and, later, its backward."""

    def __init__(self, shim: Shim, is_inductor: bool, is_skipped: bool) -> None:
        self._shim = shim
        self._is_inductor = is_inductor
        self._is_skipped = is_skipped
        # A backward may be compiled under other options, but goes by those of its forward.
        self._partitions = is_inductor and _config.graph_partition
        self._skips_dynamic_shapes = _config.triton.cudagraph_skip_dynamic_graphs
        self._allows_mutation = is_inductor and _config.triton.cudagraph_support_input_mutation
        self._device = 0
        self._tree: Tree | None = None  # that of the last forward. A backward runs on another thread.

    def compile(self, mode: Mode, graph: GraphModule, inputs: list[Any]) -> Callable[[list[Any]], Any]:
        """What AOTAutograd calls."""
        devices = {tensor.device for node in graph.graph.nodes for tensor in _tensors_of(node)}
        gpus = [device.index for device in devices if device.type == "cuda"]
        has_cpu = any(device.type == "cpu" for device in devices)
        mutated = _mutated_inputs(graph)
        self._is_skipped |= len(gpus) != 1 or (has_cpu and not self._partitions)
        self._is_skipped |= bool(mutated) and not self._allows_mutation
        self._is_skipped |= self._skips_dynamic_shapes and any(map(_is_symbolic, inputs))
        self._is_skipped |= _is_incompatible(graph)
        if mode is not Mode.BACKWARD and gpus:
            self._device = gpus[0]

        stack_traces = {} if self._is_skipped else _pooled_outputs(graph)
        function = Function(boxed_nop(graph, inputs), mode, self._static_inputs(mode), mutated, stack_traces)

        def run(arguments: list[Any]) -> Sequence[Any]:
            if mode is not Mode.BACKWARD or self._tree is None:
                self._tree = Tree.of_this_thread(self._shim, self._device)
            return self._tree.call(function, arguments)

        run._boxed_call = True  # type: ignore[attr-defined]
        return run

    def _static_inputs(self, mode: Mode) -> Sequence[int]:
        """A backward's are its saved tensors. They stay in place only on a GPU, so they are left out."""
        context = torch._guards.TracingContext.try_get()
        if mode is Mode.BACKWARD or context is None or context.fw_metadata is None:
            return ()
        return tuple(context.fw_metadata.static_input_indices)


def _tensors_of(node: Node) -> list[Tensor]:
    return [value for value in tree_leaves(node.meta.get("val")) if isinstance(value, Tensor)]


def _is_symbolic(value: object) -> bool:
    return isinstance(value, torch.SymInt)


def _mutated_inputs(graph: GraphModule) -> list[int]:
    """AOTAutograd leaves only one write for each, at the end of the graph."""
    written = set()
    for node in graph.graph.nodes:
        if isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable:
            written.update(node.all_input_nodes[:1])
    inputs = graph.graph.find_nodes(op="placeholder")
    return [position for position, node in enumerate(inputs) if node in written]


def _is_incompatible(graph: GraphModule) -> bool:
    for node in graph.graph.nodes:
        if isinstance(node.target, torch._ops.HigherOrderOperator) and node.target.__name__ in _CONTROL_FLOW:
            return True
        if any(tensor.layout is not torch.strided for tensor in _tensors_of(node)):
            return True
    return get_first_incompatible_cudagraph_node(graph) is not None


def _pooled_outputs(graph: GraphModule) -> dict[int, str | None]:
    """The outputs that a kernel computes from tensors on the GPU, with their stack traces, by position."""
    makers: dict[UntypedStorage, Node] = {}
    for node in graph.graph.nodes:
        for tensor in _tensors_of(node):
            makers.setdefault(tensor.untyped_storage(), node)

    pooled = {}
    outputs: Any = graph.graph.output_node().args[0]
    for position, node in enumerate(outputs):
        value = node.meta.get("val") if isinstance(node, Node) else None
        if isinstance(value, Tensor) and _is_computed_on_the_gpu(makers[value.untyped_storage()]):
            pooled[position] = node.stack_trace
    return pooled


def _is_computed_on_the_gpu(node: Node) -> bool:
    """Inductor leaves the CPU's work, and copies from and to it, out of its graphs."""
    tensors = [tensor for each in (node, *node.all_input_nodes) for tensor in _tensors_of(each)]
    return node.op == "call_function" and all(tensor.is_cuda for tensor in tensors)
