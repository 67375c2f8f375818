"""Coverage for each backend, from real pytest-cov runs. `#: names` says who must hit a line."""

import re
import shutil
from xml.etree import ElementTree

import pytest

from support.machine import T4

LIBRARY = """
    def place(kind):             #: cpu cuda
        if kind == "cuda":       #: cpu cuda
            return "gpu"         #: cuda
        return "host"            #: cpu

    def only_plain():            #: cpu cuda
        return 1                 #: cpu

    def shared_setup():          #: cpu cuda
        return 2                 #: cpu cuda

    def shared_teardown():       #: cpu cuda
        return 3                 #: cpu cuda

    def gpu_setup():             #: cpu cuda
        return 4                 #: cuda

    def model(kind):             #: cpu cuda
        if kind == "cuda":       #: cpu cuda
            return 5             #: cuda
        return 6                 #: cpu

    def never():                 #: cpu cuda
        return 7                 #:
"""
LAZY = """
    SIZE = 1                     #: cpu cuda
    def size():                  #: cpu cuda
        return SIZE              #:
"""
SUITE = """
    import lib

    @pytest.fixture(scope="session")
    def shared():
        yield lib.shared_setup()
        lib.shared_teardown()

    @pytest.fixture(scope="module")
    def for_gpu(): return lib.gpu_setup()

    @pytest.fixture(scope="module")
    def model(device): return lib.model(device.type)

    def test_a(device, shared, model):
        import lib.lazy
        lib.place(device.type)

    @requires_gpu
    def test_b(device, for_gpu): pass

    def test_plain(): lib.only_plain()
"""
MEASURE = ("--cov=lib", "--cov-report=", "--harness-out=out")


@pytest.fixture
def gpu(faked):
    faked.machine.nvidia(T4)
    faked.write("lib/__init__.py", LIBRARY)
    faked.write("lib/lazy.py", LAZY)
    faked.tests(SUITE)
    return faked


def hits(project, backend, name="lib/__init__.py"):
    """Whether each measurable line was hit, from the XML that `harness coverage` wrote."""
    files = ElementTree.parse(project.path / "xml" / f"{backend}.xml").iter("class")
    lines = [line for each in files if each.get("filename") == name for line in each.iter("line")]
    return {int(line.get("number")): line.get("hits") == "1" for line in lines}


def check_annotations(project, *names):
    project.harness("coverage", "out", "--xml", "xml").passed()
    for name in names:
        lines = enumerate((project.path / name).read_text().splitlines(), 1)
        notes = {number: line.partition("#:")[2].split() for number, line in lines if "#:" in line}
        for backend in ("cpu", "cuda"):
            assert hits(project, backend, name) == {number: backend in who for number, who in notes.items()}
        assert hits(project, "all", name) == {number: bool(who) for number, who in notes.items()}


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ([], ""),
        (["-n2"], ""),
        (["--cov-branch"], ""),
        (["--cov-context=test"], ""),
        (["--cov-context=test", "-n1"], "[run]\nrelative_files = true\ncontext = linux"),
        ([], "[run]\ncore = sysmon"),
    ],
    ids=["alone", "xdist", "branch", "test-contexts", "own-context", "sysmon"],
)
def test_one_run_splits_by_backend(gpu, options, settings):
    gpu.write(".coveragerc", settings)
    gpu.pytest(*MEASURE, "-Werror", *options).passed()
    check_annotations(gpu, "lib/__init__.py", "lib/lazy.py")


def test_the_users_own_contexts_are_kept(gpu):
    gpu.pytest(*MEASURE, "--cov-context=test").passed()
    report = gpu.run("coverage", "json", "--show-contexts", "-o", "-").json
    assert report["files"]["lib/__init__.py"]["contexts"]["3"] == [
        "harness:cuda|test_it.py::test_a[cuda]|run"
    ]


