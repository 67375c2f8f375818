"""Which tests each kind of change selects. One real run is the baseline for all."""

import shutil

import pytest

from accel_harness.records.checkout import Checkout
from accel_harness.selection.baseline import Selection, Setting, read_baseline
from support.project import Project

FILES = {
    "pyproject.toml": '[tool.harness]\nbackends = "cpu"\nbackend.cpu.select = "changed"',
    "README.md": "",
    "guide.md": "",
    "docs/logo.png": "",
    "weights.bin": "",
    "examples/a.yaml": "",
    "plugin.py": "",
    "script.py": "print(1)",
    "unused.py": "A = 1",
    "conftest.py": """
        import pytest, lib
        pytest_plugins = ["plugin"]
        @pytest.fixture(scope="session")
        def other(): pass
        @pytest.fixture(scope="session")
        def model(request): return lib.build(), request.getfixturevalue("other")
    """,
    "lib/__init__.py": "from .ops import *\nfrom .state import remembered, tabled, lazy, wrapped\nfrom .layers import Sub as Layer",
    "lib/prompt.md": "",
    "lib/ops.py": """
        import math
        import compiler
        __all__ = ["add", "scale", "build", "in_thread", "kernel", "parameters", "inlined"]
        FACTOR = 2
        DERIVED = FACTOR + 1

        def add(a, b):
            "Add them."
            return a + b
        def scale(a): return a * DERIVED
        def build(): return "model"
        def in_thread(): return "thread"
        def parameters(): return [1]
        def at_import(): return 1
        SETTING = at_import()
        def never_called(): return 0
        def inlined(): return "inlined"
        @compiler.jit
        def kernel(): return "kernel"
    """,
    "lib/state.py": """
        import functools
        _TABLE = {}
        def slow(): return "slow"
        @functools.cache
        def remembered(): return slow()
        def entry(): return "entry"
        def tabled():
            if 1 not in _TABLE:
                _TABLE[1] = entry()
            return _TABLE[1]
        def weights(): return "weights"
        class Lazy:
            value = None
            def get(self):
                if self.value is None:
                    self.fill()
                return self.value
            def fill(self): self.value = weights()
        lazy = Lazy()
        def unwrapped(): return "unwrapped"
        wrapped = functools.lru_cache(None)(unwrapped)
    """,
    "lib/layers.py": """
        class Base:
            def forward(self): return "base"
        class Sub(Base):
            width = 1
    """,
    "lib/cli.py": "if __name__ == '__main__':\n    print(1)",
    "lib/late.py": "def compute(): return 1\nVALUE = compute()",
    "test_ops.py": """
        import pytest, subprocess, sys, threading
        import compiler, lib
        from lib import add

        def test_add(): add(1, 2)
        def test_scale(): lib.scale(1)
        def test_first_model(model): pass
        def test_second_model(request): request.getfixturevalue("model")
        def test_thread():
            thread = threading.Thread(target=lib.in_thread)
            thread.start(); thread.join()
        def test_layer(): lib.Layer().forward()
        def test_kernel(): lib.kernel
        def test_compiled(): compiler.compile(lib.inlined)
        def test_child(): subprocess.run([sys.executable, "-I", "-S", "script.py"])
        def test_by_name():
            for name in ["sc" + "ale"]: getattr(lib, name)
        def test_guide(): open("guide.md").close()
        def test_late(): import lib.late
        def test_examples(): __import__("glob").glob("examples/*.yaml")
        def test_main(): __import__("runpy").run_module("lib.cli", run_name="__main__")
        class Common:
            def test_inherited(self): pass
        class TestDerived(Common):
            def test_own(self): pass
        def test_skips(): pytest.skip()
        def test_profiles():
            before = sys.getprofile()
            sys.setprofile(None)
            sys.setprofile(before)
    """,
    "test_state.py": """
        import pytest, lib
        @pytest.mark.parametrize("n", lib.parameters())
        def test_parameters(n): pass
        def test_first_cache(): lib.remembered()
        def test_second_cache(): lib.remembered()
        def test_first_table(): lib.tabled()
        def test_second_table(): lib.tabled()
        def test_first_wrapped(): lib.wrapped()
        def test_second_wrapped(): lib.wrapped()
        def test_first_lazy(): lib.lazy.get()
        def test_second_lazy(): lib.lazy.get()
    """,
}
ALWAYS = {"skips", "profiles"}
ANY_PYTHON = "child"
ANY_FUNCTION = f"{ANY_PYTHON} compiled kernel"
ANY_NAME = f"{ANY_FUNCTION} by_name"
STATE_TESTS = "parameters[1] first_cache second_cache first_table second_table first_lazy second_lazy"
STATE_TESTS += " first_wrapped second_wrapped"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    project = Project(folder / "project", folder / "machine")
    project.machine.install_torch()
    (project.machine.site / "compiler.py").write_text("jit = compile = id")  # they never call the function
    for name, text in FILES.items():
        project.write(name, text)
    project.commit()
    project.pytest("--cov=lib", "--harness-out=out").passed()
    return project.path


def select(recorded, folder, name, old, new):
    shutil.copytree(recorded, folder, dirs_exist_ok=True)
    path = folder / name
    if old is None:
        path.write_text(new)
    else:
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new or "", 1))
    if new is None:
        path.unlink()
    checkout = Checkout.around(folder)
    return Selection(read_baseline(folder / "out", checkout), checkout, Setting("cpu", "."))


