"""The fused attention kernels, against the math kernel in float64 on the CPU."""

import itertools
import math

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as attend

from accel_harness import requires

pytestmark = requires(backend="cuda", capability="8.0")

aten = torch.ops.aten
FLASH, EFFICIENT, CUDNN = (
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.CUDNN_ATTENTION,
)
each_kernel = pytest.mark.parametrize("kernel", [FLASH, EFFICIENT, CUDNN], ids=lambda kernel: kernel.name)


def operands(*shapes, dtype=torch.float16):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to("cuda", dtype).requires_grad_() for shape in shapes]


def check(fused, reference, tensors):
    """Both are functions of the tensors. Compares their results and their gradients."""
    exact = [tensor.detach().cpu().double().requires_grad_() for tensor in tensors]
    outcomes = []
    for result, inputs in ((fused(*tensors), tensors), (reference(*exact), exact)):
        slope = torch.linspace(-1, 1, result.numel()).view(result.shape).to(result)
        outcomes.append(
            [each.cpu().double() for each in (result, *torch.autograd.grad(result, inputs, slope))]
        )
    tolerance = 1e-2 if tensors[0].dtype == torch.float16 else 1e-4
    torch.testing.assert_close(*outcomes, atol=tolerance, rtol=tolerance)


def only(kernel, **options):
    def run(*tensors):
        with sdpa_kernel(kernel):
            return attend(*tensors, **options)

    return run


def by_math(query, key, value, mask=None, **options):
    return aten._scaled_dot_product_attention_math(query, key, value, mask, **options)[0]


@each_kernel
@pytest.mark.parametrize("options", [{}, {"is_causal": True, "scale": 0.3}], ids=["plain", "causal"])
def test_a_kernel_computes_attention(kernel, options):
    check(only(kernel, **options), only(SDPBackend.MATH, **options), operands(*[(2, 3, 9, 8)] * 3))


@pytest.mark.parametrize("kernel", [FLASH, CUDNN], ids=lambda kernel: kernel.name)
def test_grouped_heads(kernel):
    tensors = operands((2, 6, 5, 8), (2, 2, 7, 8), (2, 2, 7, 8))
    check(only(kernel, enable_gqa=True), only(SDPBackend.MATH, enable_gqa=True), tensors)


def test_a_bias_has_a_gradient():
    tensors = operands((2, 2, 5, 8), (2, 2, 7, 8), (2, 2, 7, 4), (2, 1, 5, 7), dtype=torch.float32)
    check(only(EFFICIENT), by_math, tensors)


def test_a_query_that_sees_no_key_gives_zeros():
    mask = torch.ones(4, 4, dtype=torch.bool).tril(-1)
    check(
        lambda *tensors: only(EFFICIENT)(*tensors, mask.cuda()),
        lambda *tensors: only(SDPBackend.MATH)(*tensors, mask),
        operands(*[(1, 2, 4, 8)] * 3, dtype=torch.float32),
    )


def test_a_row_of_the_lowest_float_is_masked_where_the_math_kernel_averages():
    x = torch.ones(1, 1, 8, 8, device="cuda")
    mask = torch.full((8, 8), torch.finfo(torch.float32).min, device="cuda")
    assert not attend(x, x, x, mask).any()
    torch.testing.assert_close(only(SDPBackend.MATH)(x, x, x, mask), x)


@pytest.mark.parametrize(("queries", "keys"), [(3, 7), (7, 3)])
def test_a_causal_mask_starts_at_the_top_left(queries, keys):
    tensors = operands((1, 2, queries, 8), *[(1, 2, keys, 8)] * 2, dtype=torch.float32)
    check(only(EFFICIENT, is_causal=True), only(SDPBackend.MATH, is_causal=True), tensors)


@pytest.mark.parametrize("shape", [(1, 1, 800, 4), (1, 3, 512, 4), (3, 2, 320, 4)], ids=str)
def test_the_efficient_kernel_drops_what_its_numbers_say_in_each_block(shape):
    def fused(*tensors):
        torch.manual_seed(7)
        return only(EFFICIENT, dropout_p=0.25, is_causal=True)(*tensors)

    numbers = torch._fill_mem_eff_dropout_mask_(torch.empty(*shape[:3], shape[2], device="cuda"), 0.25, 7, 0)
    kept = (numbers > 0.25).cpu()
    assert kept.double().mean() == pytest.approx(0.75, abs=0.01)
    causal = torch.full(shape[2:3] * 2, -math.inf).triu(1)
    check(
        fused,
        lambda query, key, value: (torch.softmax(query @ key.mT / 2 + causal, 3) * kept / 0.75) @ value,
        operands(*[shape] * 3, dtype=torch.float32),
    )


def test_the_efficient_kernels_numbers_are_those_of_the_first_thread():
    """That thread gives `rand` the first of each four words."""
    torch.manual_seed(7)
    expected = [torch.rand(1, device="cuda").item() for _ in range(20)]
    numbers = torch._fill_mem_eff_dropout_mask_(torch.empty(1, 1, 16, 5, device="cuda"), 0.5, 7, 0)
    assert numbers.flatten()[::4].tolist() == expected


