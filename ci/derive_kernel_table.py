"""Derive, for the installed torch, which kernels CUDA lacks and which the CPU lacks.

Ops with no CUDA kernel are read from native_functions.yaml. Dtypes come from OpInfo, whose lists PyTorch
checks on real GPUs. OpInfo speaks of functions such as `einsum`, and the simulators need kernels such as
`bmm`, so its samples are run on simcuda, without the rules, and the kernels that they reach are noted:

- CUDA lacks a kernel that is reached with some dtype only by functions that `dtypesIfCUDA` denies that dtype.
- The CPU lacks a kernel that fails in a function and dtype that only `dtypesIfCUDA` lists.
- Of a kernel that no sample reaches nothing is known, so the simulators let it have 16-bit floats.
"""

import contextlib
import sys
import warnings
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from accel_harness.sim.cuda import real_driver, shim_build
from accel_harness.sim.cuda.cuda_options import CudaOptions

SHIM = shim_build.ensure_built(shim_build.default_cache())
real_driver.hide(SHIM.no_driver)  # before torch is imported

import torch  # noqa: E402
import torchgen  # noqa: E402
import yaml  # noqa: E402
from torch.utils._pytree import tree_leaves  # noqa: E402

from accel_harness.sim.cuda import installation  # noqa: E402
from accel_harness.sim.cuda.calls import Call, Proceed  # noqa: E402
from accel_harness.sim.facts import rows  # noqa: E402
from accel_harness.sim.shared import op_table, wider_dtypes  # noqa: E402

Use = tuple[str, torch.dtype]  # a key of the table, and a dtype

# Where the two lists differ, every sample is run. Where they agree, this many are, in these dtypes.
SAMPLES = 3
TRIED_EVERYWHERE = {torch.bool, torch.int64, torch.float16, torch.bfloat16, torch.complex32}
INTEGERS = {torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}
# A dtype is left off a list as soon as one sample fails. For these, CUDA's source refuses only some calls.
PARTLY_REFUSED = {
    "_embedding_bag_backward": "_embedding_bag_backward mode=2",  # "max", in EmbeddingBag.cu
    "_scaled_mm": None,  # it depends on both operands: see cuda_rules/capability.py
    "_scaled_mm_v2": None,
}
ASSUMED = "assumed: no sample of OpInfo reaches these, and nearly every kernel of CUDA's takes 16-bit floats"
# These have no entry in OpInfo, and CUDA has one template for them and for an op that has.
SAME_KERNEL = {
    "_upsample_bilinear2d_aa": "_upsample_bicubic2d_aa",
    "_upsample_bilinear2d_aa_backward": "_upsample_bicubic2d_aa_backward",
}


def native_functions() -> dict[str, set[str]]:
    """The dispatch keys for which native_functions.yaml gives each op a kernel."""
    path = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    entries = {entry["func"].partition("(")[0]: entry for entry in yaml.safe_load(path.read_text("utf-8"))}
    found = {}
    for name, entry in entries.items():
        delegate = entries.get(entry.get("structured_delegate"), {})
        dispatch = {**entry.get("dispatch", {}), **delegate.get("dispatch", {})}
        found[f"aten::{name}"] = {key.strip() for listed in dispatch for key in listed.split(",")}
    return found


def only_for(device: str, other: str, functions: dict[str, set[str]]) -> list[str]:
    """The ops that have a kernel for one device, and none that the other could use."""
    found = []
    for name, keys in functions.items():
        if device in keys and other not in keys and not any(key.startswith("Composite") for key in keys):
            found.append(name)
    return sorted(found)


def row_of(ops: list[str]) -> dict[str, Any]:
    """A row that holds for exactly these overloads."""
    names = [op.removeprefix("aten::") if "." in op else f"{op.removeprefix('aten::')}.default" for op in ops]
    return {"ops": " ".join(names), "value": True, "source": "native/native_functions.yaml"}


