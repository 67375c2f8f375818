"""The table of what ops do on CUDA, and the files that it is made from."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torchgen

import accel_harness
from accel_harness import requires
from accel_harness.sim.exceptions import UnknownNameError
from accel_harness.sim.facts import rows
from accel_harness.sim.shared import op_table
from accel_harness.sim.shared.op_table import OpTable, Place
from accel_harness.sim.shared.torch_compat import scalar_type_name


def table_of(folder, *files):
    table = OpTable()
    for sections in files:
        rows.write_rows(folder / "rows.toml", "A test's.", sections)
        table.read(folder / "rows.toml")
    return table


def row(ops, value, **more):
    return {"ops": ops, "value": value, "source": "a test", **more}


def test_a_family_is_every_overload_and_an_overload_only_itself(tmp_path):
    table = table_of(tmp_path, {"kernel_name": [row("add", "family"), row("mm.default", "overload")]})
    names = ["aten::add.Tensor", "aten::add_.Scalar", "aten::mm", "aten::mm.out", "aten::addmm"]
    assert [table.value("kernel_name", name) for name in names] == [
        "family",
        "family",
        "overload",
        None,
        None,
    ]


def test_a_later_row_replaces_an_earlier_one_or_turns_it_off(tmp_path):
    read = {"missing_dtypes": [row("mm.default bmm.default dot.default", "int32 int64")]}
    observed = {"missing_dtypes": [row("mm.default", "int64"), row("bmm.default", "")]}
    found = {each.op: each.value for each in table_of(tmp_path, read, observed).rows("missing_dtypes")}
    assert found == {"aten::mm": {torch.int64}, "aten::dot": {torch.int32, torch.int64}}


def test_a_row_for_other_releases_is_left_out(tmp_path):
    others = [row("not_yet", True, since="3.0"), row("no_more", True, until="2.0")]
    assert table_of(tmp_path, {"cpu_only": others}).rows("cpu_only") == []


@pytest.mark.parametrize(
    ("section", "entry", "words"),
    [
        ("cpu_only", row("addmn", True), "has no op aten::addmn"),
        ("cpu_only", row("add.Tensors", True), "has no op aten::add.Tensors"),
        ("placement", row("add", {"others": "scalar"}), "an argument named 'others'"),
        ("placement", row("add", {"other": "scaler"}), "SCALER"),
        ("nondeterministic", row("put", "put_", when={"accumulates": [True]}), "an argument named"),
        ("missing_dtypes", row("mm", "int65"), "int65"),
        ("missing_dtype", row("mm", "int64"), "missing_dtype"),
        ("cpu_only", row("mm", True, untill="2.0"), "untill"),
        ("cpu_only", {"ops": "mm", "value": True}, "source"),
    ],
)
def test_a_wrong_row_is_refused(section, entry, words, tmp_path):
    with pytest.raises(UnknownNameError, match=rf"rows\.toml: .*{re.escape(words)}"):
        table_of(tmp_path, {section: [entry]})


@requires(backend="simcuda")
@pytest.mark.parametrize("file", ["facts/ops.toml", "cuda_rules/linear_algebra.py"])
def test_a_misspelt_op_in_a_table_or_a_rule_stops_the_start(file, tmp_path):
    copy = shutil.copytree(Path(accel_harness.__file__).parent, tmp_path / "accel_harness")
    path = copy / "sim" / file
    path.write_text(path.read_text("utf-8").replace("_linalg_svd", "_linalg_sdv"), "utf-8")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"]])}
    child = subprocess.run(
        [sys.executable, "-c", "import torch"], env=environment, capture_output=True, text=True, check=False
    )
    assert child.returncode == 1
    assert "has no op aten::_linalg_sdv" in child.stderr


@pytest.mark.parametrize(
    ("version", "file"), [("2.13.0+cpu", "2.13"), ("2.10.0", "2.11"), ("3.0.0.dev1", "2.16")]
)
def test_a_torch_with_no_derived_file_takes_the_one_before_it_or_else_the_oldest(version, file):
    assert rows.derived_file(rows.release_of(version)).stem == file


@pytest.mark.parametrize("file", sorted(rows.DERIVED_FOLDER.glob("*.toml")), ids=lambda file: file.stem)
def test_a_derived_file_is_from_its_release_and_has_the_best_known_gaps(file):
    assert f"on torch {file.stem}." in file.read_text("utf-8")
    values = {}
    for section, entries in rows.read_rows(file).items():
        for entry in entries:
            values.update({(section, op): entry["value"] for op in entry["ops"].split()})
    assert "int64" in values["missing_dtypes", "mm"]
    assert "float16" in values["extra_dtypes", "_fft_r2c"]
    assert values["cpu_only", "histogram.bin_ct"]


def test_ops_that_take_a_cpu_scalar_are_those_that_torch_does_not_check():
    text = (Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml").read_text("utf-8")
    lenient = {}
    for entry in text.split("\n- func: ")[1:]:
        name = "aten::" + entry.partition("(")[0]
        tensors = set(re.findall(r"Tensor (\w+)", entry.partition("\n")[0]))
        places = op_table.for_this_torch().value("placement", name, {})
        if len(tensors) > 1 and any(places.get(tensor) is Place.SCALAR for tensor in tensors):
            lenient[name] = entry
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    assert len(lenient) > 100
    assert [name for name in lenient if has_kernel(name, "CPU") and "NoCheck" not in lenient[name]] == []


@pytest.mark.parametrize(
    ("dtype", "name"),
    [(torch.int64, "Long"), (torch.bfloat16, "BFloat16"), (torch.complex64, "ComplexFloat")],
)
def test_a_dtype_has_the_name_that_cuda_gives_it(dtype, name):
    assert scalar_type_name(dtype) == name
