"""What a seed gives for each distribution, and how far each draw moves the generator."""

import itertools
import zlib

import torch
import torch.nn.functional as F

from recorder.probes.helpers import cases

# Seeds and sizes. The last two take more than one wave of threads.
DRAWS = [(0, 5), (0, 64), (42, 1000), (2**40 + 7, 70_001), (1, 1_300_000)]


def ramp(x):
    """0.1, 0.2, ... 0.9, over and over, in a tensor like `x`."""
    return ((torch.arange(len(x)) % 9 + 1) / 10).to(x)


# Each is given an empty vector on the GPU.
OF_FLOATS = {
    "rand": torch.rand_like,
    "randn": torch.randn_like,
    "uniform_": lambda x: x.uniform_(-2, 3),
    "normal_": lambda x: x.normal_(1, 0.5),
    "normal of tensors": lambda x: torch.normal(ramp(x), ramp(x)),
    "transposed": lambda x: x.new_empty(2, len(x)).t().uniform_(),
    "with gaps": lambda x: x.new_empty(2 * len(x))[::2].normal_(),
    "complex": lambda x: torch.view_as_real(torch.randn_like(x, dtype=torch.complex64)),
    "trunc_normal_": torch.nn.init.trunc_normal_,
    "exponential_": lambda x: x.exponential_(2),
    "log_normal_": lambda x: x.log_normal_(0, 0.5),
    "cauchy_": lambda x: x.cauchy_(),
    "geometric_": lambda x: x.geometric_(0.3),
    "bernoulli_": lambda x: x.bernoulli_(0.3),
    "bernoulli of a tensor": lambda x: torch.bernoulli(ramp(x)),
    "dropout": lambda x: F.dropout(x.fill_(1), 0.25),
    "dropout2d": lambda x: F.dropout2d(x.fill_(1).view(1, -1, 1, 1), 0.25),
    "rrelu": lambda x: F.rrelu(x.fill_(-1), training=True),
    "poisson": lambda x: torch.poisson(ramp(x) * 20),
    "binomial": lambda x: torch.binomial(x.fill_(20), ramp(x)),
    "gamma": lambda x: torch._standard_gamma(ramp(x) * 3),
    "multinomial, one": lambda x: torch.multinomial(ramp(x.repeat(5)).view(-1, 5), 1),
    "multinomial without replacement": lambda x: torch.multinomial(ramp(x), min(len(x), 8)),
    "multinomial with replacement": lambda x: torch.multinomial(ramp(x.new_empty(9)), len(x), True),
}
OF_INTEGERS = {
    "small randint": lambda x: torch.randint_like(x, -3, 100),
    "large randint": lambda x: torch.randint_like(x, 0, 2**30),
    "random_": lambda x: x.random_(),
    "randperm": lambda x: torch.randperm(len(x), dtype=x.dtype, device="cuda"),
}


def each_draw(distributions, dtype):
    combinations = itertools.product(distributions.items(), DRAWS)
    return {
        f"{name}, seed {seed}, size {n}": (draw, dtype, seed, n) for (name, draw), (seed, n) in combinations
    }


def draw_twice(draw, dtype, seed, size):
    torch.manual_seed(seed)
    seen = []
    for _ in range(2):
        values = draw(torch.empty(size, dtype=dtype, device="cuda")).flatten().cpu()
        state = bytes(torch.cuda.get_rng_state().tolist())
        seen.append(
            {
                "first": values[:12],
                "spread": values[:: max(1, len(values) // 11)][:12],
                "last": values[-1],
                "crc32": zlib.crc32(values.contiguous().view(torch.uint8).numpy().tobytes()),
                "offset": int.from_bytes(state[8:16], "little"),
            }
        )
    return seen


@cases(each_draw(OF_FLOATS, torch.float32))
def probe_float32(case):
    return draw_twice(*case)


@cases(each_draw(OF_FLOATS, torch.float16))
def probe_float16(case):
    return draw_twice(*case)


@cases(each_draw(OF_FLOATS, torch.bfloat16))
def probe_bfloat16(case):
    return draw_twice(*case)


@cases(each_draw(OF_FLOATS, torch.float64))
def probe_float64(case):
    return draw_twice(*case)


@cases(each_draw(OF_INTEGERS, torch.int64))
def probe_int64(case):
    return draw_twice(*case)


@cases(each_draw(OF_INTEGERS, torch.int32))
def probe_int32(case):
    return draw_twice(*case)