@dataclass
class Trace:
    """The kernels that a function's samples reach, each with the dtype of its first tensor."""

    forward: set[Use] = field(default_factory=set)
    backward: set[Use] = field(default_factory=set)
    masked: set[Use] = field(default_factory=set)  # with bool, those that are given a mask besides
    failed: set[Use] = field(default_factory=set)  # for want of a CPU kernel


class Tracer:
    """Runs samples and notes their kernels. Where the CPU has none it computes wider, so as to go on."""

    def __init__(self) -> None:
        self._trace = Trace()
        self._reached: set[Use] = set()  # where the kernels of the step that is running are noted

    def trace(self, op: Any, dtype: torch.dtype, samples: int | None = None) -> Trace:
        """Run a function's samples, and their backward if either device has one."""
        self._trace = Trace()
        needs_gradient = dtype in op.supported_backward_dtypes("cpu") | op.supported_backward_dtypes("cuda")
        with contextlib.suppress(Exception):  # some samples cannot even be made
            for sample in islice(op.sample_inputs("cuda", dtype, requires_grad=needs_gradient), samples):
                with contextlib.suppress(Exception):
                    self._run(op, sample)
                self._reached = set()
        return self._trace

    def _run(self, op: Any, sample: Any) -> None:
        self._reached = self._trace.forward
        results = tree_leaves(op(sample.input, *sample.args, **sample.kwargs))
        self._reached = self._trace.backward
        for result in results:
            if getattr(result, "requires_grad", False):
                torch.autograd.backward(result, result.detach(), retain_graph=True)

    def watch(self, call: Call, proceed: Proceed) -> Any:
        """The handler for every op."""
        family = op_table.family_of(call.name)
        reduction = call.optional_argument("reduce")
        key = family if reduction is None else f"{family} reduce={reduction}"
        dtypes = [tensor.dtype for tensor in call.tensors()]
        if dtypes:
            self._reached.add((key, dtypes[0]))
        if torch.bool in dtypes and dtypes[0] is not torch.bool:
            self._trace.masked.add((key, torch.bool))
        try:
            return proceed(call)
        except RuntimeError as error:
            missing = wider_dtypes.missing_dtype(error, (call.args, call.kwargs))
            if missing is None and family == "nansum":
                missing = dtypes[0]
            if missing is None:
                raise
        self._trace.failed.add((family, missing))

        def again(*args: Any, **kwargs: Any) -> Any:
            return proceed(Call(call.op, args, kwargs))

        return wider_dtypes.compute_wider(again, missing, call.op.written, call.args, call.kwargs)


@dataclass
class Evidence:
    """What the traces say, sorted by what OpInfo says of the function and dtype."""

    suspected: set[Use] = field(default_factory=set)  # reached where only the CPU's list has the dtype
    cleared: set[Use] = field(default_factory=set)  # reached where CUDA's list has it
    masked: set[Use] = field(default_factory=set)
    cpu_lacks: set[Use] = field(default_factory=set)

    def gather(self, tracer: Tracer, op: Any) -> None:
        """Add one function's."""
        cpu, cuda = set(op.supported_dtypes("cpu")), set(op.supported_dtypes("cuda"))
        cpu_backward, cuda_backward = (
            op.supported_backward_dtypes("cpu"),
            op.supported_backward_dtypes("cuda"),
        )
        for dtype in cpu - cuda:
            # OpInfo often tries only int64, and no kernel of CUDA's takes just some integers.
            alike = INTEGERS if dtype in INTEGERS and not INTEGERS & cuda else {dtype}
            for key, reached_with in tracer.trace(op, dtype).forward:
                if reached_with == dtype:
                    self.suspected.update((key, each) for each in alike)

        differing = (cuda - cpu) | (cpu_backward ^ cuda_backward)
        for dtype in cuda & (differing | TRIED_EVERYWHERE) or cuda & {torch.float32}:
            trace = tracer.trace(op, dtype, None if dtype in differing else SAMPLES)
            alike = INTEGERS & cuda if dtype in INTEGERS else {dtype}
            self.cleared.update((key, each) for key, used in trace.forward if used == dtype for each in alike)
            self.masked |= trace.masked
            if dtype in cuda_backward:
                self.cleared |= trace.backward
            elif dtype in cpu_backward:
                self.suspected |= {use for use in trace.backward if use[1] == dtype}
            if dtype in differing:
                self.cpu_lacks |= trace.failed

    def cuda_lacks(self, ops: list[Any]) -> set[Use]:
        """The suspects that nothing has cleared."""
        found = self.suspected - self.cleared
        # CUDA may fail some samples of a dtype that is listed, so a kernel's own entry has the last word.
        for key, dtype in self.suspected:
            own_entries = [op for op in ops if op.aten_name == key]
            if own_entries and not any(op.supports_dtype(dtype, "cuda") for op in own_entries):
                found.add((key, dtype))
        # Refusing bool in an op that takes a mask would take every call of it off the native path.
        return found - self.masked

    def not_in_opinfo(self, functions: dict[str, set[str]]) -> list[str]:
        """The families with kernels of their own for both devices that no sample has reached."""
        reached = {key.partition(" ")[0] for key, _ in self.cleared | self.suspected}
        both = {op_table.family_of(name) for name, keys in functions.items() if {"CPU", "CUDA"} <= keys}
        return sorted(family for family in both - reached if not family.startswith("_foreach_"))


