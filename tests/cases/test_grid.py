"""Which cases exist and which are selected, before any hardware is looked at."""

import pytest

from accel_harness.cases.grid import Axes, Grid
from accel_harness.cases.mark_arguments import read_spec
from accel_harness.config.declaration import load_config
from accel_harness.errors import HarnessError

DECLARED = '[tool.harness]\nbackends = ["cpu", "sim", "simcuda", "cuda", "mps"]\nmodes = "eager"\n'


@pytest.fixture
def grid(tmp_path):
    def build(*named, more=""):
        (tmp_path / "pyproject.toml").write_text(DECLARED + more)
        return Grid.build(load_config(tmp_path), named)

    return build


@pytest.mark.parametrize(
    ("requirement", "expected"),
    [
        ({"gpu": True}, "simcuda cuda mps"),
        ({"gpu": True, "real": True}, "cuda mps"),
        ({"real": True}, "cpu cuda mps"),
        ({"backend": "cuda"}, "simcuda cuda"),
        ({"backend": "simcuda"}, "simcuda"),
        ({"devices": 2}, "sim simcuda cuda"),
        ({"dtype": "float64"}, "cpu sim simcuda cuda"),
    ],
)
def test_the_backends_that_get_a_case(grid, requirement, expected):
    spec = read_spec([("requires", (), requirement)])
    variants = grid().variants(spec, Axes(dtype=False, backend=True, mode=False))
    assert [variant.backend for variant in variants] == expected.split()


@pytest.mark.parametrize(
    ("named", "more", "required", "plain_tests_count_for"),
    [
        ("", "", "", "cpu"),
        ("cuda", "", "cuda", "cuda"),
        ("cpu cuda", "", "cpu cuda", "cpu"),
        ("sim", "", "sim", None),
        ("cpu sim", "", "cpu sim", "cpu"),
        ("simcuda", "", "simcuda", "simcuda"),
        ("cuda", 'plain-tests = "cpu"', "cuda", None),
        ("simcuda", 'plain-tests = "cpu"', "simcuda", "simcuda"),
    ],
)
def test_what_naming_backends_means(grid, named, more, required, plain_tests_count_for):
    built = grid(*named.split(), more=more)
    assert built.required == tuple(required.split())
    assert (built.plain_test_backend if built.runs_plain_tests else None) == plain_tests_count_for


def test_simcuda_cannot_be_named_with_any_other(grid):
    with pytest.raises(HarnessError, match="simcuda takes over the whole process"):
        grid("cpu", "simcuda")


def test_an_added_device_cannot_be_named_with_a_gpu(grid):
    with pytest.raises(HarnessError, match="sim and cuda cannot share a process"):
        grid("sim", "cuda")
