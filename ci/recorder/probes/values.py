"""Values that the C++ standard, IEEE 754 or LAPACK leave open, or that depend on the order of operations."""

import zlib

import torch
import torch.nn.functional as F

from recorder.probes.helpers import (
    attempt,
    cases,
    cpu_rand,
    cuda,
    ones,
    outcome,
    rand,
    rounded,
)

NAN, INF = float("nan"), float("inf")
EXTREMES = [NAN, INF, -INF, -1.0, -1.5, -200.0, 300.0, 70000.0, 3e9, -3e9, 1e19, -1e19]
INTEGERS = {
    str(dtype)[6:]: dtype for dtype in (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
}


def digest(tensor):
    """Stands for the exact bits of a long result."""
    return zlib.crc32(tensor.cpu().contiguous().view(torch.uint8).numpy().tobytes())


@cases(**INTEGERS, uint32=torch.uint32)
def probe_float_to_integer(dtype):
    return {
        str(source): cuda(EXTREMES, source).to(dtype)
        for source in (torch.float16, torch.float32, torch.float64)
    }


def probe_float_to_float8():
    x = cuda([NAN, INF, 448.0, 464.0, 465.0, 1e5, -1e5, 1e-3])
    return [x.to(dtype).float() for dtype in (torch.float8_e4m3fn, torch.float8_e5m2)]


@cases(
    floor_divide=torch.floor_divide,
    remainder=torch.remainder,
    fmod=torch.fmod,
    trunc=lambda x, y: x.div(y, rounding_mode="trunc"),
)
def probe_integer_by_zero(divide):
    seen = {
        name: attempt(divide, cuda([7, 0, -7]).to(dtype), cuda([0, 0, 0], dtype))
        for name, dtype in INTEGERS.items()
    }
    return seen | {"python_zero": attempt(divide, cuda([7, 0, -7]), 0)}


def probe_smallest_integer_by_minus_one():
    return cuda([-(2**31)], torch.int32) // cuda([-1], torch.int32)


def probe_shifts_out_of_range():
    counts = [-1, 8, 31, 32, 64, 100]
    return {
        name: [cuda([-5]).to(dtype) << cuda(counts).to(dtype), cuda([-5]).to(dtype) >> cuda(counts).to(dtype)]
        for name, dtype in INTEGERS.items()
    }


def probe_integer_powers():
    return [
        cuda([2, 1, -1, 0]) ** cuda([-1, -1, -3, -1]),
        cuda([3]) ** 39,
        attempt(lambda: cuda([2]) ** -1),
        2 ** cuda([62, 63, 64]),
    ]


def probe_scalar_out_of_range():
    half, byte = ones(1, dtype=torch.half), ones(1, dtype=torch.uint8)
    return {
        "mul": attempt(lambda: half / 1024 * 1e5),
        "add": attempt(lambda: half * -60000 + 1e5),
        "div": attempt(lambda: half * 1024 / 1e5),
        "fill": attempt(half.clone().fill_, 1e5),
        "masked_fill": attempt(half.masked_fill, half > 0, -1e9),
        "clamp": attempt(half.clamp, max=1e9),
        "where": attempt(torch.where, half < 0, half, -1e9),
        "full": attempt(torch.full, (2,), 1e5, dtype=torch.half, device="cuda"),
        "cuda_scalar": attempt(lambda: half / 1024 * cuda(1e5)),
        "byte_add": attempt(lambda: byte + 300),
        "byte_less": attempt(lambda: byte < 256),
        "alpha": attempt(torch.add, half, half / 1024, alpha=1e5),
        "nan_to_num": attempt((half * INF).nan_to_num, posinf=1e9),
    }


def probe_signed_zeros():
    zero, minus = cuda([0.0]), cuda([-0.0])
    return {
        "relu": minus.relu(),
        "clamp": minus.clamp(min=0),
        "maximum": [zero.maximum(minus), minus.maximum(zero)],
        "sum": minus.sum(),
        "minimum": [zero.minimum(minus), minus.minimum(zero)],
        "remainder": cuda([-2.0]) % 2,
        "sign": minus.sign(),
        "sort": cuda([0.0, -0.0, 0.0, -0.0]).sort().values,
        "unique": cuda([0.0, -0.0]).unique().numel(),
    }


def probe_denormals():
    x = cuda([1e-40])
    return [
        x * 1 > 0,
        x.sqrt() > 0,
        x.log().isfinite(),
        x[None] @ ones(1, 1) > 0,
        ones(1).zero_().index_add(0, cuda([0]), x) > 0,
    ]


def probe_extremes_with_nan():
    x = cuda([1.0, NAN, 3.0, NAN, -INF, INF])
    return {
        "argmax": x.argmax(),
        "argmin": x.argmin(),
        "max": x.max(0).indices,
        "median": x.median(0).indices,
        "sort": x.argsort(),
        "descending": x.argsort(descending=True),
        "topk": x.topk(3).indices,
        "kthvalue": x.kthvalue(5).indices,
        "cummax": x.cummax(0).indices,
        "unique": x.unique(),
        "pool": F.max_pool1d(x[None], 6, return_indices=True)[1],
        "bucketize": torch.bucketize(x, cuda([0.0, 2.0])),
    }


def probe_sort_of_negative_nan():
    nan = torch.tensor([-4194304], dtype=torch.int32).view(torch.float32)
    return {
        n: torch.cat([nan, torch.arange(n - 1.0)]).cuda().argsort().argmin() for n in (8, 100, 3000, 10_000)
    }


def probe_topk_unsorted():
    return cuda([3.0, 9, 1, 7, 5, 8, 2, 6]).topk(4, sorted=False).values


def probe_unique_unsorted():
    return torch.unique(cuda([3, 1, 2, 3, 0, 9, 1]), sorted=False, return_inverse=True)


@cases(
    sum=lambda x: x.sum(),
    mean=lambda x: x.mean(),
    norm=lambda x: (x * 8).norm(),
    cumsum=lambda x: x.cumsum(0)[-1],
    cumsum_of_columns=lambda x: x.view(-1, 2).cumsum(0)[-1],
    cumsum_of_rows=lambda x: x.view(2, -1).cumsum(1)[:, -1],
    dot=lambda x: x @ x,
    index_add=lambda x: x.new_zeros(1).index_add(0, x.long() * 0, x),
    scatter_add=lambda x: x.new_zeros(1).scatter_add(0, x.long() * 0, x),
    index_put=lambda x: x.new_zeros(1).index_put((x.long() * 0,), x, accumulate=True),
    embedding_bag=lambda x: F.embedding_bag(x.long()[None] * 0, x[:1, None], mode="sum"),
    avg_pool=lambda x: F.avg_pool1d(x[None], x.numel()),
)
def probe_accumulation_in_16_bits(reduce):
    return [attempt(reduce, ones(6000, dtype=dtype)) for dtype in (torch.float16, torch.bfloat16)]


def probe_cumsum_in_float32():
    x = torch.cat([torch.full((1, 2), 2.0**24), torch.ones(100, 2)]).cuda()
    return x.cumsum(0)[-1] - 2**24


@cases(float16=torch.float16, float32=torch.float32, float64=torch.float64)
def probe_division_by_scalar(dtype):
    """How many quotients differ from those by a tensor, and from the products with the reciprocal."""
    x = torch.arange(1, 1001).to("cuda", dtype)
    return {
        n: [
            (x / n != x / torch.full_like(x, n)).sum(),
            (x / n != x * (1 / n)).sum(),
            (x / n != x / torch.tensor(n)).sum(),
        ]
        for n in (3.0, 10.0, 255.0)
    }


def probe_multiply_add_is_fused():
    a, c = cuda([1 + 2.0**-12]), cuda([-(1 + 2.0**-11)])
    return {
        "addcmul": torch.addcmul(c, a, a),
        "alpha": torch.add(c, a, alpha=1 + 2.0**-12),
        "separate": a * a + c,
    }


@cases(
    linspace=lambda **o: torch.linspace(-1, 2.3, 1001, **o),
    arange=lambda **o: torch.arange(0.1, 100, 0.1, **o),
    logspace=lambda **o: torch.logspace(0, 3, 4, **o),
)
def probe_range_bits(make):
    return {
        str(dtype): digest(make(dtype=dtype, device="cuda"))
        for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64)
    }


