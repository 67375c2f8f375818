"""Standing in for the two backends of `torch.compile` that need a GPU: inductor, and "cudagraphs"."""

from functools import partial
from typing import Any

import torch
from torch.fx import GraphModule

from accel_harness.sim.cuda.binding import Shim
from accel_harness.sim.shared import inductor
from accel_harness.sim.shared.patch_torch import patch

__tracebackhide__ = True


def install(shim: Shim) -> None:
    """Replace the calls of torch's two wrappers of a backend."""
    torch_call = torch._TorchCompileWrapper.__call__

    def call(wrapper: Any, graph: GraphModule, inputs: list[Any], **options: Any) -> Any:
        if wrapper.compiler_name == "cudagraphs" and inductor.uses_device("cuda", graph, inputs):
            return _compile_with_trees(shim, graph, inputs, is_inductor=False)
        return torch_call(wrapper, graph, inputs, **options)  # type: ignore[no-untyped-call]

    patch("torch._TorchCompileWrapper", __call__=call)
    patch(
        "torch._TorchCompileInductorWrapper", __call__=inductor.stand_in_for("cuda", partial(_compile, shim))
    )


def _compile(shim: Shim, options: dict[str, Any], graph: GraphModule, inputs: list[Any]) -> Any:
    config: Any = torch._inductor.config
    with config.patch(options):
        if config.triton.cudagraphs:
            return _compile_with_trees(shim, graph, inputs, is_inductor=True)
    return inductor.with_aot_eager(options, graph, inputs)


def _compile_with_trees(shim: Shim, graph: GraphModule, inputs: list[Any], *, is_inductor: bool) -> Any:
    from accel_harness.sim.cuda import graphed_compilation  # it imports inductor, which takes seconds

    return graphed_compilation.compile_graph(shim, graph, inputs, is_inductor=is_inductor)
