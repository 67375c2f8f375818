"""simcuda's options."""

import pytest

from accel_harness.hardware.simcuda import PERTURB_VARIABLE, SimCuda
from accel_harness.sim.cuda.cuda_options import CudaOptions


@pytest.mark.parametrize(
    ("options", "capability", "multiprocessors", "shared_kib"),
    [
        ({}, (8, 0), 108, 163),
        ({"gpu": "t4"}, (7, 5), 40, 64),
        ({"gpu": "l4"}, (8, 9), 58, 99),
        ({"gpu": "h100"}, (9, 0), 132, 227),
        ({"capability": (9, 0)}, (9, 0), 132, 227),
        ({"capability": (8, 6)}, (8, 6), 108, 99),
        ({"gpu": "t4", "capability": (8, 0)}, (8, 0), 40, 163),
    ],
)
def test_the_card_follows_the_options(options, capability, multiprocessors, shared_kib):
    backend = SimCuda(**options)
    card = CudaOptions("", capability=backend.capability, gpu=backend.card).card
    assert card.capability == backend.describe()[0].capability == capability
    assert (card.multiprocessors, card.shared_memory_per_block) == (multiprocessors, shared_kib * 1024)


def test_an_unknown_card_is_refused_with_the_choices(project):
    project.declare('backends = ["simcuda"]\nbackend.simcuda.gpu = "v100"')
    ran = project.harness("matrix")
    ran.refused(2, "v100")
    assert "h100" in ran.err


def test_the_key_or_the_variable_turns_perturbation_on(monkeypatch):
    monkeypatch.delenv(PERTURB_VARIABLE, raising=False)
    assert not SimCuda().perturb
    assert SimCuda(perturb=True).failure_note
    monkeypatch.setenv(PERTURB_VARIABLE, "1")
    assert SimCuda().perturb
