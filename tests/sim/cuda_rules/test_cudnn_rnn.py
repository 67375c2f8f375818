"""What cuDNN's recurrent layers cannot do."""

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad

from accel_harness import requires
from support.cuda_rules import ones, refused

pytestmark = requires(backend="cuda")

LAYERS = {
    "LSTM": lambda: nn.LSTM(2, 3),
    "GRU": lambda: nn.GRU(2, 3, bidirectional=True),
    "RNN": lambda: nn.RNN(2, 3, nonlinearity="relu", batch_first=True),
    "LSTM with dropout": lambda: nn.LSTM(2, 3, num_layers=2, dropout=0.1),
}


@pytest.fixture(params=LAYERS)
def layer(request):
    return LAYERS[request.param]().cuda()


@pytest.fixture
def x():
    return ones(4, 2, 2, requires_grad=True)


def without_cudnn():
    return torch.backends.cudnn.flags(enabled=False)


def gradient_penalty(layer, x):
    (slope,) = torch.autograd.grad(layer(x)[0].square().sum(), x, create_graph=True)
    return slope.square().sum()


def test_backward_in_eval_mode_is_refused(layer, x):
    loss = layer.eval()(x)[0].sum()
    layer.train()  # too late
    with refused("cudnn RNN backward can only be called in training mode"):
        loss.backward()


def test_it_is_refused_through_a_packed_sequence_and_the_final_state(x):
    packed = nn.utils.rnn.pack_padded_sequence(x, [4, 2])
    _, (state, _) = nn.LSTM(2, 3).cuda().eval()(packed)
    with refused("can only be called in training mode"):
        state.sum().backward()


def test_it_is_refused_through_a_frozen_layer_under_autocast(x):
    frozen = nn.GRU(2, 3).cuda().eval().requires_grad_(False)
    with torch.autocast("cuda"):
        loss = frozen(x)[0].sum()
    with refused("can only be called in training mode"):
        loss.backward()


def test_the_fix_is_training_mode_or_no_cudnn(layer, x):
    layer.train()(x)[0].sum().backward()
    with without_cudnn():
        loss = layer.eval()(x)[0].sum()
    assert torch.autograd.grad(loss, x)[0].shape == x.shape


def test_eval_mode_is_fine_where_no_gradient_passes(layer, x):
    scale = ones(1, requires_grad=True)
    features = layer.eval()(x)[0]
    assert torch.autograd.grad((features * scale).sum(), scale)[0] == features.sum()


def test_a_second_derivative_is_refused(layer, x):
    penalty = gradient_penalty(layer, x)
    with pytest.raises(NotImplementedError, match="Double backwards is not supported for CuDNN RNNs"):
        penalty.backward()


def test_a_second_derivative_works_without_cudnn(layer, x, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "enabled", False)
    gradient_penalty(layer, x).backward()
    assert x.grad.isfinite().all()


def test_a_cell_is_no_layer_of_cudnn(x):
    cell = nn.LSTMCell(2, 3).cuda().eval()
    gradient_penalty(cell, x[0]).backward()
    assert x.grad.isfinite().all()


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")  # torch's own, as forward mode is loaded
def test_forward_mode_is_refused():
    layer = nn.RNN(2, 3).cuda()
    with forward_ad.dual_level():
        x = forward_ad.make_dual(ones(4, 2, 2), ones(4, 2, 2))
        with pytest.raises(NotImplementedError, match="Trying to use forward AD with _cudnn_rnn"):
            layer(x)
        with without_cudnn():
            assert forward_ad.unpack_dual(layer(x)[0]).tangent is not None


@pytest.mark.parametrize("name", ["hx", "cx"])
def test_an_initial_state_must_be_contiguous(x, name):
    layer = nn.LSTM(2, 3).cuda()
    states = {"hx": ones(1, 2, 3), "cx": ones(1, 2, 3), name: ones(1, 1, 3).expand(1, 2, 3)}
    with refused(f"rnn: {name} is not contiguous"):
        layer(x, tuple(states.values()))
    assert layer(x, tuple(state.contiguous() for state in states.values()))[0].shape == (4, 2, 3)


def test_a_transform_of_torch_func_needs_cudnn_off():
    layer = nn.RNN(2, 3).cuda()
    gradient = torch.func.grad(lambda x: layer(x)[0].sum())
    with refused("Cannot access (storage|data pointer)"):
        gradient(ones(4, 2, 2))
    with without_cudnn():
        assert gradient(ones(4, 2, 2)).any()
