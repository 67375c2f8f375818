"""CUDA's rules for mixing devices. On a machine with a GPU the same rows run on it."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from accel_harness import requires

pytestmark = requires(backend=["sim", "cuda"])


def vector(device="cpu"):
    return torch.tensor([1.0, 2.0, 3.0], device=device)


def matrix(device="cpu"):
    return torch.arange(9.0, device=device).view(3, 3)


def scalar(device="cpu"):
    return torch.tensor(2.0, device=device)


def index(device="cpu"):
    return torch.tensor([2, 0, 1], device=device)


def mask(device="cpu"):
    return torch.tensor([True, False, True], device=device)


def assign(target, key, value):
    target[key] = value
    return target


def ctc(device, targets_on, lengths_on):
    log_probs = torch.arange(20.0, device=device).view(5, 1, 4).log_softmax(2).requires_grad_()
    targets = torch.tensor([[1, 2]], device=targets_on)
    lengths = torch.tensor([5], device=lengths_on), torch.tensor([2], device=lengths_on)
    return torch.autograd.grad(F.ctc_loss(log_probs, targets, *lengths), log_probs)[0]


def foreach_copy(target, source):
    torch._foreach_copy_([target], [source])
    return target


def fused_adam(device):
    weight = nn.Parameter(vector(device))
    weight.grad = vector(device)
    torch.optim.Adam([weight], lr=torch.tensor(0.1), fused=True).step()
    return weight


def packed(device, lengths_on="cpu"):
    return pack_padded_sequence(matrix(device), torch.tensor([3, 2, 1], device=lengths_on))


ON_THE_DEVICE = {
    "add a CPU scalar": lambda d: vector(d) + scalar(),
    "CPU scalar first": lambda d: scalar() / vector(d),
    "add_ a CPU scalar": lambda d: vector(d).add_(scalar()),
    "two scalars": lambda d: scalar() * scalar(d),
    "compare with a CPU scalar": lambda d: vector(d) > scalar(),
    "power of a CPU scalar": lambda d: scalar() ** vector(d),
    "maximum with a CPU scalar": lambda d: torch.maximum(vector(d), scalar()),
    "floor_divide by a CPU scalar": lambda d: vector(d) // scalar(),
    "remainder of a number": lambda d: 5 % vector(d) % 2,
    "lerp by a CPU scalar": lambda d: vector(d).lerp(vector(d) * 2, scalar()),
    "foreach with a CPU scalar": lambda d: torch._foreach_mul([vector(d)], scalar())[0],
    "copy_ in": lambda d: torch.zeros(3, device=d).copy_(vector()),
    "to": lambda d: vector().to(d),
    "foreach copy in": lambda d: foreach_copy(torch.zeros(3, device=d), vector()),
    "slice assignment": lambda d: assign(matrix(d), slice(None), vector()),
    "CPU index": lambda d: vector(d)[index()],
    "CPU mask": lambda d: vector(d)[mask()],
    "list index": lambda d: assign(matrix(d), [0, 2], 5.0)[[1, 2]],
    "indices on both": lambda d: matrix(d)[index(), index(d)],
    "index_put_ at a CPU index": lambda d: vector(d).index_put_((index(),), vector(d)),
    "index_put_ a CPU scalar": lambda d: vector(d).index_put_((index(d),), scalar()),
    "one CPU element under a mask": lambda d: vector(d).index_put_((mask(d),), torch.ones(1)),
    "fill_": lambda d: vector(d).fill_(scalar()),
    "masked_fill": lambda d: vector(d).masked_fill(mask(d), scalar()),
    "index_fill": lambda d: vector(d).index_fill(0, index(d), scalar()),
    "where with CPU values": lambda d: torch.where(mask(d), scalar(), scalar() + 1),
    "where with a CPU condition": lambda d: torch.where(torch.tensor(True), vector(d), scalar()),
    "addcmul tensor2": lambda d: torch.addcmul(vector(d), vector(d), scalar()),
    "bernoulli_ with CPU odds": lambda d: vector(d).bernoulli_(mask().float()),
    "ctc_loss, all on the CPU": lambda d: ctc(d, "cpu", "cpu"),
    "ctc_loss, CPU lengths": lambda d: ctc(d, d, "cpu"),
    "ctc_loss, device lengths": lambda d: ctc(d, d, d),
    "view_as": lambda d: matrix(d).view_as(torch.ones(9)),
    "expand_as": lambda d: vector(d).expand_as(matrix()),
    "like a CPU tensor": lambda d: torch.ones_like(vector(), device=d),
    "fused Adam with a CPU rate": fused_adam,
    "CPU lengths": lambda d: pad_packed_sequence(packed(d))[0],
    "tensor_split at CPU indices": lambda d: vector(d).tensor_split(torch.tensor([1]))[1],
}

ON_THE_CPU = {
    "copy_ out": lambda d: torch.zeros(3).copy_(vector(d)),
    "cpu": lambda d: vector(d).cpu(),
    "non-blocking": lambda d: torch.ones_like(vector(d).to("cpu", non_blocking=True)),
    "foreach copy out": lambda d: foreach_copy(torch.zeros(3), vector(d)),
    "slice assignment": lambda d: assign(matrix(), slice(None), vector(d)),
    "index_put_ a device scalar": lambda d: vector().index_put_((index(),), scalar(d)),
    "assignment at a device index": lambda d: assign(vector(), index(d), vector()),
    "fill_ with a device scalar": lambda d: vector().fill_(scalar(d)),
    "integer index": lambda d: vector()[torch.tensor(1, device=d)],
    "item": lambda d: torch.tensor(scalar(d).item()),
    "tolist": lambda d: torch.tensor(vector(d).tolist()),
    "float": lambda d: torch.tensor(float(scalar(d))),
    "batch_sizes": lambda d: packed(d).batch_sizes,
    "new_zeros": lambda d: vector(d).new_zeros(2, device="cpu"),
    "gradient of a CPU scalar": lambda d: torch.autograd.grad(
        (vector(d) * (s := scalar().requires_grad_())).sum(), s
    )[0],
}

MIXED = {
    "add": lambda d: vector(d) + vector(),
    "add one element": lambda d: vector(d) + torch.ones(1),
    "device scalar, CPU vector": lambda d: scalar(d) + vector(),
    "add_ into a CPU scalar": lambda d: scalar().add_(scalar(d)),
    "out on the CPU": lambda d: torch.add(vector(d), 1, out=vector()),
    "foreach": lambda d: torch._foreach_add([vector(d)], [vector()]),
    "assign a CPU vector": lambda d: assign(vector(d), index(d), vector()),
    "assign one CPU element": lambda d: vector(d).index_put_((index(d),), torch.ones(1)),
    "cat": lambda d: torch.cat([vector(d), vector()]),
    "stack scalars": lambda d: torch.stack([scalar(d), scalar()]),
    "mm": lambda d: matrix(d) @ matrix(),
    "bmm": lambda d: torch.bmm(matrix(d)[None], matrix()[None]),
    "addmm": lambda d: torch.addmm(scalar(), matrix(d), matrix(d)),
    "dot": lambda d: torch.dot(vector(d), vector()),
    "equal": lambda d: torch.equal(scalar(d), scalar()),
    "isin": lambda d: torch.isin(vector(d), vector()),
    "searchsorted": lambda d: torch.searchsorted(vector(d), vector()),
    "bucketize": lambda d: torch.bucketize(vector(d), vector()),
    "nll_loss target": lambda d: F.nll_loss(matrix(d), index()),
    "cross_entropy weight": lambda d: F.cross_entropy(matrix(d), index(d), vector()),
    "layer_norm": lambda d: nn.LayerNorm(3)(matrix(d)),
    "batch_norm": lambda d: nn.BatchNorm1d(3)(matrix(d)),
    "group_norm": lambda d: nn.GroupNorm(1, 3)(matrix(d)),
    "linear": lambda d: nn.Linear(3, 3)(matrix(d)),
    "convolution": lambda d: nn.Conv1d(3, 3, 1)(matrix(d)),
    "embedding": lambda d: nn.Embedding(3, 3).to(d)(index()),
    "index_select": lambda d: vector(d).index_select(0, index()),
    "gather": lambda d: vector(d).gather(0, index()),
    "scatter": lambda d: vector(d).scatter(0, index(), vector(d)),
    "index_add": lambda d: vector(d).index_add(0, index(), vector(d)),
    "index_copy": lambda d: vector(d).index_copy(0, index(), vector(d)),
    "take": lambda d: vector(d).take(index()),
    "masked_select": lambda d: vector(d).masked_select(mask()),
    "clamp to a CPU scalar": lambda d: vector(d).clamp(min=scalar()),
    "nextafter a CPU scalar": lambda d: vector(d).nextafter(scalar()),
    "masked_fill with a CPU mask": lambda d: vector(d).masked_fill(mask(), 0),
    "masked_fill on the CPU": lambda d: vector().masked_fill(mask(), scalar(d)),
    "where with a CPU mask": lambda d: torch.where(mask(), vector(d), vector(d)),
    "where with CPU values": lambda d: torch.where(mask(d), vector(d), vector()),
}

OTHER_ERRORS = {
    "addcmul tensor1": (lambda d: torch.addcmul(vector(d), scalar(), vector(d)), "(?i)cpu"),
    "two CPU scalars": (lambda d: torch.add(scalar(), scalar(), out=scalar(d)), "(?i)cpu"),
    "device index": (lambda d: vector()[index(d)], "indices should be either on cpu or on the same device"),
    "device mask": (lambda d: vector()[mask(d)], "indices should be either on cpu or on the same device"),
    "CPU generator": (
        lambda d: torch.rand(1, device=d, generator=torch.Generator()),
        "generator but found 'cpu'",
    ),
    "device generator": (
        lambda d: torch.rand(1, generator=torch.Generator(d)),
        "Expected a 'cpu' device type",
    ),
    "lengths": (lambda d: packed(d, lengths_on=d), "'lengths' argument should be a 1D CPU int64 tensor"),
    "batch_sizes": (lambda d: PackedSequence(vector(d), index(d)), "batch_sizes should always be on CPU"),
    "tensor_split": (lambda d: vector(d).tensor_split(index(d)), "to be on cpu"),
    "numpy": (lambda d: vector(d).numpy(), r"Use Tensor.cpu\(\)"),
    "set_rng_state": (lambda d: torch.set_rng_state(torch.get_rng_state().to(d)), "torch.ByteTensor"),
    "recurrent layer": (lambda d: nn.GRU(3, 3)(matrix(d)), "not at the same device"),
    "pinned": (lambda d: torch.ones(1, device=d, pin_memory=True), "Only dense CPU tensors can be pinned"),
    "no such device": (lambda d: torch.ones(1, device=f"{d.type}:99"), "invalid device ordinal"),
}


@pytest.mark.parametrize("row", ON_THE_DEVICE)
def test_legal_with_the_result_on_the_device(row, device):
    result = ON_THE_DEVICE[row](device)
    assert result.device == device
    torch.testing.assert_close(result.cpu(), ON_THE_DEVICE[row]("cpu"))


@pytest.mark.parametrize("row", ON_THE_CPU)
def test_legal_with_the_result_on_the_cpu(row, device):
    torch.testing.assert_close(ON_THE_CPU[row](device), ON_THE_CPU[row]("cpu"))


@pytest.mark.parametrize("row", MIXED)
def test_mixed_devices_raise(row, device):
    MIXED[row]("cpu")
    with pytest.raises(RuntimeError, match=r"same device|should be the same"):
        MIXED[row](device)


@pytest.mark.parametrize("row", OTHER_ERRORS)
def test_other_misplacements_raise(row, device):
    call, message = OTHER_ERRORS[row]
    if row == "numpy":
        pytest.importorskip("numpy")
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        call(device)


def test_a_tensor_that_is_not_a_buffer_is_left_behind(device):
    class Shift(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("moved", vector())
            self.left = vector()

    module = Shift().to(device)
    assert (vector(device) + module.moved).device == device
    with pytest.raises(RuntimeError, match="same device"):
        vector(device) + module.left


def test_a_gradient_on_the_wrong_device_raises(device):
    class Careless(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad * torch.full((3,), 2.0)

    with pytest.raises(RuntimeError, match="same device"):
        Careless.apply(vector(device).requires_grad_()).sum().backward()
