"""`simcuda`: the shared kernel on torch's real CUDA dispatch key.

    shim/                     C++: what libtorch_cuda would register, and the native fast path
    shim_build, binding       compiling the shim, and calling it
    dispatch, plans, calls    which calls stay in C++, and the checks around those that reach Python
    random_numbers            what a draw needs when it comes through Python
    backward                  autograd's device threads
    compilers                 torch.compile, with graphed_compilation and cudagraph_trees
    source_lines              the user's lines, for ops that stay in C++
    seams                     what the rules in `cuda_rules` build on
    api/                      the layer under `torch.cuda`
    ops/                      ops and kinds of tensor that need more than the generic kernel
    triton_support/           Triton's driver, and what runs its kernels
    installation              all of it, in order

Only `cuda_options`, `real_driver` and `shim_build` load without torch.
"""
