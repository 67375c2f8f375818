"""`perturb = true`. Where CUDA may give any of several outcomes, a real GPU only has to give one of them."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812

from accel_harness import requires
from support.cuda_rules import float32_error, is_simulated, ones

pytestmark = [requires(backend="cuda"), pytest.mark.new_process(perturb=True)]


@requires(backend="simcuda")  # a GPU may or may not
def test_even_small_operands_round_to_tf32():
    shapes = (2, 3, 8, 8), (3, 3, 3, 3)
    assert 1e-5 < float32_error(F.conv2d, *shapes) < 5e-3
    torch.backends.cuda.matmul.allow_tf32 = True
    assert 1e-5 < float32_error(torch.mm, (9, 9), (9, 9)) < 5e-3


@requires(capability="8.0")
def test_recurrent_layers_round_to_tf32_unless_told_not_to():
    def lstm(x, *weights):
        state = x.new_zeros(1, 64, 64)
        return torch.lstm(x * 8, (state, state), weights, False, 1, 0.0, False, False, False)[0]

    shapes = (4, 64, 64), (256, 64), (256, 64)
    assert 2e-5 < float32_error(lstm, *shapes) < 5e-3
    torch.backends.cudnn.allow_tf32 = False
    assert float32_error(lstm, *shapes) < 1e-5


def test_vectors_may_have_either_sign():
    x = torch.randn(4, 4, generator=torch.Generator().manual_seed(0))
    left, values, right = torch.linalg.svd(x.cuda())
    torch.testing.assert_close(left * values @ right, x.cuda())
    vectors = torch.linalg.eigh((x + x.T).cuda()).eigenvectors.cpu()
    torch.testing.assert_close(vectors.abs(), torch.linalg.eigh(x + x.T).eigenvectors.abs())
    if is_simulated():
        assert not torch.allclose(left.cpu(), torch.linalg.svd(x).U)
        assert not torch.allclose(vectors, torch.linalg.eigh(x + x.T).eigenvectors)


def test_ties_may_come_in_any_order():
    x = torch.tensor([1.0, 0, 1, 0, 1, 2])
    for pick in (torch.sort, torch.mode, lambda x: x.topk(3), lambda x: x.kthvalue(1), lambda x: x.median(0)):
        values, indices = pick(x.cuda())
        assert torch.equal(values.cpu(), pick(x).values)
        assert torch.equal(x[indices.cpu()], values.cpu())
        if is_simulated():
            assert not torch.equal(indices.cpu(), pick(x).indices)


def test_ties_are_swapped_only_within_their_own_row():
    x = torch.randint(3, (4, 5, 6), generator=torch.Generator().manual_seed(0)).cuda()
    for dim in (0, 1, -1):
        values, indices = x.sort(dim, descending=True)
        assert torch.equal(x.gather(dim, indices), values)
        assert torch.equal(indices.sort(dim).values, torch.zeros_like(x).argsort(dim=dim, stable=True))
        values, indices = x.median(dim)
        assert torch.equal(x.gather(dim, indices.unsqueeze(dim)).squeeze(dim), values)


def test_an_unsorted_topk_may_be_in_any_order():
    values = torch.arange(8.0, device="cuda").topk(2, sorted=False).values.tolist()
    assert sorted(values) == [6, 7]
    if is_simulated():
        assert values != torch.arange(8.0).topk(2, sorted=False).values.tolist()


def test_the_fix_is_a_stable_sort_or_argmax():
    x = torch.tensor([1.0, 0, 1, 0], device="cuda")
    assert x.argsort(stable=True).tolist() == [1, 3, 0, 2]
    assert (x.argmax(), x.min(0).indices) == (0, 1)


# Each writes the values 0 to 99, at the places `slots`.
WRITES = {
    "assignment": lambda x, slots, values: x.index_put_((slots,), values),
    "scatter": lambda x, slots, values: x.scatter(0, slots, values),
    "index_copy": lambda x, slots, values: x.index_copy_(0, slots, values),
    "put": lambda x, slots, values: x.put(slots, values),
}


@pytest.mark.parametrize("name", WRITES)
def test_any_of_several_writes_may_stay(name):
    values = torch.arange(100, device="cuda")
    written = WRITES[name](values.new_full((3,), -1), values % 2, values).tolist()
    assert (written[0] % 2, written[1] % 2, written[2]) == (0, 1, -1)
    if is_simulated():
        assert written[0] != 98
        assert WRITES[name](values.new_full((3,), -1), values % 2, values).tolist() != written


def test_the_fix_is_a_reduction_or_deterministic_mode():
    values = torch.arange(100, device="cuda")
    assert values.new_zeros(2).scatter_reduce(0, values % 2, values, "amax").tolist() == [98, 99]
    torch.set_deterministic_debug_mode("error")
    assert values.new_zeros(2).index_put((values % 2,), values).tolist() == [98, 99]


@pytest.mark.parametrize("name", ["index_add", "scatter_add"])
def test_floats_may_be_added_in_any_order(name):
    values = torch.randn(1000, generator=torch.Generator().manual_seed(0))
    slots = torch.arange(1000) % 4
    add = getattr(torch, name)
    on_cpu = add(torch.zeros(4), 0, slots, values)
    on_cuda = add(torch.zeros(4).cuda(), 0, slots.cuda(), values.cuda()).cpu()
    torch.testing.assert_close(on_cuda, on_cpu, atol=1e-3, rtol=0)
    assert not torch.equal(on_cuda, on_cpu)
    again = add(torch.zeros(4).cuda(), 0, slots.cuda(), values.cuda()).cpu()
    if is_simulated():
        assert not torch.equal(again, on_cuda)


def test_empty_is_not_zeros():
    makers = [
        lambda x: torch.empty(512, device="cuda"),
        lambda x: torch.empty_like(x),
        lambda x: x.new_empty(512),
        lambda x: x.new(512),
        lambda x: x.new_empty(0).resize_(512),
    ]
    for make in makers:
        like = ones(512)
        ones(512).fill_(torch.nan)  # a real GPU hands out this memory again
        assert make(like).isnan().all()
    assert not torch.zeros(512, device="cuda").any()
