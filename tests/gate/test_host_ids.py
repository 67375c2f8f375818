"""Ids that depend on the machine give no false claim and no false red."""

import pytest

from support.machine import T4
from support.records import listed


def test_numbered_ids_that_double_with_a_gpu(runs):
    runs.run("cpu", "a[case0]=passed a[case1]=passed")
    runs.run("simcuda", "a[case0]=unused a[case1]=used a[case2]=unused a[case3]=used")
    verdict = runs.gate(strict=True)
    assert (verdict.ok, listed(verdict)) == (True, {"simulated_only": "a[case1] a[case3]"})
    assert "numbered parameters for 1 test, such as t.py::a," in verdict.warnings[0]


def test_ids_that_name_their_device_need_no_warning(runs):
    runs.run("cpu", "a[float32-host]=passed")
    runs.run("simcuda", "a[float32-host]=used a[float32-gpu]=used")
    verdict = runs.gate()
    assert listed(verdict) == {"simulated_only": "a[float32-gpu]"}
    assert not any("numbered" in warning for warning in verdict.warnings)


@pytest.mark.parametrize(
    ("on_cuda", "lists"),
    [
        ("a[1]=used", {"simulated_only": "a[2]"}),
        ("a[1]=used a[2]=skipped", {"skipped_everywhere": "a[2]"}),
        ("b=used a[NOTSET]=skipped+no-parameters", {"deselected_everywhere": "a[1] a[2]"}),
    ],
)
def test_a_simulator_with_more_devices_than_the_hardware(runs, on_cuda, lists):
    runs.run("cpu", "c=passed a[NOTSET]=skipped+no-parameters")
    runs.run("simcuda", "a[1]=used a[2]=used")
    runs.run("cuda", on_cuda)
    assert listed(runs.gate()) == lists


def test_a_parameter_that_only_another_job_has_is_still_unrun(runs):
    runs.run("cpu", "c=passed a[numpy-cuda]=harness a[scipy-cuda]=harness")
    runs.run("cuda", "a[numpy-cuda]=used")
    assert listed(runs.gate()) == {"deselected_everywhere": "a[scipy-cuda]"}


def test_an_empty_parameter_set_where_there_is_no_gpu(ci):
    ci.project.tests("""
        import torch
        @requires_gpu
        @pytest.mark.parametrize("ranks", range(1, torch.cuda.device_count() + 1))
        def test_ranks(device, ranks): torch.tensor([[1.0]], device)
    """)
    ci.project.machine.nvidia()
    ci.job("cpu")
    assert len(ci.gate()["no_runner"]) == 2
    ci.project.machine.nvidia(T4)
    ci.job("cuda")
    assert ci.gate("--strict", "--require=cuda")["ok"]
