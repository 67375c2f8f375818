"""Measure `select = "changed"` on a library's own history, and check it with planted faults.

python benchmarks/selection.py history CHECKOUT PACKAGE [--commits 30] -- PYTEST ARGUMENTS
python benchmarks/selection.py faults CHECKOUT PACKAGE [--faults 100] -- PYTEST ARGUMENTS
python benchmarks/selection.py overhead CHECKOUT PACKAGE -- PYTEST ARGUMENTS
python benchmarks/selection.py scale

PACKAGE is the library's folder in CHECKOUT, which is cloned and left as it is. The library's dependencies
must be installed. Each command exits 1 if it is over its limit.
"""

import argparse
import ast
import importlib
import itertools
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from accel_harness.records.checkout import Checkout
from accel_harness.records.lines import CaseLine, ExitLine, Head, Outcome, ResultLine
from accel_harness.records.writer import RecordWriter
from accel_harness.selection.baseline import Selection, Setting, read_baseline
from accel_harness.selection.reach import Reach
from measure import Command, side_by_side, verdict

DECLARATION = '\n[tool.harness]\nbackends = ["cpu"]\nbackend.cpu.select = "{}"\n'
OTHER_OPERATOR = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.Div: ast.Mult}
OTHER_COMPARISON = {ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Lt: ast.GtE, ast.Gt: ast.LtE, ast.Is: ast.IsNot}


class Library:
    """A clone of the library, in which pytest runs on a slice of its tests."""

    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.root = folder
        self.package = args.package
        self.preloaded = ["torch._dynamo", *args.preload]
        self.arguments = [
            *args.arguments,
            "--harness-backends=cpu",
            "-q",
            "--no-header",
            "-pno:cacheprovider",
        ]
        self.measured = [f"--cov={args.package}", "--cov-report="]
        self.env = {"PYTHONPATH": str((folder / args.package).parent)}
        if not folder.exists():
            subprocess.run(["git", "clone", "-q", "--shared", args.checkout, folder], check=True)
        self.head = git(args.checkout, "rev-parse", "HEAD")

    def check_out(self, commit: str, select: str = "changed") -> None:
        git(self.root, "checkout", "-qf", commit)
        with (self.root / "pyproject.toml").open("a") as file:
            file.write(DECLARATION.format(select))

    def pytest(self, *options: str) -> int:
        """In a fork of this process, which has imported the dependencies already."""
        for name in self.preloaded:
            importlib.import_module(name)
        pytest = importlib.import_module("pytest")
        if child := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os.chdir(self.root)
        os.environ.update(self.env)
        sys.path.insert(0, self.env["PYTHONPATH"])
        with (self.root.parent / "pytest.log").open("w") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        status = pytest.main([*self.arguments, *options])
        sys.stdout.flush()
        os._exit(status)

    def record(self, commit: str) -> Path:
        """The baseline of a commit, which is kept under `--work`."""
        out = self.root.parent / commit[:10]
        if not list(out.glob("*.reach")):
            self.check_out(commit)
            self.pytest(*self.measured, f"--harness-out={out}")
        return out

    def selection(self, baseline: Path) -> Selection:
        checkout = Checkout.around(self.root)
        return Selection(read_baseline(baseline, checkout), checkout, Setting("cpu", "."))


def git(folder: Path, *arguments: str) -> str:
    return subprocess.run(
        ["git", *arguments], cwd=folder, capture_output=True, text=True, check=True
    ).stdout.strip()


def history(args: argparse.Namespace, work: Path) -> bool:
    """Each commit is a pull request against its parent. Its tests' times come from its own full run."""
    library = Library(args, work / "library")
    commits = git(library.root, "rev-list", "--first-parent", f"-{args.commits + 1}", library.head).split()[
        ::-1
    ]
    shares = []
    for parent, commit in itertools.pairwise(commits):
        baseline, own = library.record(parent), library.record(commit)
        library.check_out(commit)
        selection = library.selection(baseline)
        [record] = read_baseline(own, Checkout.around(library.root))
        seconds: Counter[str | None] = Counter()
        for node, result in record.results.items():
            seconds[selection.why_selected(node)] += result.duration
        shares.append(1 - seconds[None] / seconds.total())
        why = next((reason for reason, _ in seconds.most_common() if reason), "")
        print(f"{commit[:10]} {shares[-1]:5.0%} of {len(record.results)} tests: {why}", flush=True)
    print(
        f"median {statistics.median(shares):.0%}; {shares.count(1)} of {len(shares)} commits ran everything"
    )
    return verdict("mean share of the tests' time", statistics.mean(shares), 1, "", 0.25)


