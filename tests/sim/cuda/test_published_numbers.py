"""simcuda's random numbers against those that people have published from real GPUs."""

import hashlib
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch import bfloat16, float16, float64, int32, int64, uint8

from accel_harness import requires
from accel_harness.sim import cuda_startup
from accel_harness.sim.cuda import random_numbers
from accel_harness.sim.shared.torch_compat import RELEASE

pytestmark = requires(backend="simcuda")


def empty(*shape, dtype=None):
    return torch.empty(shape, dtype=dtype, device="cuda")


def ramp(size, dtype=None):
    return torch.linspace(0, 1, size).to("cuda", dtype)


def sawtooth(size, dtype=None):
    return ((torch.arange(size) % 251 - 125) / 8).to("cuda", dtype)


def dropout(x, p):
    return torch.native_dropout(x, p, True)


def every_other_column():
    whole = empty(4, 8).zero_()
    whole[:, ::2].uniform_()
    return whole


# The next two tables are from a record of torch 2.11.0+cu128 on an H100: tests/native/rng_golden.json at a00d713
# of github.com/gabrieldemarmiesse-ai-agent/torch-mojo-backend. Its calls are in rng_parity_cases.py of
# github.com/gabrieldemarmiesse/torch-mojo-backend.
RECORDED_SEED = 20260914
# A draw, how the SHA-256 of its results' bytes begins, and the generator's offset afterwards.
RECORDED_BITS = {
    "rand": (lambda: torch.rand(1000, device="cuda"), "5b58951c106d", 4),
    "rand float16": (lambda: empty(1000, dtype=float16).uniform_(), "eb0aa7aeb70a", 4),
    "rand bfloat16": (lambda: empty(4096, dtype=bfloat16).uniform_(), "ab86645c995a", 4),
    "rand float64": (lambda: empty(1000, dtype=float64).uniform_(), "64ca24deff0b", 4),
    "uniform": (lambda: empty(1000).uniform_(-2.5, 7.25), "a98fddad19c5", 4),
    "uniform float16": (lambda: empty(1000, dtype=float16).uniform_(0.1, 1), "e0d888e2d9cf", 4),
    "uniform bfloat16": (lambda: empty(1000, dtype=bfloat16).uniform_(-2.5, 7.25), "655f73241c97", 4),
    "uniform permuted": (lambda: empty(3, 4, 5).permute(2, 0, 1).uniform_(), "db440e4e6a90", 4),
    "uniform with gaps": (every_other_column, "3211631df743", 4),
    "uniform scalar": (lambda: empty().uniform_(), "f1469f8dc32c", 4),
    "uniform empty": (lambda: empty(0, 5).uniform_(), "e3b0c44298fc", 0),
    "randint": (lambda: torch.randint(3, 9, (200,), device="cuda"), "d50ee37a2cb2", 4),
    "randint wide": (lambda: torch.randint(-(2**40), 2**40, (1000,), device="cuda"), "a2a8aef9b2c6", 4),
    "randint of two words": (lambda: empty(1000, dtype=int32).random_(2**28), "7ffb58123908", 4),
    "randint of one word": (lambda: empty(1000, dtype=int32).random_(2**28 - 1), "c1535d0e28be", 4),
    "randint float16": (lambda: empty(1000, dtype=float16).random_(-50, 50), "c3e5a66a77d1", 4),
    "randint uint32": (lambda: empty(1000, dtype=torch.uint32).random_(2**32 - 1), "70b8c94de773", 4),
    "random from": (lambda: empty(64, dtype=int64).random_(-5, None), "2856e1b60a4f", 4),
    "random 64 bits": (lambda: empty(64, dtype=int64).random_(-(2**63), None), "3676f0865d46", 4),
    "random 64 bits float32": (lambda: empty(64).random_(-(2**63), None), "d54c003b58f2", 4),
    "random bool": (lambda: empty(1000, dtype=torch.bool).random_(), "1d4ec9257c96", 4),
    "random uint8": (lambda: empty(1000, dtype=uint8).random_(), "ea19fe88e175", 4),
    "random int32": (lambda: empty(1000, dtype=int32).random_(), "6146115ee4d9", 4),
    "random int64": (lambda: empty(1000, dtype=int64).random_(), "cba6952ef6bf", 4),
    "random bfloat16": (lambda: empty(1000, dtype=bfloat16).random_(), "4baaa9df8b39", 4),
    "random float16": (lambda: empty(1000, dtype=float16).random_(), "ddd8926e398f", 4),
    "random float32": (lambda: empty(1000).random_(), "01d907f22a4f", 4),
    "random float64": (lambda: empty(1000, dtype=float64).random_(), "1cf9f9e043ee", 4),
    "bernoulli": (lambda: empty(1000).bernoulli_(0.3), "774014839f94", 4),
    "bernoulli float64": (lambda: empty(1000, dtype=float64).bernoulli_(0.3), "82893327a35f", 4),
    "bernoulli bool": (lambda: empty(1000, dtype=torch.bool).bernoulli_(0.7), "959a5edfb6d2", 4),
    "bernoulli each": (lambda: ramp(1000).bernoulli(), "f17329311384", 12),
    "bernoulli each float64": (lambda: ramp(1000, float64).bernoulli(), "b6c8d948a442", 12),
    "bernoulli broadcast": (lambda: empty(5, 7).bernoulli_(ramp(7).view(1, 7)), "26493b673181", 12),
    "bernoulli one transposed": (lambda: empty(6, 4).bernoulli_(ramp(24).view(4, 6).T), "67ed9a224477", 12),
    "bernoulli transposed": (lambda: empty(4, 6).T.bernoulli_(ramp(24).view(4, 6).T), "bb97749e7d44", 12),
    "geometric": (lambda: empty(1000).geometric_(0.3), "71b3befe4d52", 4),
    "geometric int64": (lambda: empty(1000, dtype=int64).geometric_(0.05), "1155d4b03435", 4),
    "geometric float64": (lambda: empty(1000, dtype=float64).geometric_(0.5), "7cc399e3c7ef", 4),
    "dropout by 1": (lambda: dropout(sawtooth(1001), 0.2), "bb2a1a4c258e", 4),
    "dropout by 2": (lambda: dropout(sawtooth(1002), 0.2), "7a7c7aa1e942", 4),
    "dropout by 4": (lambda: dropout(sawtooth(1000), 0.2), "cea0af89a236", 4),
    # torch 2.16 reserves all the words that this one uses.
    "dropout by 8": (
        lambda: dropout(sawtooth(1024, float16), 0.3),
        "b9276b4b8f9c",
        4 if RELEASE < (2, 16) else 8,
    ),
    "dropout bfloat16": (lambda: dropout(sawtooth(2052, bfloat16), 0.3), "a51143653210", 4),
    "dropout float64": (lambda: dropout(sawtooth(500, float64), 0.5), "cf5b46b6f298", 4),
    "dropout transposed": (lambda: dropout(sawtooth(128).view(16, 8).T, 0.2), "ae3abb452936", 4),
    "dropout with gaps": (lambda: dropout(sawtooth(128).view(16, 8)[:, ::2], 0.2), "c456de3e4d28", 4),
    "dropout unaligned": (lambda: dropout(sawtooth(17)[1:], 0.2), "041c1a825a0d", 4),
    "dropout of none": (lambda: dropout(sawtooth(1000), 0.0), "af33f6f33d64", 4),
}
# A draw, and its first values.
RECORDED_VALUES = {
    "randn": (lambda: torch.randn(16, device="cuda"), [-0.05202248, 0.53887528, -1.37322807, 1.06616879]),
    "randn float16": (lambda: empty(1000, dtype=float16).normal_(), [-0.05203247, 0.5390625, -1.37304688]),
    "normal": (lambda: empty(1000).normal_(2, 3), [1.84393251, 3.61662579, -2.11968422, 5.19850636]),
    "normal float64": (lambda: empty(1000, dtype=float64).normal_(-1, 0.5), [-1.52729755, -1.6141605]),
    "normal of means": (lambda: torch.normal(torch.arange(10.0).cuda(), 1), [-0.05202248, 1.53887534]),
    "log_normal": (lambda: empty(1000).log_normal_(1, 0.5), [2.64848781, 3.55885077, 1.36804938]),
    "log_normal float64": (lambda: empty(1000, dtype=float64).log_normal_(), [0.32982595, 0.23301744]),
    "cauchy": (lambda: empty(1000).cauchy_(0.5, 2), [-2.90506434, 4.89054489, -0.71652913, -1.76872349]),
    "cauchy float64": (lambda: empty(1000, dtype=float64).cauchy_(), [0.01379829, -0.91834223, 1.5245033]),
    "exponential": (lambda: empty(1000).exponential_(1.5), [1.18505597, 0.0974996, 0.74713254, 0.97981799]),
    "exponential float64": (lambda: empty(1000, dtype=float64).exponential_(0.7), [0.97771689, 1.90506471]),
}