def as_rows(uses: set[Use]) -> list[dict[str, Any]]:
    """A row for each set of dtypes and form of call, with the ops that share them."""
    dtypes_by_key = defaultdict(set)
    for key, dtype in uses:
        for each in {key, SAME_KERNEL.get(key, key)}:
            dtypes_by_key[each].add(str(dtype).removeprefix("torch."))
    families = defaultdict(list)
    for key, dtypes in sorted(dtypes_by_key.items()):
        family, _, form = key.partition(" ")
        families[" ".join(sorted(dtypes)), form].append(family)

    found = []
    for (dtypes, form), ops in families.items():
        row = {"ops": " ".join(ops), "value": dtypes}
        if form:
            argument, _, value = form.partition("=")
            row["when"] = {argument: [int(value) if value.isdigit() else value]}
        found.append(row | {"source": "OpInfo's dtypesIfCUDA"})
    return found


def main() -> None:
    warnings.simplefilter("ignore")
    table = op_table.OpTable()  # without the rows that are being derived
    table.read(rows.FOLDER / "ops.toml")
    op_table.for_this_torch = lambda: table
    options = CudaOptions(str(shim_build.default_cache()), capability=(9, 0))
    tracer = Tracer()
    installation.install(options, SHIM.library).watch(tracer.watch)
    from torch.testing._internal.common_methods_invocations import op_db  # it asks about the GPU

    ops = [op for op in op_db if not op.dynamic_dtypes]
    evidence = Evidence()
    for op in ops:
        evidence.gather(tracer, op)

    functions = native_functions()
    cpu_only = only_for("CPU", "CUDA", functions)
    cuda_lacks = evidence.cuda_lacks(ops)
    no_kernel = set(map(op_table.family_of, cpu_only))
    narrowed = {(PARTLY_REFUSED.get(key, key), dtype) for key, dtype in cuda_lacks if key not in no_kernel}
    lacking_families = {family for family, _ in evidence.cpu_lacks}
    unreached = [family for family in evidence.not_in_opinfo(functions) if family not in lacking_families]
    sections = {
        "cpu_only": [row_of(cpu_only)],
        "cuda_only": [row_of(only_for("CUDA", "CPU", functions))],
        "missing_dtypes": as_rows({(key, dtype) for key, dtype in narrowed if key is not None}),
        "extra_dtypes": [
            *as_rows(evidence.cpu_lacks),
            {"ops": " ".join(unreached), "value": "bfloat16 float16", "source": ASSUMED},
        ],
    }
    major, minor = rows.release_of(torch.__version__)
    file = rows.DERIVED_FOLDER / f"{major}.{minor}.toml"
    comment = f"ci/derive-kernel-table wrote this, on torch {torch.__version__}. See ../ops.toml."
    rows.write_rows(file, comment, sections)
    print(f"Wrote {file}", file=sys.stderr)


if __name__ == "__main__":
    main()
