"""The cuda generator, and the draws of which no GPU's numbers have been found in print."""

import pickle
import struct
from functools import partial

import pytest
import torch
import torch.nn.functional as F  # noqa: N812

from accel_harness import requires
from accel_harness.sim import cuda_startup
from accel_harness.sim.shared.torch_compat import RELEASE

pytestmark = requires(backend="simcuda")


def seeded(seed=3, device="cuda"):
    return torch.Generator(device).manual_seed(seed)


def full(value, device="cuda", size=40, dtype=torch.float32):
    return torch.full((size,), value, device=device, dtype=dtype)


# A draw on a device, and the words that CUDA's kernels reserve for it.
DRAWS = {
    "rand_like": (lambda d: torch.rand_like(full(0, d)), 4),
    "complex": (lambda d: torch.randn(40, dtype=torch.complex64, device=d), 4),
    "dropout": (lambda d: F.dropout(full(1, d)), 4),
    "dropout in place": (lambda d: F.dropout(full(1, d), inplace=True), 4),
    "randperm": (lambda d: torch.randperm(41, device=d), 4 + 44),
    "multinomial": (lambda d: full(1, d).multinomial(20), 4),
    "multinomial with replacement": (lambda d: full(1, d).multinomial(20, replacement=True), 4),
    "rrelu": (lambda d: F.rrelu(full(-1, d), training=True), 4),
    "gamma": (lambda d: torch._standard_gamma(full(0.5, d)), 12),
    "dirichlet": (lambda d: torch._sample_dirichlet(full(2, d)), 12),
    "binomial": (lambda d: torch.binomial(full(30, d), full(0.4, d)), 44),
    "poisson": (lambda d: torch.poisson(full(5, d)), 20),
    "poisson at a high rate": (lambda d: torch.poisson(full(500, d)), 20),
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_depends_on_its_own_devices_seed_and_offset_alone(name):
    draw, words = DRAWS[name]
    torch.manual_seed(3)
    host_state = torch.get_rng_state()
    generators = torch.cuda.default_generators

    first = draw("cuda:1")
    assert [generator.get_offset() for generator in generators] == [0, words]
    second = draw("cuda:1")
    generators[1].set_offset(words)

    assert torch.equal(draw("cuda:1"), second)
    assert not torch.equal(first, second)
    assert torch.equal(torch.get_rng_state(), host_state)
    assert not torch.equal(first.cpu(), draw("cpu"))


@pytest.mark.parametrize("name", DRAWS)
def test_pythons_kernel_draws_what_the_native_one_does(name):
    draw, _ = DRAWS[name]
    torch.manual_seed(3)
    expected = draw("cuda:1")
    torch.manual_seed(3)

    def pass_on(call, proceed):
        return proceed(call)

    kernel = cuda_startup.installed().kernel
    kernel.watch(pass_on)
    try:
        found = draw("cuda:1")
    finally:
        kernel.unwatch(pass_on)

    assert torch.equal(found, expected)


def test_the_cpu_keeps_its_own_numbers():
    """They are those of torch 2.13 with no simulator."""
    assert torch.rand(2, generator=seeded(0, "cpu")).tolist() == pytest.approx([0.4962566, 0.7682218])
    assert torch.randn(16, generator=seeded(0, "cpu"))[0].item() == pytest.approx(-1.1258398)
    assert torch.randperm(4, generator=seeded(0, "cpu")).tolist() == [0, 1, 3, 2]


def test_normal_floats_are_box_muller_to_a_floats_rounding():
    """A draw of 64 bits shows a thread's first two words, which are a float's radius and angle."""
    bits = torch.empty(20_000, dtype=torch.int64, device="cuda").random_(-(2**63), None, generator=seeded())
    radius, angle = (((bits.cpu() >> shift & 0xFFFFFFFF).float().double() + 0.5) / 2**32 for shift in (32, 0))
    expected = (-2 * radius.log()).sqrt() * (2 * torch.pi * angle).sin()

    found = torch.randn(20_000, device="cuda", generator=seeded())

    assert (found.cpu() - expected).abs().max() < 2e-6


@pytest.mark.parametrize(("n", "bits"), [(10, 9), (1000, 23), (25_000, 32), (40_000, 33)])
def test_randperm_sorts_by_the_low_bits_of_random_keys(n, bits):
    most = 2**31 if bits <= 32 else 2**63
    keys = torch.randint(-most, most - 1, (n,), device="cuda", generator=seeded())
    if bits != 32:
        keys &= 2**bits - 1

    order = torch.randperm(n, device="cuda", generator=seeded())

    assert torch.equal(keys[order], keys.sort().values)
    assert len(order.unique()) == n


def test_randperm_shuffles_equal_keys():
    generator = seeded()
    tied_orders = set()
    for _ in range(300):
        keys = torch.randint(-(2**31), 2**31 - 1, (2,), device="cuda", generator=generator.clone_state()) & 31
        order = torch.randperm(2, device="cuda", generator=generator)
        if keys[0] == keys[1]:
            tied_orders.add(tuple(order.tolist()))
    assert tied_orders == {(0, 1), (1, 0)}


def test_multinomial_looks_up_a_uniform_value_in_each_rows_sums():
    weights = torch.tensor([[0.0, 1, 0, 3, 4, 0], [2, 2, 0, 0, 0, 4]], device="cuda")
    uniform = torch.rand(2, 128, device="cuda", generator=seeded())[:, :50].contiguous()
    found = weights.multinomial(50, replacement=True, generator=seeded())
    assert torch.equal(found, torch.searchsorted(weights.cumsum(1) / 8, uniform))


@pytest.mark.parametrize("inplace", [False, True])
def test_rrelu_draws_a_slope_for_every_element(inplace):
    x = torch.linspace(-1, 1, 30, device="cuda", requires_grad=True)
    torch.manual_seed(3)
    slopes = torch.where(x <= 0, torch.rand(30, device="cuda", generator=seeded()) * 0.25 + 0.5, 1)

    y = F.rrelu(x.clone(), 0.5, 0.75, training=True, inplace=inplace)

    torch.testing.assert_close((y, *torch.autograd.grad(y.sum(), x)), (x * slopes, slopes))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64], ids=str)
