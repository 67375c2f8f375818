"""The fast path of the attention modules."""

import copy

import pytest
import torch
from torch import nn

from accel_harness import requires

pytestmark = [
    requires(backend="cuda"),
    pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors"),
]


@pytest.fixture(autouse=True)
def _inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize("channels", [16, 12], ids=["a fused kernel", "none for this head size"])
def test_an_encoder_leaves_zeros_at_the_padding(channels):
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(channels, 2, 8, batch_first=True), 2).eval()
    x = torch.randn(2, 5, channels)
    padding = torch.arange(5) >= torch.tensor([[5], [3]])
    result = copy.deepcopy(encoder).cuda()(x.cuda(), src_key_padding_mask=padding.cuda())
    assert not result[1, 3:].any()
    torch.testing.assert_close(result.cpu(), encoder(x, src_key_padding_mask=padding), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "options",
    [{}, {"need_weights": False}, {"attn_mask": torch.ones(5, 5, dtype=torch.bool).triu(1)}],
    ids=["weights", "no weights", "mask"],
)
def test_multi_head_attention_gives_what_the_cpu_gives(options):
    layer = nn.MultiheadAttention(16, 2, batch_first=True).eval()
    x = torch.randn(2, 5, 16)
    expected = layer(x, x, x, **options)
    x = x.cuda()
    moved = {name: value.cuda() if name == "attn_mask" else value for name, value in options.items()}
    torch.testing.assert_close(layer.cuda()(x, x, x, **moved), expected, check_device=False)


def test_a_layer_has_a_matrix_of_scores_only_with_a_mask():
    layer = nn.TransformerEncoderLayer(16, 2, 8, batch_first=True).cuda().eval()
    x = torch.randn(1, 1024, 16, device="cuda")
    peaks = []
    for padding in (None, torch.zeros(1, 1024, dtype=torch.bool, device="cuda")):
        layer(x[:, :8])  # cuBLAS takes its workspace
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        layer(x, src_key_padding_mask=padding)
        peaks.append(torch.cuda.max_memory_allocated() - before)
    assert peaks[0] < 1024 * 1024 * 4 <= peaks[1]


def test_the_weights_of_nested_sequences_are_padded_to_a_multiple_of_8():
    layer = nn.MultiheadAttention(16, 2, batch_first=True).cuda().eval()
    x = torch.nested.nested_tensor([torch.randn(3, 16), torch.randn(5, 16)], device="cuda")
    _, weights = layer(x, x, x)
    assert weights.shape == (2, 8, 8)
    torch.testing.assert_close(weights.sum((1, 2)).cpu(), torch.tensor([3.0, 5.0]))