@pytest.mark.parametrize(
    ("settings", "start", "parallel"),
    [
        (
            "patch = subprocess",
            "subprocess.run([sys.executable, '-c', f'import lib; lib.place({kind!r})'])",
            [],
        ),
        ("patch = subprocess", "in_process('spawn', kind)", ["-n1"]),
        ("patch = _exit, fork", "in_process('fork', kind)", []),
        ("concurrency = multiprocessing", "in_process('spawn', kind)", []),
    ],
    ids=["subprocess", "spawn in a worker", "fork", "multiprocessing"],
)
def test_a_child_process_counts_for_its_case(gpu, settings, start, parallel):
    gpu.write(".coveragerc", f"[run]\nsource = lib\nparallel = true\n{settings}")
    gpu.write("lib/__init__.py", LIBRARY.partition("\n\n")[0])
    gpu.tests(f"""
        import multiprocessing, subprocess, sys
        import lib

        def in_process(method, kind):
            child = multiprocessing.get_context(method).Process(target=lib.place, args=(kind,))
            child.start()
            child.join()

        def test_a(device):
            kind = device.type
            {start}
    """)
    gpu.pytest(*MEASURE, *parallel).passed()
    check_annotations(gpu, "lib/__init__.py")


def test_separate_runs_merge_and_a_rerun_replaces_its_job(gpu):
    gpu.declare('plain-tests = "cpu"')
    for backend in ("cpu", "cuda"):
        gpu.pytest(*MEASURE, "--harness-backends", backend, "--harness-job", backend).passed()
    check_annotations(gpu, "lib/__init__.py")
    gpu.tests(SUITE.replace("lib.only_plain()", "pass"))
    gpu.pytest(*MEASURE, "--harness-backends=cpu", "--harness-job=cpu").passed()
    assert 7 in gpu.harness("coverage", "out", "--json").json["total"]["missing"]["lib/__init__.py"]


@pytest.mark.parametrize("in_git", [True, False])
def test_a_deleted_test_no_longer_counts_once_its_job_has_run_again(gpu, in_git):
    if in_git:
        gpu.commit()
    job = (*MEASURE, "--harness-backends=cpu", "--harness-job=cpu")
    gpu.pytest(*job).passed()
    gpu.tests(SUITE.replace("def test_plain(): lib.only_plain()", ""))
    gpu.pytest(*job).passed()
    missing = gpu.harness("coverage", "out", "--json").json["total"]["missing"]["lib/__init__.py"]
    assert (7 in missing, gpu.harness("report", "out", "--json").json["counts"]["passed"]) == (True, 1)


def test_lines_and_branches_merge_as_lines(gpu):
    gpu.declare('plain-tests = "cpu"')
    gpu.pytest(*MEASURE, "--harness-backends=cpu", "--cov-branch").passed()
    gpu.pytest(*MEASURE, "--harness-backends=cuda").passed()
    check_annotations(gpu, "lib/__init__.py")
    assert "only some runs measured branches" in gpu.harness("coverage", "out").err


OWNED = """
    def place(kind):
        if kind == "cuda":  # harness: cuda
            return "gpu"
        if kind == "amd":  # noqa  # Harness: rocm, xpu
            return "amd"
        if kind == "cpu":  # harness: we measure this on every backend
            return "# harness: mps"
        else:  # harness: gpu
            return "other"
"""


@pytest.fixture
def owned(faked):
    faked.declare('backend.cuda.paths = "lib/cuda/**"\n[tool.coverage.run]\nbranch = true')
    faked.write("lib/__init__.py", OWNED)
    faked.write("lib/cuda/__init__.py", "A = 1\nB = 2")
    faked.tests("import lib\ndef test_a(device): lib.place(device.type)")
    return faked


def test_owned_lines_are_unmeasured_without_their_backend(owned):
    owned.pytest(*MEASURE).passed()
    found = owned.harness("coverage", "out", "--json").passed().json
    assert (list(found["backends"]), found["total"]["percent"]) == (["cpu"], 100)
    assert found["unmeasured"] == {"lib/__init__.py": [2, 3, 4, 5, 9], "lib/cuda/__init__.py": [1, 2]}
    assert "lib/__init__.py:4-5 needs rocm or xpu, which did not run" in owned.harness("coverage", "out").out


