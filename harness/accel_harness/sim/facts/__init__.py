"""What is known about CUDA and about torch's releases, as data. Nothing here imports torch.

ops.toml        what ops do on CUDA, as read in torch's source
derived/        the kernels that each device lacks, for each release; `ci/derive-kernel-table` writes them
observed.toml   what a real GPU did; `ci/gpu-replay` writes it, and its rows replace the others
op_table        the rows of those three, by op
torch_names     the private names that a CUDA build has, and those that simcuda patches
"""
