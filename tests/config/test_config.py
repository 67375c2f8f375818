import pytest

from accel_harness.config.declaration import load_config
from accel_harness.config.job_settings import Container, Runner
from accel_harness.errors import HarnessError


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "pyproject.toml").write_bytes(f"[tool.harness]\n{text}".encode(encoding))
        return load_config(tmp_path)

    return load


def test_defaults(tmp_path):
    config = load_config(tmp_path)
    assert not config.declared
    assert config.backends == ("cpu", "cuda", "rocm", "mps", "xpu")
    assert (config.modes, config.compile_backend) == (("eager", "compile"), "inductor")


def test_spelling_is_forgiving(load):
    config = load(
        'backends = [" CPU", "Cuda "]\r\nmodes = "Eager"\r\nPlain_Tests = "CPU"\r\n'
        "[tool.harness.backend.SIM]\r\nredirect_cuda = true\r\npaths = 'src\\sim'\r\n",
        "utf-8-sig",
    )
    assert (config.backends, config.modes, config.plain_tests) == (("cpu", "cuda"), ("eager",), "cpu")
    assert (config.of("sim").options, config.of("sim").paths) == ({"redirect_cuda": True}, ("src/sim",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("backend_s = []", "tool.harness: unknown key 'backend_s'; did you mean 'backends'?"),
        ('backends = ["cdua"]', "tool.harness.backends: unknown backend 'cdua'; did you mean 'cuda'?"),
        ("backends = []", "backends: expected one or more backend names, found []"),
        ("backends = 3", "backends: expected one or more backend names, found 3"),
        ('backend = ["cpu"]', "tool.harness.backend: expected a table"),
        ('modes = ["compiled"]', "did you mean 'compile'?"),
        ('backend.cuda.path = "x"', "tool.harness.backend.cuda: unknown key 'path'; did you mean 'paths'?"),
        ("backend.cuda.devices = 2", "tool.harness.backend.cuda: unknown key 'devices'"),
        ("backend.sim.devices = true", "backend.sim.devices: expected a whole number from 1 up, found True"),
        ('backend.sim.float64 = "no"', "expected true or false, found 'no'"),
        ('backend.cuda.when = "label:"', "did you mean 'label:NAME'?"),
        ("ci.python = [3.20]", "tool.harness.ci.python: write the Python version 3.2 as a string"),
        ('ci.python = "3.9"', 'from "3.10" up'),
        ('allow-unrun = [{ unmet = "memroy" }]', "did you mean 'memory'?"),
        ('plain-tests = "cpu"\nplain_tests = "cpu"', "given twice"),
        ("backends = [cpu]", "line 2"),
        pytest.param("backends = " + "[" * 2000, "nested", id="deep"),
        ('torch = ["2.6"]', "tool.harness: unknown key 'torch'; it belongs in [tool.harness.ci]"),
        ('ci.backends = "cpu"', "tool.harness.ci: unknown key 'backends'; it belongs in [tool.harness]"),
        (
            "backend.cuda.env.A = 1",
            'belongs in [[tool.harness.ci.override]], with match = { backend = "cuda" }',
        ),
        ("backend.cuda.known-failures = []", "backend.cuda.known-failures: expected a string, found []"),
        ("ci.torch = [2.10]", "tool.harness.ci.torch: write the torch version 2.1 as a string"),
        ('ci.torch = "2.1"', 'ci.torch: expected a torch release from "2.2" up, "latest" or "nightly"'),
        ('ci.exclude = [{ python-version = "3.10" }]', "'python-version'; here it is called 'python'"),
        ("ci.include.continue-on-error = true", "here it is called 'allow-failure'"),
        ('backends.cuda.runs-on = "a"', "backends: expected a list of names; a backend's own table is"),
        ('ci.schedule = "daily"', "ci.schedule: expected five cron fields"),
        ('ci.schedule = "0 24 * * *"', "ci.schedule: the hour runs from 0 to 23, found '24'"),
        ('ci.schedule = "0 0 * * 7"', "the day of the week runs from 0 to 6"),
        ('ci.paths-ignore = "docs/**"', "here it is called 'if-changed'"),
        ('ci.if-changed = "../other"', "ci.if-changed: expected a path that is relative"),
        ('ci.if-changed = ["!docs/**", "docs/a.py"]', "'docs/a.py' cannot undo a pattern with `!`"),
        ('ci.steps-after = [{ name = "b" }]', "ci.steps-after[0]: a step needs either"),
        ('ci.env.A = "\\u0000"', "ci.env.A: a variable cannot hold"),
        ('ci.torch = ">=2.6"', "ci.torch: expected a torch release"),
        ('ci.torch = "nightyl"', "did you mean 'nightly'?"),
        ('ci.installer = "poetry"', "tool.harness.ci.installer: unknown value 'poetry'; (valid: pip, uv)"),
        ('ci = { os = "a", runs-on = "b" }', "tool.harness.ci.runs-on: it takes the place of `os`"),
        ('ci.runs-on = { grup = "a" }', "ci.runs-on: unknown key 'grup'; did you mean 'group'?"),
        ('ci.container = { options = "-t" }', "tool.harness.ci.container: the key 'image' is missing"),
        ('ci.container = "${{ vars.IMAGE }}"', "ci.container: Actions would not fill in"),
        ('ci.args = "-m \'not slow"', "tool.harness.ci.args: No closing quotation"),
        ('ci.working-directory = "/src"', "ci.working-directory: expected a path that is relative"),
        ('ci.steps = [{ run = "a" }, { name = "b" }]', "ci.steps[1]: a step needs either `uses` or `run`"),
        ('ci.steps = [{ uses = "actions/cache" }]', "ci.steps[0].uses: expected owner/action@version"),
        (
            'ci.steps = [{ uses = "a/b@v1", with.day = 2020-01-01 }]',
            "ci.steps[0].with.day: expected a string",
        ),
        (
            'ci.exclude = [{ os = "a" }, { torhc = "2.6" }]',
            "ci.exclude[1]: unknown key 'torhc'; did you mean",
        ),
        ("ci.exclude = [{ os = [] }]", "ci.exclude[0].os: expected one or more values"),
        ('ci.override = [{ args = "-x" }]', "tool.harness.ci.override[0]: the key 'match' is missing"),
        ('ci.override = [{ backend = "cuda" }]', "override[0]: unknown key 'backend'; it belongs in `match`"),
        ('ci.override = [{ match = "cuda" }]', "ci.override[0].match: expected a table, found 'cuda'"),
        ('ci.include = [{ allow-failure = "yes" }]', "ci.include[0].allow-failure: expected true or false"),
        ('ci.include = [{ resolution = "lowest-direct" }]', "ci.include[0].resolution: pip cannot choose"),
    ],
)
def test_mistakes_name_the_file_and_the_key(load, tmp_path, text, message):
    with pytest.raises(HarnessError) as caught:
        load(text)
    assert str(caught.value).startswith(str(tmp_path / "pyproject.toml"))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 2**20, "larger than the limit of 1 MiB"),
        ("a." * 20_000 + "a = 1", "a key has more than 100 parts"),
        ("x = { " + "'a' . " * 20_000 + "a = 1 }", "a key has more than 100 parts"),
        (f"ci.exclude = [{'{},' * 300}]", "it has 300 entries, and the limit is 256"),
        (f"backends = '{'a' * 500_000}'", "unknown backend 'aaa"),
        (f"{'a' * 500_000} = 1", "unknown key 'aaa"),
        (f"ci.env.{'a' * 500_000} = []", "expected a string"),
        (f"ci.shards = {'9' * 5000}x", "pyproject.toml: "),
        (f"ci.steps.uses = '{'/' * 60_000}'", "expected owner/action@version"),
        (f"ci.args = '{'a' * 500_000}'", "the limit is 65,536"),
    ],
    ids=lambda value: value[:20],
)
def test_oversized_input_gets_a_short_refusal(load, text, message):
    with pytest.raises(HarnessError, match=message) as caught:
        load(text)
    assert len(str(caught.value)) < 1000