def test_owned_lines_count_for_their_backend_alone(owned):
    owned.machine.nvidia(T4)
    owned.pytest(*MEASURE).passed()
    found = owned.harness("coverage", "out", "--json", "--xml", "xml").passed().json
    assert hits(owned, "cpu") == {1: True, 6: True, 7: True}
    assert hits(owned, "cuda") == {1: True, 2: True, 3: True, 6: False, 7: False, 9: False}
    assert (hits(owned, "cpu", "lib/cuda/__init__.py"), found["backends"]["cpu"]["percent"]) == ({}, 100)
    assert found["total"]["missing"] == {"lib/__init__.py": [9], "lib/cuda/__init__.py": [1, 2]}
    assert found["unmeasured"] == {"lib/__init__.py": [4, 5]}


@pytest.mark.parametrize(
    ("line", "message"),
    [("A = 1  # harness: cdua", "did you mean 'cuda'?"), ("# harness: cuda\nA = 1", "the end of a line")],
)
def test_a_comment_that_would_do_nothing_is_refused(owned, line, message):
    owned.write("lib/other.py", line)
    owned.pytest(*MEASURE).passed()
    owned.harness("coverage", "out").refused(2, "other.py:1: ", message)
    owned.harness("report", "out", "--coverage=out-xml").refused(1, "coverage fails: ", message)


def test_a_report_with_coverage_fails_if_none_was_measured(gpu):
    gpu.pytest("--harness-out=out").passed()
    gpu.harness("report", "out", "--coverage=out-xml").refused(1, "coverage fails: ", "add --cov=PACKAGE")


def test_fail_under_and_omit_apply_to_the_merged_total(gpu):
    gpu.write(".coveragerc", "[report]\nfail_under = 90\nomit = lib/lazy.py")
    gpu.pytest(*MEASURE, "--harness-backends=cpu").passed()
    gpu.harness("coverage", "out").refused(1, "is under fail_under = 90")
    gpu.harness("report", "out", "--check").passed()
    ran = gpu.harness("report", "out", "--check", "--coverage=out-xml")
    ran.refused(1, "all files", "PASSED", "coverage fails: the total")
    assert sorted(path.name for path in gpu.path.glob("out-xml/*")) == ["all.xml", "cpu.xml"]
    gpu.pytest(*MEASURE, "--harness-backends=cuda").passed()
    assert "lazy" not in gpu.harness("coverage", "out").passed().out
    assert gpu.pytest(*MEASURE, "--cov-fail-under=100").status == 1


def test_an_installed_copy_is_reported_as_its_source(gpu):
    site = gpu.path / ".venv" / "site-packages"
    (gpu.path / "src").mkdir()
    shutil.copytree(shutil.move(gpu.path / "lib", gpu.path / "src"), site / "lib")
    gpu.env["PYTHONPATH"] += f":{site}"
    gpu.pytest(*MEASURE).passed()
    check_annotations(gpu, "src/lib/__init__.py")


def test_another_checkout_with_other_line_endings_is_the_same_source(gpu):
    gpu.commit()
    gpu.pytest(*MEASURE).passed()
    gpu.path = gpu.path.rename(gpu.path.with_name("else where"))
    gpu.write("lib/lazy.py", (gpu.path / "lib/lazy.py").read_text().replace("\n", "\r\n"))
    check_annotations(gpu, "lib/lazy.py")
    assert gpu.harness("coverage", gpu.path / "out", cwd="..").status == 0


def test_changed_source_is_refused_until_its_job_runs_again(gpu):
    gpu.pytest(*MEASURE, "--harness-job=all").passed()
    gpu.write("lib/lazy.py", "CHANGED = 1")
    gpu.harness("coverage", "out").refused(2, "lib/lazy.py", "differs from the file that all measured")
    gpu.pytest(*MEASURE, "--harness-job=all", "-k", "test_a").passed()
    assert "left out 1 record(s) of other code" in gpu.harness("coverage", "out").passed().err


