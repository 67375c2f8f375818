"""TorchScript, torch.export and torch.compile."""

import io

import torch
from torch import nn

from recorder.observe import describe
from recorder.probes.helpers import (
    attempt,
    close,
    ones,
    outcome,
    rand,
)


def pointwise(x, y):
    return (x * y + 1).relu() * 2


def probe_script_fuses_after_warm_up():
    scripted, x = torch.jit.script(pointwise), rand(8)
    right = [close(scripted(x, x), pointwise(x, x)) for _ in range(3)]
    return [right, "TensorExprGroup" in str(torch.jit.last_executed_optimized_graph())]


def probe_trace_keeps_the_device():
    traced = torch.jit.trace(lambda x: x + torch.ones(2, device=x.device), ones(2))
    return ["cuda:0" in traced.code, outcome(traced, torch.ones(2))]


def probe_scripted_lstm_saved_and_loaded():
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(nn.LSTM(4, 4).cuda()), file)
    return {
        str(where): next(torch.jit.load(io.BytesIO(file.getvalue()), where).parameters()).device
        for where in (None, "cpu")
    }


def probe_traced_kernels():
    from torch.fx.experimental.proxy_tensor import make_fx

    def compute(x):
        y = nn.functional.batch_norm(x, None, None, ones(2), ones(2), training=True)
        return nn.functional.dropout(nn.functional.scaled_dot_product_attention(y, y, y))

    x = rand(2, 2, 8, 8)
    return {
        mode: attempt(
            lambda: [
                str(n.target)
                for n in make_fx(compute, tracing_mode=mode)(x).graph.nodes
                if "aten" in str(n.target)
            ]
        )
        for mode in ("real", "fake")
    }


def probe_export():
    program = torch.export.export(nn.Linear(4, 2).cuda(), (rand(3, 4),))
    return [describe(program.module()(rand(3, 4))), outcome(program.module(), torch.ones(3, 4))]


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, **options)


def probe_inductor_keeps_float32_between_ops():
    x = ones(8, dtype=torch.half) * 300
    return compiled(lambda x: x * x / x)(x)[0]


def probe_inductor_random_numbers():
    def draw(x):
        return torch.rand_like(x)

    results = []
    for function in (draw, compiled(draw)):
        torch.manual_seed(0)
        results.append(function(ones(8)))
    return torch.equal(*results)


def probe_inductor_generates_triton():
    from torch._inductor.utils import run_and_get_code

    x = rand(8)
    result, sources = run_and_get_code(compiled(pointwise), x, x)
    return [close(result, pointwise(x, x)), any("@triton.jit" in source for source in sources)]


def probe_reduce_overhead_overwrites_results():
    function = compiled(lambda x: x * 2, mode="reduce-overhead")
    results = [function(ones(4) * n) for n in range(4)]
    return [attempt(lambda: (result + 0)[0].item()) for result in results]


def probe_compiled_flex_attention_with_small_head():
    from torch.nn.attention.flex_attention import flex_attention

    x = rand(1, 1, 128, 8, dtype=torch.half)
    return describe(compiled(flex_attention)(x, x, x))
