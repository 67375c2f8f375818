"""One test for each use of pytest's private API, so that a new pytest says which one it has broken."""

import pytest

from accel_harness.plugin import pytest_compat

pytestmark = pytest.mark.stand_in
NO_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
SEEN = {}


def pytest_generate_tests(metafunc):
    if metafunc.function.__name__ == "test_what_is_seen_at_collection":
        metafunc.parametrize("number", [pytest.param(1, marks=pytest.mark.filterwarnings("error")), 2])
        SEEN["calls"] = [dict(call.params) for call in pytest_compat.calls(metafunc)]
        SEEN["marks"] = {mark.name for mark in pytest_compat.all_marks(metafunc)}
        SEEN["requested"] = list(pytest_compat.requested(metafunc))
        SEEN["chains"] = set(pytest_compat.chains(metafunc))
        del pytest_compat.calls(metafunc)[1]


@pytest.fixture
def inner():
    return "inner"


@pytest.fixture
def outer(inner):
    return "outer"


def test_what_is_seen_at_collection(outer, number):
    assert number == 1  # the second parameter set was removed
    assert SEEN["calls"] == [{"number": 1}, {"number": 2}]
    assert SEEN["marks"] == {"stand_in", "filterwarnings"}
    assert "outer" in SEEN["requested"]
    assert "inner" not in SEEN["requested"]
    assert {"outer", "inner"} <= SEEN["chains"]


def test_the_rootdir_that_pytest_chooses(pytestconfig):
    assert pytest_compat.rootdir_and_settings_file(pytestconfig, [__file__]) == (
        pytestconfig.rootpath,
        pytestconfig.inipath,
    )


class TestOverride:
    @pytest.fixture
    def inner(self, inner):
        return "overridden"

    def test_a_chain_ends_in_the_fixture_that_wins(self, request, inner):
        chain = pytest_compat.chains(request.node)["inner"]
        assert [fixture.argnames for fixture in chain] == [(), ("inner",)]


@pytest.mark.parametrize("inner", [3])
def test_parameters_and_the_fixtures_that_they_hide(request, inner):
    assert pytest_compat.parameters(request.node) == {"inner": 3}
    [hidden] = pytest_compat.visible_fixtures(request.node, "inner")
    assert hidden.func.__name__ == "inner"


def test_drop_fixture_values(request, inner):
    assert request.node.funcargs["inner"] == "inner"
    pytest_compat.drop_fixture_values(request.node)
    assert request.node.funcargs["inner"] is None


def test_last_failed(faked):
    faked.write(
        "conftest.py",
        """
        from accel_harness.plugin import pytest_compat

        def pytest_sessionstart(session):
            print("<", *sorted(pytest_compat.last_failed(session.config)), ">")
            if session.config.option.keyword:
                pytest_compat.leave_cache_unchanged(session.config)

        def pytest_unconfigure(config): pytest_compat.add_to_last_failed(config, ["test_it.py::test_added"])
        """,
    )
    faked.tests("def test_added(): pass\ndef test_other(): assert False\ndef test_fails(): assert False")
    faked.pytest("-k", "other")
    assert "< test_it.py::test_added >" in faked.pytest("test_it.py::test_fails").out
    assert faked.pytest("--lf").outcomes == {"test_added": "passed", "test_fails": "failed"}


def test_parameter_set():
    assert isinstance(pytest.param(1, 2), pytest_compat.ParameterSet)
    assert not isinstance((1, 2), pytest_compat.ParameterSet)


def test_as_subclass():
    class Subclass(pytest.MarkDecorator):
        pass

    decorator = pytest_compat.as_subclass(pytest.mark.skip(reason="why"), Subclass)
    assert (type(decorator), decorator.kwargs) == (Subclass, {"reason": "why"})


HOOKS = """
    import pytest
    from accel_harness.plugin import pytest_compat

    def say(*words): print("\\n<", *words, ">")

    def pytest_sessionstart(session):
        say("program", pytest_compat.ends_with_pytest())
        say("pytest-cov", pytest_compat.has_pytest_cov(session.config))

    @pytest.hookimpl(wrapper=True)
    def pytest_generate_tests(metafunc):
        if "replaced" not in metafunc.fixturenames: return (yield)
        with pytest_compat.replacing_parametrize(metafunc, lambda name, *_, **__: say("parametrize", name)):
            yield

    def pytest_itemcollected(item):
        if item.name == "test_replaced": pytest_compat.replace_phases(item, lambda: say("other set-up"))

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report():
        report = yield
        if report.failed: say("collected", repr(pytest_compat.collection_error(report)))
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(item):
        yield
        say(item.name, pytest_compat.unittest_had_problem(item))

    def pytest_runtest_logreport(report):
        if pytest_compat.is_subtest(report): say("subtest", report.outcome)
        if pytest_compat.is_unexpected_pass(report): say("unexpected", report.head_line)
        if pytest_compat.is_worker_crash(report): say("crashed", report.nodeid)
"""


@pytest.fixture
def hooked(faked):
    faked.write("conftest.py", HOOKS)
    return faked


def test_what_hooks_can_see(hooked):
    hooked.write("test_broken.py", "raise KeyError('at import')")
    hooked.tests("""
        import unittest
        from accel_harness.plugin import pytest_compat

        class TestA(unittest.TestCase):
            def test_passes(self):
                with self.subTest(): pass
            def test_skips(self): self.skipTest("why")

        @pytest.mark.xfail(strict=True)
        def test_mended(): pass

        @pytest.mark.parametrize("replaced", [1])
        def test_replaced(replaced): assert False

        @pytest.fixture(scope="module")
        def scoped():
            yield
            print("< torn down >")

        def test_ends_scopes(scoped, request):
            pytest_compat.tear_down_for(request.session, None)
            print("< after >")
    """)
    out = hooked.pytest("-s", "--continue-on-collection-errors").out
    for said in ("unexpected test_mended", "pytest-cov False"):
        assert f"< {said} >" in out
    for said in ("parametrize replaced", "other set-up", "test_replaced False"):
        assert f"< {said} >" in out
    for said in ("program True", "collected KeyError('at import')", "test_passes False", "test_skips True"):
        assert f"< {said} >" in out
    assert "< torn down >\n< after >" in out
    assert ("< subtest passed >" in out) == (pytest.version_tuple >= (9,))


def test_what_is_seen_of_xdist_and_pytest_cov(hooked):
    hooked.tests("import os\ndef test_exits(): os._exit(1)")
    out = hooked.pytest("-n1", "--max-worker-restart=0", "--cov=.").out
    assert "< crashed test_it.py::test_exits >" in out
    assert "< pytest-cov True >" in out


def test_a_call_of_main_is_not_the_program(hooked):
    out = hooked.run("python", "-c", "import pytest; pytest.main(['-s'])", env=NO_PLUGINS).out
    assert "< program False >" in out
    assert "< program True >" in hooked.run("pytest", "-s", env=NO_PLUGINS).out


@pytest.mark.parametrize("order", [["-pother", "-pharness"], ["-pharness", "-pother"]])
def test_another_plugins_fixture_wins_whichever_loads_first(faked, order):
    faked.write("other.py", "import pytest\n@pytest.fixture(scope='session')\ndef device(): return 'iPhone'")
    faked.write("test_it.py", "def test_a(device): assert device == 'iPhone'")
    assert faked.run("python", "-m", "pytest", "-v", *order, env=NO_PLUGINS).outcomes == {"test_a": "passed"}