def faults(args: argparse.Namespace, work: Path) -> bool:
    """A fault is missed if the selected tests pass, and the whole slice does not."""
    library = Library(args, work / "library")
    baseline = library.record(library.head)
    library.check_out(library.head)
    unchanged = library.selection(baseline)
    broken = [
        case.id for case in unchanged.baseline.cases() if case.status in (Outcome.FAILED, Outcome.ERROR)
    ]
    candidates = _possible_faults(unchanged.processes[0].reach, library)
    dice = random.Random(0)
    planted = dice.sample(candidates["constant"], min(len(candidates["constant"]), args.faults // 4))
    planted += dice.sample(candidates["data"], min(len(candidates["data"]), args.faults // 20))
    planted += dice.sample(candidates["function"], args.faults - len(planted))

    counts: Counter[str] = Counter()
    for kind, name, content in planted:
        original = (library.root / name).read_bytes()
        (library.root / name).write_bytes(content)
        selection = library.selection(baseline)
        unaffected = [case.id for case in selection.baseline.cases() if not selection.why_selected(case.id)]
        selected = {case.id for case in selection.baseline.cases()}.difference(unaffected, broken)
        if selection.everything:
            result = "everything is selected"
        elif _fails(library, selected):
            result = "caught"
        else:
            result = "MISSED" if _fails(library, unaffected) else "not caught by the slice"
        (library.root / name).write_bytes(original)
        counts[f"{kind}: {result}"] += 1
        print(f"{result}: a {kind} in {name}, with {len(selected)} tests selected", flush=True)
    print(dict(sorted(counts.items())))
    return not any("MISSED" in key for key in counts)


def _fails(library: Library, nodes: Sequence[str] | set[str]) -> bool:
    """Run these tests of the slice, until one fails."""
    if not nodes:
        return False
    plugin = library.root.parent / "only_these.py"
    plugin.write_text(
        f"NODES = {set(nodes)!r}\n"
        "def pytest_collection_modifyitems(items):\n"
        "    items[:] = [item for item in items if item.nodeid in NODES]"
    )
    sys.path.append(str(plugin.parent))
    sys.dont_write_bytecode = True  # an edit within a second may keep a file's size
    return library.pytest("-x", "--assert=plain", "-ponly_these") not in (0, 5)


def _possible_faults(reach: Reach, library: Library) -> dict[str, list[tuple[str, str, bytes]]]:
    """Each is a kind, a file and its new content. They are in the files whose functions the slice runs."""
    found: dict[str, list[tuple[str, str, bytes]]] = {"function": [], "constant": [], "data": []}
    reached = set(map(tuple, reach.functions))
    for name in sorted({name for name, _ in reached if name.startswith(library.package)}):
        source = reach.sources[name]
        for kind, node, text in _mutations(
            ast.parse(source), {line for file, line in reached if file == name}
        ):
            lines = source.splitlines(keepends=True)
            line = lines[node.lineno - 1]
            lines[node.lineno - 1] = line[: node.col_offset] + text.encode() + line[node.end_col_offset :]
            found[kind].append((kind, name, b"".join(lines)))
    for name in sorted(reach.files):
        if name.startswith(("tests/", library.package)) and not name.endswith((".py", ".md")):
            found["data"].append(("data", name, b"damaged"))
    return found


def _mutations(
    parent: ast.AST, reached: set[int], kind: str = "constant"
) -> Iterator[tuple[str, ast.expr, str]]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef) and kind == "constant":
            if min(each.lineno for each in (node, *node.decorator_list)) in reached:
                yield from _mutations(node, reached, "function")
        elif isinstance(node, ast.expr) and node.lineno == node.end_lineno and (text := _mutated(node)):
            yield kind, node, text
        elif not isinstance(node, ast.JoinedStr | ast.Raise):
            yield from _mutations(node, reached, kind)


def _mutated(node: ast.expr) -> str | None:
    if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        return repr(not node.value if isinstance(node.value, bool) else node.value * 2 + 1)
    if isinstance(node, ast.BinOp) and type(node.op) in OTHER_OPERATOR:
        return f"({ast.unparse(ast.BinOp(node.left, OTHER_OPERATOR[type(node.op)](), node.right))})"
    if isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in OTHER_COMPARISON:
        opposite = OTHER_COMPARISON[type(node.ops[0])]()
        return f"({ast.unparse(ast.Compare(node.left, [opposite], node.comparators))})"
    return None


def overhead(args: argparse.Namespace, work: Path) -> bool:
    commands = []
    for select in ("changed", "all"):
        library = Library(args, work / select)
        library.check_out(library.head, select)
        options = [*library.arguments, *library.measured, f"--harness-out={work}/out-{select}"]
        commands.append(
            Command([sys.executable, "-m", "pytest", *options], library.root, " passed", library.env)
        )
    recording, ordinary = side_by_side(commands, args.rounds)
    return verdict("recording reach, against coverage alone", recording.seconds, ordinary.seconds, "s", 1.25)


def scale(args: argparse.Namespace, work: Path) -> bool:
    """100,000 tests, in groups of ten that reach 100 of 10,000 functions. One function changes."""
    sources = {
        f"lib/m{n}.py": "".join(f"def f{i}(): return {i}\n" for i in range(50)).encode() for n in range(200)
    }
    root = work / "scale"
    shutil.rmtree(root, ignore_errors=True)
    (root / "lib").mkdir(parents=True)
    for name, source in sources.items():
        (root / name).write_bytes(source)
    git(root, "init", "-q")
    nodes = [f"tests/test_{n // 500}.py::test_{n // 10}[{n % 10}]" for n in range(100_000)]
    dice = random.Random(0)
    reach = Reach(
        files={name: git(root, "hash-object", name) for name in sources},
        functions=[(name, line) for name in sources for line in range(1, 51)],
        by_file={node.partition("::")[0]: [] for node in nodes},
        groups=[sorted(dice.sample(range(10_000), 100)) for _ in range(10_000)],
        tests={node: number // 10 for number, node in enumerate(nodes)},
        sources=sources,
    )
    git(root, "add", "-A")
    git(root, "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "a")
    writer = RecordWriter(root / "base", Head("0" * 32, named=("cpu",)))
    writer.write(
        *map(CaseLine, nodes), *(ResultLine(node, Outcome.PASSED, "cpu", True, 0, 1) for node in nodes)
    )
    writer.write(ExitLine(0))
    writer.close()
    reach.save(writer.path, "main")
    (root / "lib/m0.py").write_bytes(sources["lib/m0.py"].replace(b"return 0", b"return -1"))

    parse = """
import json, pathlib, zipfile
[record], [reach] = (pathlib.Path("base").glob(pattern) for pattern in ("*.jsonl", "*.reach"))
lines = [json.loads(line) for line in record.open()]
print("parsed", len(json.loads(zipfile.ZipFile(reach).read("reach.json"))))
"""
    select = [sys.executable, "-m", "accel_harness", "select", "base", "--backend=cpu"]
    commands = [
        Command(select, root, "tests would run"),
        Command([sys.executable, "-c", parse], root, "parsed"),
    ]
    choosing, parsing = side_by_side(commands, args.rounds)
    return verdict("choosing among 100,000, against parsing", choosing.seconds, parsing.seconds, "s", 3)


def main() -> int:
    parts = {"history": history, "faults": faults, "overhead": overhead, "scale": scale}
    own, arguments = sys.argv[1:], []
    if "--" in own:
        own, arguments = own[: own.index("--")], own[own.index("--") + 1 :]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("checkout", nargs="?", type=Path)
    parser.add_argument("package", nargs="?")
    parser.add_argument("--commits", type=int, default=30)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--preload", action="append", default=[], help="a dependency that is slow to import")
    parser.add_argument("--work", type=Path, help="keep the clone and the baselines here, for another run")
    args = parser.parse_args(own, argparse.Namespace(arguments=arguments))
    with tempfile.TemporaryDirectory() as scratch:
        work = (args.work or Path(scratch)).resolve()
        work.mkdir(exist_ok=True)
        return 0 if parts[args.part](args, work) else 1


if __name__ == "__main__":
    sys.exit(main())