def test_a_generated_file_may_differ(gpu):
    gpu.write(".gitignore", "_version.py")
    version = gpu.write("lib/_version.py", "VERSION = 1")
    gpu.commit()
    gpu.pytest(*MEASURE).passed()
    version.unlink()
    assert "_version" not in gpu.harness("coverage", "out").passed().out


@pytest.mark.parametrize("stop", ["raise KeyboardInterrupt", "import os; os._exit(1)"])
def test_a_stopped_run_is_not_blamed_on_a_missing_option(gpu, stop):
    gpu.tests(f"def test_a(device):\n    {stop}")
    gpu.pytest(*MEASURE, "--harness-job=mine")
    gpu.harness("coverage", "out").refused(2, "mine was stopped before its end")


def test_bad_input(gpu):
    gpu.harness("coverage", "out").refused(2, "out: no such folder")
    gpu.harness("coverage", "lib").refused(2, "no records in lib")
    gpu.pytest("--harness-out=bare").passed()
    gpu.harness("coverage", "bare").refused(2, "add --cov")
    gpu.pytest(*MEASURE).passed()
    gpu.harness("coverage", "out", "--xml", "test_it.py/x").refused(2, "cannot write")
    [data] = gpu.path.glob("out/*.coverage")
    data.write_text("not a database")
    gpu.harness("coverage", "out").refused(2, data.name, "not coverage data")


NPU = """
from accel_harness import Backend, DeviceInfo

class Npu(Backend):
    device_type = "cpu"  # for the probe, since the device below has no kernels
    def describe(self): return [DeviceInfo("npu", "npu")]
"""


def test_a_custom_backward_on_an_accelerator(project):
    """A bare PrivateUse1 device needs no hardware, yet gets an autograd thread of its own, as a GPU does."""
    project.machine.add_plugin(NPU, backends={"npu": "Npu"})
    project.declare('backends = "npu"')
    project.write(
        "lib/__init__.py",
        """
        import torch

        torch.utils.backend_registration._setup_privateuseone_for_python_backend("npu")

        def empty():
            return torch._C._acc.create_empty_tensor((2,), torch.float32)

        class Custom(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x: empty())

            @staticmethod
            def backward(ctx, grad):
                return None
        """,
    )
    project.tests("""
        from lib import Custom, empty
        def test_a(device): Custom.apply(empty().requires_grad_()).backward(empty())
    """)
    assert project.pytest(*MEASURE).outcomes == {"test_a[npu]": "passed"}
    project.declare()  # the command needs no plugin to report on its backend
    missing = project.harness("coverage", "out", "--json").json["backends"]["npu"]["missing"]
    assert missing == {"lib/__init__.py": []}


@pytest.mark.parametrize(("measured", "calls"), [("true", [False]), ("false", [])])
def test_measure_backward_says_whether_autograd_keeps_its_threads(gpu, measured, calls):
    gpu.declare(f"measure-backward = {measured}")
    gpu.tests(f"""
        import contextlib, torch, lib
        calls = []
        torch.autograd.set_multithreading_enabled = lambda on: contextlib.nullcontext(calls.append(on))
        def test_a(device): assert calls == {calls}
    """)
    assert gpu.pytest(*MEASURE, "--harness-backends=cuda").outcomes == {"test_a[cuda]": "passed"}


def test_sim_has_its_own_figure_and_stays_out_of_the_total(project):
    project.declare('backends = ["cpu", "sim"]')
    project.write("lib/__init__.py", re.sub('"cuda"', '"sim"', LIBRARY.partition("\n\n")[0]))
    project.tests("import lib\ndef test_a(device): lib.place(device.type)")
    project.pytest(*MEASURE).passed()
    project.harness("coverage", "out", "--xml", "xml").passed()
    assert (hits(project, "sim")[3], hits(project, "all")[3]) == (True, False)