def probe_integer_ranges():
    return [
        torch.linspace(0, 10, 7, dtype=torch.long, device="cuda"),
        torch.logspace(0, 5, 6, dtype=torch.long, device="cuda"),
        torch.linspace(0, 2**25 + 1, 3, dtype=torch.long, device="cuda"),
        torch.arange(2**24, 2**24 + 4, dtype=torch.float32, device="cuda"),
    ]


def probe_results_that_should_be_whole():
    return {
        "log2": cuda([8.0, 2.0**29]).log2(),
        "log10": cuda([1e3, 1e5]).log10(),
        "pow": 10 ** cuda([2.0, 3.0, 5.0]),
        "cube": cuda([5.0]) ** cuda([3.0]),
        "root": cuda([27.0]) ** (1 / 3),
        "floor_divide": cuda([1.0, 6.0]) // 0.1,
        "mean": ones(49).mean(),
        "double_mean": ones(49).double().mean(),
        "var": torch.full((1000,), 0.1, device="cuda").var(),
        "double_pow": 3 ** cuda([1.0, 2.0, 5.0], torch.double),
    }


def probe_tf32_by_default():
    x = torch.full((8, 64, 16, 16), 1 + 2.0**-12, device="cuda")
    matrix = x.view(-1, 256)[:256]
    seen = {
        "conv": F.conv2d(x, ones(64, 64, 3, 3)).max(),
        "small_conv": F.conv2d(x[:1, :1], ones(1, 1, 1, 1)).max(),
        "matmul": (matrix @ ones(256, 256)).max(),
    }
    torch.set_float32_matmul_precision("high")
    return seen | {"matmul_high": (matrix @ ones(256, 256)).max(), "vector_high": (matrix @ ones(256)).max()}