@pytest.mark.parametrize("kernel", [FLASH, EFFICIENT], ids=lambda kernel: kernel.name)
def test_each_replay_of_a_graph_drops_what_a_call_would(kernel):
    x = operands((1, 2, 8, 8))[0].detach()
    run = only(kernel, dropout_p=0.5)
    torch.manual_seed(1)
    expected = [run(x, x, x), run(x, x, x)]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = run(x, x, x)
    torch.manual_seed(1)
    for each in expected:
        graph.replay()
        assert torch.equal(output, each)


def test_flash_attention_shows_its_dropout_in_the_debug_mask():
    tensors = operands(*[(2, 2, 9, 8)] * 3)
    output, *_, debug = aten._scaled_dot_product_flash_attention(*tensors, 0.5, False, True)
    assert debug.shape == (2, 2, 128, 128)
    kept = debug[:, :, :9, :9].cpu() >= 0
    assert 0.3 < kept.double().mean() < 0.7
    check(
        lambda *tensors: output,
        lambda query, key, value: (torch.softmax(query @ key.mT / 8**0.5, 3) * kept * 2) @ value,
        tensors,
    )


@each_kernel
def test_dropout_follows_the_seed(kernel):
    tensors = operands(*[(1, 2, 8, 8)] * 3)
    run = only(kernel, dropout_p=0.5)
    torch.manual_seed(1)
    first, second = run(*tensors), run(*tensors)
    torch.manual_seed(1)
    assert torch.equal(run(*tensors), first)
    assert not torch.equal(second, first)


@pytest.mark.parametrize(
    ("op", "arguments", "logsumexp_shape"),
    [
        ("flash", (), (2, 3, 5)),
        ("efficient", (None, True), (2, 3, 32)),
        ("cudnn", (None, True), (2, 3, 5, 1)),
    ],
)
@pytest.mark.parametrize("heads_first", [True, False])
def test_the_results_are_laid_out_as_torchs_meta_kernels_say(op, arguments, logsumexp_shape, heads_first):
    query, key, value = operands(*[(2, 3, 5, 8)] * 3)
    if not heads_first:
        query = query.transpose(1, 2).contiguous().transpose(1, 2)
    kernel = getattr(aten, f"_scaled_dot_product_{op}_attention")
    output, logsumexp, *_ = kernel(query, key, value, *arguments)
    assert output.transpose(1, 2).is_contiguous() == (op == "efficient" or not heads_first)
    assert logsumexp.shape == logsumexp_shape
    expected = (query.float() @ key.float().mT / 8**0.5).logsumexp(3)
    torch.testing.assert_close(logsumexp.flatten(2)[:, :, :5], expected, atol=1e-2, rtol=1e-2)


def test_backward_takes_the_logsumexp_of_more_keys_as_ring_attention_needs():
    query, key, value = operands((1, 2, 4, 8), *[(1, 2, 6, 8)] * 2)
    output, logsumexp, *_, state, unused, _ = aten._scaled_dot_product_flash_attention(query, key, value)
    (whole,) = torch.autograd.grad(output, key, output)
    with torch.no_grad():
        half = (query, key[:, :, :3], value[:, :, :3])
        _, part, _ = aten._scaled_dot_product_flash_attention_backward(
            output, *half, output, logsumexp, None, None, 4, 3, 0.0, False, state, unused
        )
    torch.testing.assert_close(part, whole[:, :, :3], atol=1e-2, rtol=1e-2)


def by_sequences(query_starts, key_starts, seen):
    """`seen` is given the distance of each key from the query's own, with the last ones aligned."""

    def run(query, key, value):
        results = []
        for rows, keys in zip(itertools.pairwise(query_starts), itertools.pairwise(key_starts), strict=True):
            parts = [
                each.transpose(0, 1) for each in (query[slice(*rows)], key[slice(*keys)], value[slice(*keys)])
            ]
            distances = torch.arange(keys[0] - keys[1], 0) - torch.arange(rows[0] - rows[1], 0).unsqueeze(1)
            results.append(attend(*parts, seen(distances)).transpose(0, 1))
        return torch.cat(results)

    return run


def test_flash_attention_takes_packed_sequences_and_a_window():
    starts = [0, 2, 7], [0, 5, 11]
    extents = (*(torch.tensor(each, dtype=torch.int32).cuda() for each in starts), 5, 6)
    window = {"window_size_left": 2, "window_size_right": 1}
    check(
        lambda *tensors: aten._flash_attention_forward(*tensors, *extents, 0.0, False, False, **window)[0],
        by_sequences(*starts, lambda distances: (distances >= -2) & (distances <= 1)),
        operands((7, 2, 8), *[(11, 2, 8)] * 2),
    )


