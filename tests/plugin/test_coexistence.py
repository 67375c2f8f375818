"""Installing changes nothing."""

OWN_THINGS = {
    "harness.py": "ANSWER = 42",
    "conftest.py": """
        import pytest

        def pytest_addoption(parser):
            parser.addoption("--device", default="mine")

        def pytest_configure(config):
            config.addinivalue_line("markers", "distributed: theirs")
            config.addinivalue_line("markers", "requires_gpu(count): theirs")

        def pytest_generate_tests(metafunc):
            if "mode" in metafunc.fixturenames:
                metafunc.parametrize("mode", ["train", "eval"])

        @pytest.fixture
        def device(request):
            return request.config.getoption("--device")
    """,
    "test_it.py": """
        import sys
        import harness
        import pytest

        def test_fixture(device, mode): assert device == "given" and harness.ANSWER == 42

        @pytest.mark.parametrize("devices, device_info", [(1, 2)])
        def test_parametrized(devices, device_info): assert (devices, device_info) == (1, 2)

        @pytest.mark.distributed(world_size=9)
        @pytest.mark.requires_gpu(2)
        def test_marked(): pass

        def test_little_is_loaded():
            assert not {"torch", "coverage", "rich", "accel_harness.plugin.wiring"} & set(sys.modules)
    """,
}


def test_a_project_with_its_own_names_runs_as_before(project):
    for name, text in OWN_THINGS.items():
        project.write(name, text)
    with_harness = project.run(
        *project.pytest_command("-v", "--device", "given", "--strict-markers")
    ).passed()
    without = project.run("pytest", "-v", "--device", "given", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert list(with_harness.outcomes.items()) == list(without.outcomes.items())
    assert with_harness.closing_line == "5 passed"
    assert "harness:" not in with_harness.out


def test_a_mark_that_the_project_has_registered_stays_its_own_beside_a_declaration(faked):
    faked.declare()
    faked.write("conftest.py", OWN_THINGS["conftest.py"])
    faked.tests("""
        @pytest.mark.requires_gpu
        def test_bare(): pass
        @pytest.mark.requires_gpu(2)
        def test_with_a_count(): pass
        @requires_gpu
        def test_imported(): pass
        @pytest.mark.requires_cuda
        def test_not_registered(): pass
    """)
    ran = faked.pytest().passed()
    assert ran.cases("passed") == ["test_bare", "test_with_a_count"]
    assert ran.cases("suppressed") == ["test_imported", "test_not_registered"]


def test_a_fixture_can_wrap_ours(faked):
    faked.declare('backends = ["cpu", "cuda"]')
    faked.write("conftest.py", "import pytest\n@pytest.fixture\ndef device(device): return str(device)")
    faked.write("test_it.py", "def test_a(device): assert device == 'cpu'")
    assert faked.pytest().outcomes == {"test_a[cpu]": "passed", "test_a[cuda]": "suppressed"}


def test_an_unregistered_mark_with_arguments_is_the_projects_own(faked):
    faked.write("test_it.py", "import pytest\n@pytest.mark.requires_cuda(11)\ndef test_a(): pass")
    assert faked.pytest().outcomes == {"test_a": "passed"}


def test_a_suite_can_still_find_out_that_it_has_no_such_fixture(faked):
    faked.tests("""
        @pytest.mark.parametrize("name", ["device", "devices", "device_info", "mode"])
        def test_a(request, name):
            with pytest.raises(pytest.FixtureLookupError): request.getfixturevalue(name)
    """)
    assert faked.pytest().closing_line == "4 passed"


def test_no_more_is_loaded_under_xdist(faked):
    faked.write(
        "conftest.py",
        """
        import os, sys

        def pytest_unconfigure():
            with open("loaded", "a") as file:
                print(*sorted(name for name in sys.modules if name.startswith("accel_harness")), file=file)
        """,
    )
    faked.write("test_it.py", "def test_a(): pass")
    for options in ([], ["-n1"]):
        faked.run(*faked.pytest_command(*options)).passed()
    alone, worker, controller = (faked.path / "loaded").read_text().splitlines()
    assert alone == worker == controller
    assert len(alone.split()) <= 12