@pytest.mark.parametrize("text", ["ci.trigger = 1", 'backends = "gpu"', 'ci.when = "nightly"'])
def test_there_is_no_hint_unless_a_spelling_is_close(load, text):
    with pytest.raises(HarnessError, match=r"'; \(valid: "):
        load(text)


@pytest.mark.parametrize(
    ("text", "field", "value"),
    [
        ("args = \"-m 'not slow'\"", "args", ("-m", "not slow")),
        ('args = ["-m", "not slow", "-k", ""]', "args", ("-m", "not slow", "-k", "")),
        ("", "extras", None),
        ("extras = []", "extras", ()),
        ('groups = "test"', "groups", ("test",)),
        ('container = "ubuntu:24.04"', "container", Container("ubuntu:24.04")),
        ('container = { image = "a", volumes = "/b:/c" }', "container", Container("a", volumes=("/b:/c",))),
        ('runs-on = { group = "big", labels = "gpu" }', "runs_on", Runner(("gpu",), "big")),
        ('when = ["Merge_Queue", "Label: Run GPU"]', "when", ("merge-queue", "label:Run GPU")),
        ("if_changed = 'src\\cuda'", "if_changed", ("src/cuda",)),
        ("Working_Directory = 'tests\\unit'", "working_directory", "tests/unit"),
    ],
)
def test_a_job_setting_reads_alike_in_all_three_places(load, text, field, value):
    tables = ("[tool.harness.ci]", "[[tool.harness.ci.override]]\nmatch = {}", "[[tool.harness.ci.include]]")
    config = load("".join(f"{table}\n{text}\n" for table in tables))
    assert [getattr(settings, field) for _, settings in config.ci.settings_tables()] == [value] * 3


def test_known_failures_is_a_path(load):
    config = load("backend.sim.known-failures = 'tests\\sim.txt'")
    assert (config.of("sim").known_failures, config.of("cpu").known_failures) == ("tests/sim.txt", None)


def test_utf16_is_refused_and_not_overlooked(load):
    with pytest.raises(HarnessError, match="not UTF-8"):
        load('backends = "cpu"', "utf-16")


def test_a_package_inherits_its_repositorys_declaration_and_no_other(load, tmp_path):
    load('backends = "cpu"')
    package = tmp_path / "libs" / "a"
    package.mkdir(parents=True)
    (package / "pyproject.toml").write_text('[project]\nname = "my-harness"\n')
    assert load_config(package).root == tmp_path
    (package / ".git").mkdir()
    assert not load_config(package).declared


def test_only_the_paths_of_a_suite_get_forward_slashes(load):
    suites = load(r"ci.suites.a = ['tests\a.py::test[\n]', '-W', 'ignore:a\.b']").ci.suites
    assert suites["a"] == (r"tests/a.py::test[\n]", "-W", r"ignore:a\.b")


def test_extras_may_be_written_as_for_pip(load):
    assert load('ci.extras = "test, dev"').ci.settings.extras == ("test", "dev")
