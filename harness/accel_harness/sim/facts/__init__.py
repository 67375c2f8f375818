"""What is known about CUDA and about torch's releases, as data. Nothing here imports torch.

    ops.toml              what ops do on CUDA, as read in torch's source. Its head explains the format.
    arithmetic.toml       where their results are not the CPU's
    size_limits.toml      the sizes and shapes that their kernels take
    result_layouts.toml   the strides of their results
    derived/              the kernels that each device lacks, by release; `ci/derive-kernel-table` writes them
    observed.toml         what a real GPU did; `ci/gpu-replay` writes it
    cuda_functions.toml   the functions that only a CUDA build of torch has
    patches/              everything that simcuda patches in torch
    cards.py              the GPUs that can be simulated

`shared/op_table.py` makes one table of the files that are about ops.
"""
