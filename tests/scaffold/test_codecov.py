import pytest
import yaml

from accel_harness.scaffold import codecov
from support.declaration import declared

BACKENDS = 'backends = ["cpu", "sim", "simcuda", "cuda"]\n'


def settings(text, root):
    return yaml.safe_load(codecov.change(declared(BACKENDS + text, root)).content)


@pytest.mark.parametrize(
    ("text", "carried"),
    [
        ("", False),
        ('backend.cuda = { runs-on = "gpu", forks = true }', False),
        ('backend.cuda = { runs-on = "gpu", forks = true, when = "schedule" }', True),
        ('backend.cuda.runs-on = "gpu"', True),  # a fork's pull request goes without it
        ('backend.cuda.forks = true\nci.include = { backend = "cuda", os = "gpu", when = "push" }', True),
        ('backend.cuda.forks = true\nci.include = { backend = "cuda", os = "gpu", if-changed = "a" }', True),
        ('ci.include = { name = "nightly", when = "schedule" }', False),
    ],
)
def test_a_flag_is_carried_forward_if_some_event_can_go_without_it(tmp_path, text, carried):
    flags = settings(text, tmp_path)["flags"]
    assert flags == {"cpu": {"carryforward": False}, "cuda": {"carryforward": carried}}


def test_simcuda_has_a_flag_only_if_its_coverage_counts(tmp_path):
    flags = settings("backend.simcuda.count-coverage = true", tmp_path)["flags"]
    assert list(flags) == ["cpu", "simcuda", "cuda"]


def test_codecov_reports_without_being_told_and_knows_each_backends_own_code(tmp_path):
    found = settings('backend.cuda.paths = "lib/cuda/**"', tmp_path)
    assert found["codecov"]["notify"] == {"wait_for_ci": False, "manual_trigger": False}
    assert found["component_management"]["individual_components"] == [
        {"component_id": "cuda", "flag_regexes": ["^cuda$"], "paths": ["lib/cuda/**"]}
    ]


def test_a_projects_own_file_only_has_to_know_the_flags(tmp_path):
    config = declared(BACKENDS, tmp_path)
    (tmp_path / ".codecov.yaml").write_text("flags:\n  cpu: {}\n")
    assert "  cuda:" in codecov.change(config).advice
    (tmp_path / ".codecov.yaml").write_text("flags:\n  cpu: {}\n  cuda: {}\n")
    assert codecov.change(config) is None
    (tmp_path / ".codecov.yaml").write_text("codecov:\n  notify:\n    manual_trigger: true\n# cpu, cuda")
    assert "would wait for ever" in codecov.change(config).advice