def test_the_efficient_kernel_takes_packed_sequences_and_a_mask_from_the_bottom_right():
    starts = [0, 2, 7], [0, 5, 11]
    extents = (*(torch.tensor(each, dtype=torch.int32).cuda() for each in starts), 5, 6)

    def fused(*tensors):
        batches = [tensor.unsqueeze(0) for tensor in tensors]
        return aten._efficient_attention_forward(*batches, None, *extents, 0.0, 2, True)[0][0]

    reference = by_sequences(*starts, lambda distances: distances <= 0)
    check(fused, reference, operands((7, 2, 8), *[(11, 2, 8)] * 2, dtype=torch.float32))


def test_flash_attention_takes_alibi_slopes_and_fewer_keys_than_there_is_room_for():
    query, key, value = operands((3, 2, 8), *[(6, 2, 8)] * 2)
    starts_q, starts_k, used = (
        torch.tensor(each, dtype=torch.int32).cuda() for each in ([0, 3], [0, 6], [4])
    )
    slopes = torch.tensor([0.5, 0.25])
    output, *_ = aten._flash_attention_forward(
        query,
        key,
        value,
        starts_q,
        starts_k,
        3,
        6,
        0.0,
        False,
        False,
        seqused_k=used,
        alibi_slopes=slopes.cuda(),
    )
    reference = by_sequences([0, 3], [0, 4], lambda distances: -slopes.view(2, 1, 1) * distances.abs())
    expected = reference(*(tensor.cpu().float() for tensor in (query, key, value)))
    torch.testing.assert_close(output.cpu().float(), expected, atol=1e-2, rtol=1e-2)


@pytest.mark.skipif(torch.__version__ < "2.12", reason="torch has no such op")
def test_flash_attention_reads_a_paged_cache_into_a_given_output():
    query, key, value = (tensor.detach() for tensor in operands((1, 2, 8), *[(3, 256, 2, 8)] * 2))
    integers = ([0, 1], [0, 300], [300], [[2, 0]])
    starts_q, starts_k, used, table = (torch.tensor(each, dtype=torch.int32).cuda() for each in integers)
    output = torch.empty_like(query)
    aten._flash_attention_forward_no_dropout_inplace(
        output,
        query,
        key,
        value,
        starts_q,
        starts_k,
        1,
        300,
        0.0,
        False,
        False,
        seqused_k=used,
        block_table=table,
    )
    unpaged = [cache[[2, 0]].flatten(0, 1)[:300].transpose(0, 1) for cache in (key, value)]
    expected = by_math(query.transpose(0, 1), *unpaged).transpose(0, 1)
    torch.testing.assert_close(output, expected, atol=1e-2, rtol=1e-2)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_strided_nested_tensors_can_be_trained_through_flash_attention():
    def fused(*tensors):
        nested = [torch.nested.as_nested_tensor(list(each.split([2, 5]))).transpose(1, 2) for each in tensors]
        return torch.cat(only(FLASH)(*nested).transpose(1, 2).unbind())

    reference = by_sequences([0, 2, 7], [0, 2, 7], lambda distances: None)
    check(fused, reference, operands(*[(7, 2, 8)] * 3))


def test_the_peak_of_memory_has_no_matrix_of_scores():
    (x,) = operands((1, 1, 1024, 8))
    peaks = {}
    for kernel in (FLASH, EFFICIENT, SDPBackend.MATH):
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        only(kernel)(x, x, x).sum().backward()
        peaks[kernel] = torch.cuda.max_memory_allocated() - before
    matrix = 1024 * 1024 * 2
    assert max(peaks[FLASH], peaks[EFFICIENT]) < matrix / 4 < matrix < peaks[SDPBackend.MATH]


def test_attention_fits_where_only_a_fused_kernel_has_room():
    (x,) = operands((1, 4, 2048, 8))
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 24 * 2**20
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.get_device_properties().total_memory)
    try:
        assert attend(x, x, x).isfinite().all()
        with pytest.raises(torch.OutOfMemoryError):
            only(SDPBackend.MATH)(x, x, x)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_a_mask_on_the_cpu_is_refused():
    (x,) = operands((1, 1, 8, 8))
    with pytest.raises(RuntimeError, match="same device"):
        attend(x, x, x, torch.ones(8, 8, dtype=torch.bool))


def test_torchs_own_callers_of_the_kernels_find_them():
    from torch.nn.attention.bias import causal_lower_right  # slow to import

    tensors = operands((1, 2, 3, 8), *[(1, 2, 7, 8)] * 2)
    seen = torch.ones(3, 7, dtype=torch.bool).tril(4)
    assert "Flash" in attend(*tensors, causal_lower_right(3, 7)).grad_fn.name()
    check(
        lambda *tensors: attend(*tensors, causal_lower_right(3, 7)),
        lambda *tensors: attend(*tensors, seen),
        tensors,
    )

    def jagged(*tensors):
        starts = torch.tensor([0, 2, 7], device="cuda")
        nested = [torch.nested.nested_tensor_from_jagged(each, starts).transpose(1, 2) for each in tensors]
        return only(FLASH, is_causal=True)(*nested).transpose(1, 2).values()

    reference = by_sequences([0, 2, 7], [0, 2, 7], lambda distances: distances <= 0)
    check(jagged, reference, operands(*[(7, 2, 8)] * 3))
