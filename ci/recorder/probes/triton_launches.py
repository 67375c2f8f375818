"""What Triton's compiler and launcher refuse or compute, where its interpreter may not."""

import torch

from recorder.probes.helpers import (
    attempt,
    cases,
)


def launch(name, size, grid=(1,), device="cuda", **options):
    from recorder.probes import triton_kernels

    x = torch.full((16384,), 1 + 2.0**-12, device=device)
    out = torch.zeros(16384, device="cuda")
    handle = getattr(triton_kernels, name)[grid](x, out, size, **options)
    return out[:2], handle


@cases(
    plain=("double", 4),
    size_of_6=("double", 6),
    runtime_size=("runtime_size", 4),
    dot_of_8=("dot", 8),
    dot_uses_tf32=("dot", 16),
    branch_types=("branch_types", 4),
    loop_changes_type=("loop_changes_type", 4),
    defined_in_loop=("defined_in_loop", 4),
    breaks=("breaks", 4),
    reads_global=("reads_global", 4),
    calls_python=("calls_python", 4),
    argument_of_1=("converts_argument", 1),
    exp_of_half=("exp_of_half", 4),
    negative_division=("divides", 7),
    bfloat16_rounding=("rounds_to_bfloat16", 4),
)
def probe_kernel(case):
    return launch(*case)[0]


def probe_cpu_pointer():
    return launch("double", 4, device="cpu")[0]


def probe_out_of_shared_memory():
    return launch("pipelined_dot", 2, num_stages=8)[0].round()


def probe_launch_options():
    return {
        "three_warps": attempt(lambda: launch("double", 4, num_warps=3)[0]),
        "unknown": attempt(lambda: launch("double", 4, colour=1)[0]),
        "no_programs": attempt(lambda: launch("double", 4, grid=(0,))[0]),
    }


def probe_grid_over_65535():
    return launch("converts_argument", 2, grid=(1, 65_536))[0]


def probe_compiled_kernel():
    import triton

    handle = launch("double", 4)[1]
    return {
        "type": type(handle).__name__,
        "ptx": attempt(lambda: "ptx" in handle.asm),
        "target": attempt(lambda: str(triton.runtime.driver.active.get_current_target())),
    }
