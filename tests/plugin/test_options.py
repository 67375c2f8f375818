"""Which declaration a run reads, and options that need each other."""

import pytest


@pytest.fixture
def nested(faked):
    """The parent's pytest.ini puts the rootdir above the library and its declaration."""
    faked.write("pytest.ini", "[pytest]")
    faked.write("lib/pyproject.toml", '[tool.harness]\nbackends = ["cpu", "rocm"]')
    faked.tests("def test_a(device): pass", "lib/tests/test_it.py")
    return faked


@pytest.mark.parametrize(
    ("cwd", "arguments"),
    [("lib", []), ("lib/tests", []), (".", ["lib"]), (".", ["lib/tests/test_it.py::test_a"])],
)
def test_the_declaration_beside_the_tests_is_read(nested, cwd, arguments):
    ids = nested.ids("-c", nested.path / "pytest.ini", *arguments, cwd=cwd)
    assert sorted(ids) == ["test_a[cpu]", "test_a[rocm]"]


def test_testpaths_lead_to_it_too(nested):
    nested.write("pytest.ini", "[pytest]\ntestpaths = lib/tests")
    assert nested.ids() == ["test_a[cpu]", "test_a[rocm]"]


def test_one_that_a_wider_run_cannot_use_is_pointed_out(nested):
    out = nested.pytest().passed().out
    assert "lib/pyproject.toml was not used; run pytest on that folder alone" in out


@pytest.mark.parametrize("backends", [(), ("--harness-backends=cpu",)])
def test_perturb_needs_a_simulated_gpu(faked, backends):
    faked.pytest("--harness-perturb", *backends).refused(4, "add --harness-backends=simcuda")