@pytest.mark.parametrize(
    ("draw", "parameter", "mean", "variance"),
    [
        (torch._standard_gamma, 0.5, 0.5, 0.5),
        (torch._standard_gamma, 7, 7, 7),
        (torch.poisson, 3, 3, 3),
        (torch.poisson, 100, 100, 100),
        (lambda count: torch.binomial(count, torch.full_like(count, 0.25)), 8, 2, 1.5),
        (lambda count: torch.binomial(count, torch.full_like(count, 0.25)), 400, 100, 75),
    ],
)
def test_a_sampler_has_its_distributions_moments(draw, parameter, mean, variance, dtype):
    torch.manual_seed(3)
    samples = draw(full(parameter, size=10_000, dtype=dtype))
    assert samples.dtype == dtype
    assert samples.double().mean().item() == pytest.approx(mean, abs=0.04 * variance**0.5)
    assert samples.double().var().item() == pytest.approx(variance, rel=0.15)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: full(1, dtype=torch.int64).normal_(), "\"normal_kernel_cuda\" not implemented for 'Long'"),
        (lambda: F.dropout(full(1, dtype=torch.int64)), '"fused_dropout" not implemented'),
        (lambda: full(1).uniform_(2, 1), "uniform_ expects to return a"),
        (lambda: full(1, size=1).expand(3).normal_(), "more than one element of the written-to tensor"),
        (lambda: torch.randperm(3000, dtype=torch.float16, device="cuda"), "cannot be greater than 2049"),
        (lambda: torch.randperm(1, device="cuda", generator=torch.Generator()), "but found 'cpu'"),
        (lambda: torch.randperm(1, generator=seeded()), "Expected a 'cpu' device type for generator"),
        (lambda: seeded().set_offset(6), "offset must be a multiple of 4"),
        (lambda: seeded().set_state(torch.get_rng_state()), "RNG state is wrong size"),
        (lambda: seeded().graphsafe_set_state(torch.Generator()), "Expected a CUDA Generator"),
    ],
)
def test_it_refuses_what_cuda_does(draw, message):
    with pytest.raises(RuntimeError, match=message):
        draw()


def test_a_misplaced_generator_is_no_error_where_nothing_is_drawn():
    assert torch.randperm(0, device="cuda", generator=torch.Generator()).shape == (0,)
    assert torch.randperm(0, generator=seeded()).shape == (0,)


def test_the_state_is_the_seed_and_the_offset():
    generator = seeded(2**63 + 5)
    torch.rand(3, device="cuda", generator=generator)
    state = generator.get_state()
    assert struct.unpack("=QQ", bytes(state.tolist())) == (2**63 + 5, 4)
    assert torch.equal(pickle.loads(pickle.dumps(generator)).get_state(), state)
    assert generator.set_state(state[:8]).get_offset() == 0


def test_a_state_can_be_shared_or_copied():
    generator = seeded()
    shared, copied = generator.graphsafe_get_state(), generator.clone_state()
    torch.rand(3, device="cuda", generator=generator)
    assert (shared.get_offset(), copied.get_offset()) == (4, 0)
    generator.graphsafe_set_state(copied)
    torch.bernoulli(full(0.5), generator=generator)
    assert (shared.get_offset(), copied.get_offset()) == (4, 12)


@pytest.mark.skipif(RELEASE < (2, 14), reason="Generator.philox_state came with torch 2.14")
def test_a_kernel_from_outside_torch_can_reserve_words():
    generator = seeded()
    generator.set_offset(8)
    assert [part.item() for part in generator.philox_state(5)] == [3, 8, 0]
    assert generator.get_offset() == 16


def test_an_extensions_cpu_kernel_draws_by_the_devices_seed():
    library = torch.library.Library("harness_test_random", "DEF")
    library.define("noise(Tensor x, Generator? generator=None) -> Tensor")
    library.impl("noise", lambda x, generator=None: torch.rand(x.shape, generator=generator), "CPU")
    noise = torch.ops.harness_test_random.noise.default
    library.impl(
        "noise", partial(cuda_startup.installed().kernel.run_any, noise), "CUDA"
    )  # a compiled one's cover
    torch.manual_seed(3)

    first, second = noise(full(0)), noise(full(0))

    assert first.is_cuda
    assert not torch.equal(first, second)
    assert torch.equal(noise(full(0), seeded()), first)
