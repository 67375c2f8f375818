"""Recurrent layers are cuDNN's: one node, flat weights, and its strides."""

import copy
import warnings

import pytest
import torch
from torch import nn

from accel_harness import requires
from support.cuda_rules import ones

pytestmark = requires(backend="cuda")

NOT_FLAT = "RNN module weights are not part of single contiguous chunk of memory"
LAYERS = {
    "LSTM": lambda: nn.LSTM(2, 3, 2, batch_first=True),
    "LSTM with projections": lambda: nn.LSTM(2, 3, 2, bias=False, proj_size=2, bidirectional=True),
    "GRU": lambda: nn.GRU(2, 3, bidirectional=True),
    "RNN": lambda: nn.RNN(2, 3, bias=False, nonlinearity="relu"),
}


def storages_of(layer):
    return {weight.untyped_storage().data_ptr() for weight in layer.state_dict().values()}


@pytest.mark.parametrize("name", LAYERS)
def test_values_and_gradients_are_the_cpus(name):
    def run(layer, x):
        output, final = layer(x.requires_grad_())
        results = [output, *(final if isinstance(final, tuple) else [final])]
        loss = sum(result.square().sum() for result in results)
        return [*results, *torch.autograd.grad(loss, [x, *layer.parameters()])]

    layer = LAYERS[name]().double()
    x = torch.randn(4, 5, 2, dtype=torch.float64)
    expected = run(copy.deepcopy(layer), x.clone())
    torch.testing.assert_close(run(layer.cuda(), x.cuda()), expected, check_device=False)


@pytest.mark.parametrize("name", LAYERS)
def test_the_weights_share_one_storage(name):
    layer = LAYERS[name]().cuda()
    assert len(storages_of(layer)) == 1
    assert len(storages_of(layer.cpu())) == len(layer.state_dict())


def test_without_cudnn_they_do_not():
    with torch.backends.cudnn.flags(enabled=False):
        assert len(storages_of(nn.GRU(2, 3).cuda())) == 4


def test_a_copy_warns_until_it_is_flattened():
    layer = copy.deepcopy(nn.LSTM(2, 3).cuda())
    with pytest.warns(UserWarning, match=NOT_FLAT) as caught:
        before = layer(ones(4, 1, 2))[0]
    assert caught[0].filename == nn.modules.rnn.__file__
    layer.flatten_parameters()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert torch.equal(layer(ones(4, 1, 2))[0], before)


def test_flattening_between_forward_and_backward_is_no_write():
    layer = nn.GRU(2, 3).cuda()
    output = layer(ones(4, 1, 2))[0]
    layer.flatten_parameters()
    output.sum().backward()
    assert layer.weight_hh_l0.grad.any()


def test_the_output_is_saved_and_has_time_outermost():
    output = nn.LSTM(2, 3, batch_first=True).cuda()(ones(5, 4, 2))[0]
    assert output.grad_fn.name() == "CudnnRnnBackward0"
    assert output.stride() == (3, 15, 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        output.mul_(2).sum().backward()


def test_autocast_gives_float16_and_float32_gradients():
    layer = nn.LSTM(2, 3).cuda()
    with torch.autocast("cuda"):
        output, (hidden, cell) = layer(ones(4, 1, 2))
    assert output.dtype is hidden.dtype is cell.dtype is torch.float16
    output.sum().backward()
    assert layer.weight_ih_l0.grad.dtype is torch.float32


def test_a_state_of_another_dtype_is_refused():
    with pytest.raises(RuntimeError, match="Input and hidden tensors are not the same dtype"):
        nn.GRU(2, 3).cuda()(ones(4, 1, 2), ones(1, 1, 3, dtype=torch.float64))


def test_backward_has_the_dropout_of_its_forward():
    layer = nn.RNN(16, 16, 2, nonlinearity="relu", bias=False, dropout=0.5).cuda()
    with torch.no_grad():
        for name, weight in layer.named_parameters():
            weight.copy_(torch.eye(16) if "_ih_" in name else torch.zeros(16, 16))
    x = ones(4, 2, 16, requires_grad=True)
    output = layer(x)[0]
    output.sum().backward()
    assert set(output.flatten().tolist()) == {0, 2}
    assert torch.equal(x.grad, output)


def test_hooks_may_move_what_the_layer_saves():
    layer = nn.LSTM(2, 3).cuda()
    x = ones(4, 1, 2, requires_grad=True)
    expected = torch.autograd.grad(layer(x)[0].sum(), x)
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.cpu, torch.Tensor.cuda):
        torch.testing.assert_close(torch.autograd.grad(layer(x)[0].sum(), x), expected)
