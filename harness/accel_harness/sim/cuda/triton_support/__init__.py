"""Triton kernels. Triton specializes, compiles and caches them as on a GPU, and simcuda is its driver.

    triton_driver.py   the card's properties, and the loading of a compiled kernel
    autotuning.py      the choice of a configuration, where nothing can be timed
    cache_key.py       a quicker start for Triton's cache
    launches.py        the checks before a launch
    interpreter/       what runs the kernel's source in place of its binary

Only `watch` is imported unless the code under test imports Triton.
"""