@pytest.mark.parametrize(
    ("name", "old", "new", "selected"),
    [
        ("README.md", "", "more", ""),
        ("docs/logo.png", "", "more", ""),
        ("guide.md", "", "more", "guide"),
        ("script.py", "1", "2", ANY_PYTHON),
        ("unused.py", "", None, ANY_PYTHON),
        ("lib/ops.py", '"Add them."', '"Sum."  # more', ANY_PYTHON),
        ("lib/ops.py", "import math", "import math, json", ANY_PYTHON),
        ("lib/ops.py", "a + b", "a - b", f"{ANY_FUNCTION} add"),
        ("lib/ops.py", "add(a, b)", "add(a, b, c)", f"{ANY_FUNCTION} add"),
        ("lib/ops.py", "return 0", "return 1", ANY_FUNCTION),
        ("lib/ops.py", '"model"', "0", f"{ANY_FUNCTION} first_model second_model"),
        ("lib/ops.py", '"thread"', "0", f"{ANY_FUNCTION} thread"),
        ("lib/ops.py", 'return "kernel"', "return 0", ANY_FUNCTION),
        ("lib/ops.py", "[1]", "[1, 2]", f"{ANY_FUNCTION} {STATE_TESTS}"),
        ("lib/ops.py", "FACTOR = 2", "FACTOR = 3", f"{ANY_NAME} scale"),
        ("lib/ops.py", '"scale", ', "", f"{ANY_NAME} scale"),
        ("lib/ops.py", "def never_called", "def new(): pass\ndef never_called", ANY_NAME),
        ("lib/state.py", '"slow"', "0", f"{ANY_NAME} first_cache second_cache"),
        ("lib/state.py", '"entry"', "0", f"{ANY_NAME} first_table second_table"),
        ("lib/state.py", '"weights"', "0", f"{ANY_NAME} first_lazy second_lazy"),
        ("lib/layers.py", "width = 1", "width = 2", f"{ANY_NAME} layer"),
        ("lib/layers.py", "width = 1", "width = 1\n    def forward(self): pass", f"{ANY_NAME} layer"),
        ("lib/state.py", '"unwrapped"', "0", f"{ANY_NAME} first_wrapped second_wrapped"),
        ("lib/cli.py", "1", "2", f"{ANY_PYTHON} main"),
        ("lib/late.py", "def", "from os import nothing\ndef", f"{ANY_PYTHON} late"),
        ("examples/a.yaml", "", "more", "examples"),
        (
            "test_ops.py",
            "def test_own",
            "def test_inherited(self): pass\n    def test_own",
            f"{ANY_PYTHON} inherited",
        ),
        (
            "test_state.py",
            "import pytest,",
            "from lib import add\nimport pytest,",
            f"{ANY_PYTHON} {STATE_TESTS}",
        ),
        ("lib/new.py", None, "def new(): pass", ANY_NAME),
        ("test_ops.py", "add(1, 2)", "add(1, 3)", f"{ANY_PYTHON} add"),
        ("test_ops.py", "def test_add", "def test_new(): pass\ndef test_add", ANY_PYTHON),
        ("test_ops.py", "from lib import add", "from lib import scale as add", f"{ANY_PYTHON} add"),
        (
            "test_state.py",
            "import pytest, lib",
            "import pytest, lib\npytestmark = []",
            f"{ANY_PYTHON} {STATE_TESTS}",
        ),
    ],
)
def test_a_change_selects(recorded, tmp_path, name, old, new, selected):
    selection = select(recorded, tmp_path, name, old, new)
    assert selection.everything is None
    found = {
        case.id.partition("::test_")[2]
        for case in selection.baseline.cases()
        if selection.why_selected(case.id)
    }
    assert found - ALWAYS == set(selected.split())
    assert "skips" in found
    assert selection.why_selected("test_ops.py::test_new")


@pytest.mark.parametrize(
    ("name", "old", "new", "why"),
    [
        ("weights.bin", "", "1", "weights.bin changed"),
        ("lib/prompt.md", "", "1", "prompt.md changed"),
        ("lib/kernel.cu", None, "", "kernel.cu changed"),
        ("pyproject.toml", "", "# more\n", "pyproject.toml changed"),
        ("plugin.py", "", "A = 1", "plugin.py changed"),
        ("conftest.py", "build()", "build() or 1", "conftest.py changed"),
        ("lib/ops.py", "FACTOR = 2", "FACTOR = 2\nmath.pi = 3", "module-level code changed in lib/ops.py"),
        ("lib/ops.py", "def never_called", "@register\ndef never_called", "module-level code"),
        ("lib/ops.py", "at_import(): return 1", "at_import(): return 2", "at_import runs at import"),
        ("lib/late.py", "return 1", "return 2", "compute runs at import"),
        ("lib/ops.py", "def add", "def (", "not valid Python"),
    ],
)
def test_a_change_selects_everything(recorded, tmp_path, name, old, new, why):
    selection = select(recorded, tmp_path, name, old, new)
    assert why in selection.everything
    assert selection.why_selected("test_ops.py::test_add")


@pytest.mark.parametrize("damage", ["cut", "gone", "record cut", "dependency"])
def test_a_doubtful_baseline_selects_everything(recorded, tmp_path, damage):
    shutil.copytree(recorded, tmp_path, dirs_exist_ok=True)
    [path] = tmp_path.glob("out/*.jsonl" if damage == "record cut" else "out/*.reach")
    if damage == "gone":
        path.unlink()
    elif damage != "dependency":
        path.write_bytes(path.read_bytes()[:-30])
    checkout = Checkout.around(tmp_path)
    setting = Setting("cpu", ".", dependencies={} if damage == "dependency" else None)
    assert Selection(read_baseline(tmp_path / "out", checkout), checkout, setting).everything