@pytest.mark.parametrize("name", RECORDED_BITS)
def test_the_bits_are_an_h100s(name):
    draw, digest, offset = RECORDED_BITS[name]
    torch.manual_seed(RECORDED_SEED)

    results = draw()

    found = hashlib.sha256()
    for result in results if isinstance(results, tuple) else [results]:
        found.update(bytes(result.cpu().contiguous().flatten().view(uint8).tolist()))
    assert (found.hexdigest()[:12], torch.cuda.default_generators[0].get_offset()) == (digest, offset)


@pytest.mark.parametrize("name", RECORDED_VALUES)
def test_the_values_are_an_h100s_up_to_rounding(name):
    draw, expected = RECORDED_VALUES[name]
    torch.manual_seed(RECORDED_SEED)

    found = draw()[: len(expected)]

    if name == "exponential" and RELEASE >= (2, 16):  # which takes -log(1 - u) where the record has -log(u)
        found = -torch.log1p(-torch.exp(-1.5 * found.double())) / 1.5
    assert found.tolist() == pytest.approx(expected, abs=1e-8 if "float64" in name else 3e-6)


@pytest.fixture
def become_card():
    torch.cuda.synchronize()
    cuda = cuda_startup.installed()

    def become(multiprocessors, capability):
        card = replace(cuda.options.card, multiprocessors=multiprocessors, capability=capability)
        random_numbers.size_grids_for(cuda.shim, card)

    yield become
    random_numbers.size_grids_for(cuda.shim, cuda.options.card)