def probe_row_depends_on_batch():
    x, weight = rand(64, 512) / cuda(3.0), rand(512, 512, seed=1) / cuda(7.0)
    return {
        "matmul": torch.equal((x @ weight)[:1], x[:1] @ weight),
        "sum": torch.equal(x.sum(1)[:1], x[:1].sum(1)),
    }


def probe_overlapping_writes():
    x = torch.arange(6.0).cuda()
    return {
        "shifted": outcome(x[1:].copy_, x[:-1]),
        "expanded": outcome(x[:1].expand(3).add_, 1),
        "fill": outcome(x[:1].expand(3).fill_, 1),
        "transposed": outcome(x[:4].view(2, 2).add_, x[:4].view(2, 2).t()),
        "own_index": outcome(x.index_put_, (cuda([0, 1]),), x[:2]),
    }


def probe_duplicate_writes_in_one_warp():
    index, values = cuda([0] * 8), torch.arange(8.0).cuda()
    return [
        ones(1).index_put((index,), values),
        ones(1).scatter(0, index, values),
        ones(1).index_copy(0, index, values),
    ]


def probe_nearest_indices():
    x = torch.arange(26.0).cuda().view(1, 1, -1)
    return {
        mode: digest(torch.cat([F.interpolate(x, size=n, mode=mode) for n in range(1, 100)], 2))
        for mode in ("nearest", "nearest-exact")
    }


def probe_grid_sample_at_nan():
    grid = cuda([[[[NAN, 0.0], [INF, 0.0], [0.0, 0.0]]]])
    return {
        mode: F.grid_sample(ones(1, 1, 2, 2), grid, padding_mode=mode, align_corners=False)
        for mode in ("zeros", "border")
    }


def probe_checks_of_values_on_the_host():
    return {
        "bincount": outcome(torch.bincount, cuda([-1])),
        "histc": outcome(torch.histc, cuda([INF])),
        "quantile": outcome(ones(2).quantile, 2.0),
        "distribution": outcome(torch.distributions.Categorical, cuda([-1.0, 2.0])),
        "histc_of_integers": attempt(torch.histc, cuda([1, 2]), 2),
        "too_many_samples": attempt(lambda: torch.multinomial(cuda([1.0, 0, 0]), 2)[0]),
    }


def symmetric(n):
    x = cpu_rand(n, n, dtype=torch.double)
    return (x + x.mT).cuda()


@cases(
    eigh=lambda x: torch.linalg.eigh(x)[1],
    svd=lambda x: torch.linalg.svd(x)[0],
    qr=lambda x: torch.linalg.qr(x)[0],
    batched_eigh=lambda x: torch.linalg.eigh(torch.stack([x, x]).float())[1][0],
    eig=lambda x: torch.linalg.eig(x)[1].real,
)
def probe_signs_of_vectors(decompose):
    return {n: decompose(symmetric(n))[0, :8].sign().int() for n in (2, 3, 8, 40)}


LINALG = {
    "inv": torch.linalg.inv,
    "solve": lambda x: torch.linalg.solve(x, x),
    "cholesky": torch.linalg.cholesky,
    "eigh": lambda x: torch.linalg.eigh(x)[0],
    "svd": lambda x: torch.linalg.svd(x)[1],
    "pinv": torch.linalg.pinv,
    "det": torch.linalg.det,
    "rank": torch.linalg.matrix_rank,
    "lstsq": lambda x: torch.linalg.lstsq(x, x).solution,
    "lu_factor": lambda x: torch.linalg.lu_factor(x)[0],
    "qr": lambda x: torch.linalg.qr(x)[1],
}


@cases(
    singular=[[1.0, 2], [2, 4]],
    zero=[[0.0, 0], [0, 0]],
    nan=[[NAN, 1], [1, 2.0]],
    infinite=[[INF, 1], [1, 2.0]],
    batch_with_nan=[[[2.0, 1], [1, 2]], [[NAN, 1], [1, 2.0]]],
)
def probe_linalg_of_bad_matrix(rows):
    return {
        name: attempt(lambda: "finite" if function(cuda(rows)).isfinite().all() else "not finite")
        for name, function in LINALG.items()
    }


def probe_failed_cholesky_leaves():
    factor, info = torch.linalg.cholesky_ex(cuda([[1.0, 2, 0], [2, 1, 0], [0, 0, 1]]))
    return [rounded(factor), info]


@cases(tall=(5, 3), wide=(3, 5))
def probe_lstsq_outputs(shape):
    result = torch.linalg.lstsq(rand(*shape), rand(shape[0], 2, seed=1))
    return [[part.shape for part in result], rounded(result.solution, 2)]


def probe_irfft_of_invalid_spectrum():
    spectrum = torch.complex(rand(4, 5), rand(4, 5, seed=1))
    return [rounded(torch.fft.irfft(spectrum)[0]), rounded(torch.fft.irfft2(spectrum)[0])]
