"""Sparse, nested, quantized and 8-bit tensors, and the products that only a GPU has."""

import torch
import torch.nn.functional as F

from recorder.observe import describe
from recorder.probes.helpers import (
    attempt,
    cases,
    close,
    cuda,
    ones,
    outcome,
    rand,
)

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
DTYPES = (torch.half, torch.bfloat16, torch.float32, torch.int64, torch.bool)


def eye(dtype=torch.float32):
    return torch.eye(4, device="cuda").to(dtype)


@cases(
    coo_by_dense=lambda x: x.to_sparse() @ x,
    csr_by_dense=lambda x: x.to_sparse_csr() @ x,
    csc_by_dense=lambda x: x.to_sparse_csc() @ x,
    bsr_by_dense=lambda x: x.to_sparse_bsr(2) @ x,
    coo_by_coo=lambda x: x.to_sparse() @ x.to_sparse(),
    csr_plus_csr=lambda x: x.to_sparse_csr() + x.to_sparse_csr(),
    coo_bmm=lambda x: x[None].to_sparse().bmm(x[None]),
    softmax=lambda x: torch.sparse.softmax(x.to_sparse(), 1),
)
def probe_sparse(compute):
    return {str(dtype): attempt(lambda: compute(eye(dtype)).layout) for dtype in DTYPES}


def probe_sparse_construction():
    indices, values = torch.tensor([[1, 0, 1]]), torch.ones(3)
    return {
        "cpu_indices": attempt(lambda: torch.sparse_coo_tensor(indices, values.cuda()).device),
        "coalesced": torch.sparse_coo_tensor(indices, values, device="cuda").coalesce().values(),
        "sum_is_coalesced": (eye().to_sparse() + eye().to_sparse()).is_coalesced(),
        "nnz": (eye().to_sparse() + eye().to_sparse())._nnz(),
        "product_indices": (eye().to_sparse_csr() @ eye().to_sparse_csr()).crow_indices().dtype,
        "type": eye().to_sparse().type(),
    }


def probe_semi_structured():
    dense = cuda([1, 1, 0, 0], torch.half).tile(64, 16)
    return close(
        torch.sparse.to_sparse_semi_structured(dense) @ ones(64, 64, dtype=torch.half),
        dense @ ones(64, 64, dtype=torch.half),
    )


@cases(strided=torch.strided, jagged=torch.jagged)
def probe_nested(kind):
    x = torch.nested.nested_tensor([rand(2, 4), rand(3, 4)], layout=kind)
    return [
        x.device,
        describe(F.linear(x, rand(2, 4)).to_padded_tensor(0.0)),
        [part.shape for part in x.softmax(-1).cpu().unbind()],
    ]


def probe_quantized():
    x = torch.quantize_per_tensor(cuda([0.25, 0.75, -20.0]), 0.5, 10, torch.quint8)
    return [x.int_repr(), x.dequantize(), x.cpu().device, outcome(torch.ops.quantized.add, x, x, 0.5, 10)]


def probe_fake_quantization():
    from torch.ao.quantization import FusedMovingAvgObsFakeQuantize

    return [
        torch.fake_quantize_per_tensor_affine(cuda([0.25, 0.75, float("nan"), 1e10]), 0.5, 0, -8, 7),
        FusedMovingAvgObsFakeQuantize().cuda()(cuda([0.0, 255.0])),
    ]


@cases(float8=E4M3, uint16=torch.uint16, complex32=torch.complex32)
def probe_ops_of_rare_dtype(dtype):
    x = ones(4, 4).to(dtype)
    ops = {
        "add": lambda: x + x,
        "mul": lambda: x * x,
        "equal": lambda: x == x,
        "sum": x.sum,
        "max": x.max,
        "abs": x.abs,
        "isnan": x.isnan,
        "cat": lambda: torch.cat([x, x]),
        "index": lambda: x[cuda([0])],
        "gather": lambda: x.gather(0, cuda([[0]])),
        "where": lambda: torch.where(ones(1) > 0, x, x),
        "flip": lambda: x.flip(0),
        "masked_fill": lambda: x.masked_fill(ones(1) > 0, 0),
        "sort": x.sort,
        "matmul": lambda: x @ x,
        "normal": x.clone().normal_,
        "repr": lambda: repr(x),
    }
    return {name: outcome(op) for name, op in ops.items()}


def scaled_mm(
    m=16, k=32, n=16, first=E4M3, second=E4M3, column_major=True, scales=((), ()), out_dtype=torch.bfloat16
):
    b = ones(n, k).to(second).t() if column_major else ones(k, n).to(second)
    scale_a = (ones(*scales[0]) * 2).t().contiguous().t()  # the scales of blocks must be column-major
    result = torch._scaled_mm(ones(m, k).to(first), b, scale_a, ones(*scales[1]), out_dtype=out_dtype)
    return [describe(result), result.float().max()]


ROWS = ((16, 1), (1, 16))


@cases(
    plain={},
    three_rows={"m": 3},
    inner_of_24={"k": 24},
    columns_of_8={"n": 8},
    row_major={"column_major": False},
    both_e5m2={"first": E5M2, "second": E5M2},
    row_scales={"scales": ROWS},
    row_scales_to_float32={"scales": ROWS, "out_dtype": torch.float32},
    default_dtype={"out_dtype": None},
    block_scales={"m": 128, "k": 512, "n": 128, "scales": ((128, 4), (4, 1))},
)
def probe_scaled_mm(options):
    return scaled_mm(**options)


def probe_int_mm_layouts():
    def make(rows, columns, transposed):
        return (
            ones(columns, rows, dtype=torch.int8).t() if transposed else ones(rows, columns, dtype=torch.int8)
        )

    return {
        f"{m}x{k}x{n} {int(a)}{int(b)}": attempt(lambda: torch._int_mm(make(m, k, a), make(k, n, b)).max())
        for m, k, n in ((16, 8, 8), (17, 8, 8), (17, 16, 16), (32, 32, 32))
        for a in (False, True)
        for b in (False, True)
    }


@cases(bfloat16=(torch.bfloat16, 16), float32=(torch.float32, 16), unaligned=(torch.bfloat16, 12))
def probe_grouped_mm(case):
    dtype, inner = case
    result = torch._grouped_mm(
        ones(32, inner, dtype=dtype), ones(2, 16, inner, dtype=dtype).mT, offs=cuda([16, 32], torch.int32)
    )
    return [describe(result), result.max()]


def probe_product_into_wider_dtype():
    x = ones(8, 8, dtype=torch.half)
    return [
        attempt(lambda: describe(torch.mm(x, x, out_dtype=torch.float32))),
        attempt(lambda: describe(torch.bmm(x[None], x[None], out_dtype=torch.float32))),
    ]


def probe_int4_weights():
    packed = torch._convert_weight_to_int4pack(ones(8, 64, dtype=torch.uint8), 2)
    return [
        describe(packed),
        describe(
            torch._weight_int4pack_mm(
                ones(1, 128, dtype=torch.bfloat16), packed, 32, ones(4, 8, 2, dtype=torch.bfloat16)
            )
        ),
    ]
