"""Nested and sparse tensors."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch.nn.attention import SDPBackend, sdpa_kernel

from accel_harness import requires
from accel_harness.incidents import Kind
from support.cuda_rules import ones, refused
from support.incidents import meets_limit, noted

pytestmark = [requires(backend="cuda"), pytest.mark.filterwarnings("ignore:The PyTorch API of nested")]


def sequences(device, **options):
    generator = torch.Generator().manual_seed(0)
    parts = [torch.randn(length, 8, generator=generator) for length in (2, 5, 3)]
    return torch.nested.nested_tensor(parts, device=device, **options)


CALLS = {
    "arithmetic": lambda x: (x * 2 + x).relu(),
    "in place": lambda x: x.clone().mul_(3),
    "linear": lambda x: F.linear(x, torch.ones(4, 8, device=x.device)),
    "layer norm": lambda x: F.layer_norm(
        x, [8], torch.ones(8, device=x.device), torch.ones(8, device=x.device)
    ),
    "product": lambda x: x.transpose(1, 2).bmm(x),
    "softmax": lambda x: x.softmax(-1),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_nested_tensor_gives_the_cpus_values_and_gradients(call):
    results = {}
    for device in ("cpu", "cuda"):
        x = sequences(device, requires_grad=True)
        with torch.set_grad_enabled(call is not CALLS["in place"]):
            padded = call(x).to_padded_tensor(0.0)
        results[device] = [padded]
        if padded.requires_grad:
            padded.square().sum().backward()
            results[device].append(x.grad.to_padded_tensor(0.0))
    torch.testing.assert_close(results["cuda"], [each.cuda() for each in results["cpu"]])


def test_a_part_of_a_nested_tensor_is_a_view():
    x = sequences("cpu").cuda()
    x[1].fill_(7)
    assert x.cpu().unbind()[1].unique().tolist() == [7]


def test_a_nested_tensor_may_not_meet_a_cpu_tensor():
    with refused("same device"):
        F.linear(sequences("cuda"), torch.ones(4, 8))


def test_a_fused_kernel_attends_within_each_sequence():
    x = sequences("cuda").reshape(3, -1, 1, 8).transpose(1, 2)
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        result = F.scaled_dot_product_attention(x, x, x)
    for part, actual in zip(x.unbind(), result.unbind(), strict=True):
        torch.testing.assert_close(actual.cpu(), F.scaled_dot_product_attention(*[part.cpu()] * 3))


def test_an_op_that_cuda_lacks_too_is_an_error_and_no_limit():
    with (
        noted(Kind.LIMIT) as limits,
        pytest.raises(NotImplementedError, match="Could not run 'aten::_values'"),
    ):
        ones(2)._values()
    assert limits == []


def test_a_sparse_softmax_is_the_cpus():
    x = torch.eye(3).flip(0).add(torch.eye(3)).to_sparse()
    result = torch.sparse.softmax(x.cuda(), 1)
    torch.testing.assert_close(result.to_dense().cpu(), torch.sparse.softmax(x, 1).to_dense())


def test_sparse_tensors_add_in_half_precision():
    x = torch.eye(2, dtype=torch.float16, device="cuda").to_sparse()
    assert (x + x).to_dense().tolist() == [[2, 0], [0, 2]]


@requires(backend="simcuda")
def test_a_collective_on_a_sparse_tensor_is_a_limit_and_no_crash():
    group = torch.distributed.ProcessGroup(torch.distributed.HashStore(), 0, 1)
    with meets_limit("collectives on sparse"):
        group.allreduce([ones(2).to_sparse()])


def test_a_dense_tensor_gives_each_nested_sequence_a_row():
    x = sequences("cuda")
    rows = torch.arange(24.0, device="cuda").view(3, 1, 8)
    for op in (torch.add, torch.mul):
        torch.testing.assert_close(op(x, rows).unbind(), tuple(map(op, x.unbind(), rows)))


def test_a_sum_of_sparse_tensors_is_not_coalesced():
    x = torch.eye(3, device="cuda").to_sparse()
    total = torch.sub(x, x, alpha=3)
    assert total._values().tolist() == [1, 1, 1, -3, -3, -3]
    with pytest.raises(RuntimeError, match="uncoalesced"):
        total.indices()
    total += total  # more entries than elements
    assert total._values().tolist() == [-4, -4, -4]


@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
def test_the_indices_of_a_sparse_tensor_are_checked_on_the_device():
    def make(indices):
        options = {"is_coalesced": True, "check_invariants": True}
        return torch.sparse_coo_tensor(torch.tensor(indices).cuda(), ones(2), (2, 3), **options)

    assert make([[0, 1], [2, 0]]).to_dense().tolist() == [[0, 0, 1], [1, 0, 0]]
    with pytest.raises(RuntimeError, match="cannot set is_coalesced to true"):
        make([[1, 0], [0, 2]])


def test_a_sparse_softmax_leaves_out_what_is_not_stored():
    x = torch.tensor([[1.0, 0, 1], [0, 2, 0]], device="cuda").to_sparse()
    assert torch.sparse.softmax(x, 1).to_dense().tolist() == [[0.5, 0, 0.5], [0, 1, 0]]
