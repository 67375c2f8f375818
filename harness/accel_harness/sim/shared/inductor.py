"""`torch.compile` with its default backend. Inductor would generate a GPU's code, so aot_eager stands in."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves

__tracebackhide__ = True

Inductor: Any = torch._TorchCompileInductorWrapper
Compiler = Callable[[dict[str, Any], GraphModule, list[Any]], Any]  # is given inductor's options first


def with_aot_eager(options: dict[str, Any], graph: GraphModule, inputs: list[Any]) -> Any:
    """The compiler that no option changes."""
    return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)


def stand_in_for(device_type: str, compiler: Compiler = with_aot_eager) -> Callable[..., Any]:
    """A replacement for `Inductor.__call__`, which leaves graphs with no tensor on the device to it."""
    with_inductor = Inductor.__call__

    def compile_graph(self: Any, graph: GraphModule, inputs: list[Any], **options: Any) -> Any:
        if uses_device(device_type, graph, inputs):
            return compiler(self.config | (options.get("config_patches") or {}), graph, inputs)
        return with_inductor(self, graph, inputs, **options)

    return compile_graph


def uses_device(device_type: str, graph: GraphModule, inputs: list[Any]) -> bool:
    """Whether a graph of dynamo's has a tensor on this type of device."""
    examples = [node.meta.get("example_value") for node in graph.graph.nodes]
    values = tree_leaves([inputs, examples])
    return any(isinstance(value, torch.Tensor) and value.device.type == device_type for value in values)
