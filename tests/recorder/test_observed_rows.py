"""From made-up events to rows. They are written only to temporary files."""

import dataclasses

import pytest
import torch
from recorder.tracing import NO_KERNEL, NONDETERMINISTIC, RAN, WAITED

from accel_harness.sim.shared import op_table
from recorder import archive, observed_rows

MADE_UP = archive.Device("Made-up GPU", False, (9, 0), 2**30, 1, str(torch.__version__), "13.0")
REFUSED = f"{NONDETERMINISTIC}some_kernel"


def cases(op, dtype, events, note="ops"):
    return {
        ("aten it", str(number)): {"result": {"notes": {note: [[f"aten::{op}", dtype, event]]}}}
        for number, event in enumerate(events)
    }


def derive(recorded, replayed, device=MADE_UP):
    return observed_rows.derive(
        archive.Recording(device, True, recorded), replayed, op_table.for_this_torch()
    )


@pytest.mark.parametrize(
    ("op", "dtype", "real", "simulated", "expected"),
    [
        ("sin", "bool", [NO_KERNEL] * 2, [RAN] * 2, [("missing_dtypes", "bool")]),
        ("sin", "bool", [NO_KERNEL, RAN], [RAN] * 2, []),
        ("sin", "mixed", [NO_KERNEL], [RAN], []),
        ("mm", "int64", [NO_KERNEL], [NO_KERNEL], []),
        ("mm", "int64", [RAN], [NO_KERNEL], [("missing_dtypes", "int16 int32 int8 uint8")]),
        ("sin", "float32", [WAITED] * 2, [RAN] * 2, [("synchronizes", "always")]),
        ("sin", "float32", [WAITED, RAN], [RAN] * 2, []),
        ("index.Tensor", "float32", [WAITED], [RAN], []),
        ("nonzero", "float32", [RAN], [WAITED], []),
    ],
)
def test_dtypes_and_waits(op, dtype, real, simulated, expected):
    found = derive(cases(op, dtype, real), cases(op, dtype, simulated))
    assert [(section, row["value"]) for section, row in found] == expected


@pytest.mark.parametrize(
    ("op", "real", "simulated", "expected"),
    [
        ("sin", [REFUSED] * 2, [RAN] * 2, ["some_kernel"]),
        ("sin", [REFUSED, RAN], [RAN] * 2, []),
        ("avg_pool3d_backward", [RAN], [REFUSED], [""]),
        ("avg_pool3d_backward", [REFUSED], [REFUSED], []),
    ],
)
def test_determinism(op, real, simulated, expected):
    found = derive(*(cases(op, "float32", events, "deterministic_ops") for events in (real, simulated)))
    assert [row["value"] for _, row in found] == expected


def test_simcuda_reads_the_rows_and_a_later_one_replaces_only_its_own(tmp_path):
    file = tmp_path / "observed.toml"
    file.touch()
    for op, dtype in [("sin", "bool"), ("cos", "bool"), ("sin", "int8")]:
        observed_rows.write(derive(cases(op, dtype, [NO_KERNEL]), cases(op, dtype, [RAN])), file)
    table = op_table.OpTable()
    table.read(file)
    rows = table.rows("missing_dtypes")
    assert [(row.op, row.value) for row in rows] == [("aten::cos", {torch.bool}), ("aten::sin", {torch.int8})]
    assert rows[0].source == f"observed on Made-up GPU (9.0), torch {torch.__version__}"


def test_a_recording_of_simcuda_gives_no_row():
    with pytest.raises(ValueError, match="says nothing about a GPU"):
        derive({}, {}, dataclasses.replace(MADE_UP, simulated=True))