def printed(*values):
    return pytest.approx(values, abs=6e-5)


def test_a_large_normal_draw_is_an_rtx_a4000s(become_card):
    """From github.com/pytorch/pytorch/issues/97097."""
    become_card(48, (8, 6))
    torch.manual_seed(14)
    x = empty(1000, 100).normal_(5, 5**0.5)
    assert x[0, :3].tolist() == printed(2.8731, 5.2727, 2.9889)
    assert x[-1, -3:].tolist() == printed(8.2207, 6.5395, 4.2604)


def test_a_large_randn_is_an_rtx_3060s(become_card):
    """From github.com/pytorch/pytorch/issues/158398."""
    become_card(28, (8, 6))
    x = torch.randn(64, 2048, generator=torch.Generator("cuda").manual_seed(42), device="cuda")
    assert x[0, :3].tolist() == printed(0.1940, 2.1614, -0.1721)
    assert x[-1, -3:].tolist() == printed(-0.4841, 1.2850, -0.0282)


def test_a_large_dropout_is_an_rtx_4080_supers(become_card):
    """From github.com/intel/torch-xpu-ops/issues/2926."""
    become_card(80, (8, 9))
    torch.manual_seed(1)
    dropped = (F.dropout(torch.ones(2**21, device="cuda"), 0.1) == 0).nonzero().flatten()
    assert dropped[:3].tolist() + dropped[-3:].tolist() == [8, 14, 20, 2097121, 2097140, 2097151]


def test_a_large_dropout_without_vectors_is_a_p100s(become_card):
    """From github.com/pytorch/pytorch/issues/25690, when the only kernel was today's for unaligned input."""
    become_card(56, (6, 0))
    torch.manual_seed(0)
    assert F.dropout(torch.ones(1 + 1000 * 1000, device="cuda")[1:], 0.5).sum().item() == 999826
