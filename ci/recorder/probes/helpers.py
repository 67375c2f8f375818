"""What the probes are written with."""

import warnings

import torch


def cases(named=None, /, **more):
    """Call the probe once with each of these arguments. They share its process."""

    def decorate(probe):
        probe.arguments = {**(named or {}), **more}
        return probe

    return decorate


def isolated(probe):
    """Start each case in a process that has not used CUDA."""
    probe.is_isolated = True
    return probe


def attempt(function, *args, **kwargs):
    """The function's result, or the type of its exception, for a probe that makes several observations."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        return f"raises {type(error).__name__}"


def outcome(function, *args, **kwargs):
    """The word "ok", or the type of the function's exception."""
    try:
        function(*args, **kwargs)
    except Exception as error:
        return f"raises {type(error).__name__}"
    return "ok"


def warned(function):
    """The categories of the warnings that a call gives."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function()
    return sorted({warning.category.__name__ for warning in caught})


def cap_memory():
    """Make a workspace of more than 3 GB an OutOfMemoryError, since many workers share the GPU."""
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(min(1.0, 3e9 / total))


def keep_busy():
    """Hold the current stream up for some 200 ms."""
    torch.cuda._sleep(400_000_000)


def cpu_rand(*shape, dtype=torch.float32, seed=0):
    """Seeded numbers in [-1, 1) on the CPU. They are multiples of 1/64, so every machine draws the same."""
    generator = torch.Generator().manual_seed(seed)
    return (torch.randint(-64, 64, shape, generator=generator, device="cpu") / 64).to(dtype)


def rand(*shape, dtype=torch.float32, seed=0, grad=False):
    """The numbers of `cpu_rand`, on the GPU."""
    return cpu_rand(*shape, dtype=dtype, seed=seed).cuda().requires_grad_(grad)


def cuda(data, dtype=None):
    """These numbers, on the GPU."""
    return torch.tensor(data, dtype=dtype).cuda()


def ones(*shape, dtype=torch.float32, grad=False):
    """Ones on the GPU."""
    return torch.ones(shape, dtype=dtype, device="cuda", requires_grad=grad)


def node(tensor):
    """The name of the autograd node, which tells which kernel ran."""
    return type(tensor.grad_fn).__name__


def close(first, second):
    """Whether they are equal but for rounding, as coarse as TF32's, relative to the largest value."""
    first, second = first.detach().cpu().double(), second.detach().cpu().double()
    if first.shape != second.shape or not second.numel():
        return first.shape == second.shape
    scale = max(1.0, second.nan_to_num(0, 0, 0).abs().max().item())
    return torch.allclose(first, second, rtol=0, atol=0.02 * scale, equal_nan=True)


def rounded(tensor, digits=3):
    """The values as a list, with no negative zero."""
    return (tensor.detach().cpu().double().round(decimals=digits) + 0.0).tolist()
