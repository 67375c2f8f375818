"""Run PyTorch's own CUDA tests on simcuda, and compare the outcomes with conformance-expected.toml.

It exits 1 if a test fails or meets a limit without being on that list, or is on it and no longer does. A run
that was stopped goes on from where it was. The tests need expecttest, hypothesis, numpy, psutil, pytest and
scipy.
"""

import argparse
import json
import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import conformance_worker
import tomllib
from conformance_worker import read_results

EXPECTED = Path(__file__).with_name("conformance-expected.toml")
FILES = """
    test_torch.py test_cuda.py test_cuda_multigpu.py test_nn.py test_transformers.py test_linalg.py
    test_matmul_cuda.py test_nestedtensor.py test_native_mha.py test_autograd.py test_autocast.py
    test_dlpack.py test_reductions.py test_indexing.py test_scatter_gather_ops.py test_shape_ops.py
    test_sort_and_select.py test_view_ops.py test_tensor_creation_ops.py test_type_promotion.py
    test_binary_ufuncs.py test_unary_ufuncs.py test_spectral_ops.py test_complex.py test_sparse.py
    test_segment_reductions.py test_numpy_interop.py nn/test_convolution.py nn/test_dropout.py
    nn/test_embedding.py nn/test_multihead_attention.py nn/test_pooling.py
"""
# The kinds of entry on the list, with the outcome that each stands for and its heading in the summary.
KINDS = {
    "limit": ("limit", "stop at a limit"),
    "version": ("fail", "fail since the tests are older than torch or its dependencies"),
    "hardware": ("fail", "fail since they need real hardware's timing or size, or the network"),
    "race": ("fail", "fail for a race that they do have"),
    "timing": ("fail", "fail by the timing of two threads"),  # and may pass
    "fault": ("fail", "fail by another fault of simcuda's"),
}

Results = dict[str, dict[str, Any]]


def read_expected(path: Path) -> dict[str, str]:
    """The kind of each test on the list."""
    kinds = {}
    for entry in tomllib.loads(path.read_text(encoding="utf-8")).get("expected", []):
        if entry["kind"] not in KINDS or not entry["reason"]:
            raise ValueError(f"{path}: an entry needs a reason and one of the kinds {', '.join(KINDS)}")
        kinds.update(dict.fromkeys(entry["tests"], entry["kind"]))
    return kinds


def surprises(results: Results, expected: dict[str, str]) -> list[str]:
    """A line for each test whose outcome is not what the list says."""
    lines = []
    for test, result in results.items():
        outcome = result["outcome"]
        if outcome == "timeout" or (outcome == "pass" and expected.get(test) == "timing"):
            continue  # that depends on the machine, and says nothing either way
        if test in expected and outcome != KINDS[expected[test]][0]:
            lines.append(f"{test} is listed as {expected[test]}, and is a {outcome}; take it off the list")
        elif test not in expected and outcome in ("fail", "limit"):
            lines.append(f"{test}: {outcome}: {_cause(result['message'])}")
    return lines


def _cause(message: str) -> str:
    errors = re.findall(r"^[\w.]+(?:Error|Exception)\b.*", message, re.MULTILINE)
    return (errors[0] if errors else message.strip().partition("\n")[0])[:200]


def summary(results: Results, expected: dict[str, str]) -> list[str]:
    """How many tests had each outcome, and each kind of failure."""
    outcomes = Counter(result["outcome"] for result in results.values())
    ran = len(results) - outcomes["skip"]
    counts = Counter({"pass": outcomes["pass"], "run out of time": outcomes["timeout"]})
    for test, result in results.items():
        if result["outcome"] in ("fail", "limit"):
            counts[KINDS[expected[test]][1] if test in expected else "are not on the list"] += 1
    lines = [f"{len(results)} tests, of which {outcomes['skip']} skip or xfail themselves. Of the rest:"]
    for heading, count in (+counts).most_common():
        lines.append(f"{count:6} {count / max(ran, 1):7.2%}  {heading}")
    return lines


def run_file(folder: Path, file: str, out: Path, pattern: str, seconds: float) -> bool:
    """Start workers until one has reached the file's end. False if one ends before its first test."""
    results = out / "results.jsonl"
    scratch = out / "scratch"  # some tests write where they run
    scratch.mkdir(parents=True, exist_ok=True)
    command = [
        sys.executable,
        conformance_worker.__file__,
        str(folder),
        file,
        str(results),
        pattern,
        str(seconds),
    ]
    with (out / "output.log").open("ab") as log:
        while True:
            before = len(read_results(results))
            worker = subprocess.run(
                command, cwd=scratch, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=False
            )
            if worker.returncode == conformance_worker.FINISHED:
                return True
            if worker.returncode == -signal.SIGPROF:
                *_, last = results.read_text(encoding="utf-8").splitlines()
                with results.open("a", encoding="utf-8") as lines:
                    print(json.dumps(json.loads(last) | {"outcome": "timeout", "message": ""}), file=lines)
            if len(read_results(results)) == before:
                return False


def forget_failures(path: Path, pattern: str) -> list[str]:
    """Drop the failures, limits and timeouts that match, and return the files that had any."""
    kept = []
    files = set()
    for test, result in read_results(path).items():
        if result["outcome"] in ("fail", "limit", "timeout") and re.search(pattern, test):
            files.add(test.partition("::")[0])
        else:
            kept.append(json.dumps(result) + "\n")
    path.write_text("".join(kept), encoding="utf-8")
    return sorted(files)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder test/ of PyTorch's source")
    parser.add_argument("out", type=Path, help="a folder for the results and the tests' output")
    parser.add_argument("--files", nargs="*", default=FILES.split(), help="only these test files")
    parser.add_argument("-k", dest="pattern", default="", help="only tests whose id has this pattern")
    parser.add_argument("--again", action="store_true", help="rerun what did not pass or skip")
    parser.add_argument("--seconds", type=float, default=2, help="of CPU time for a test (default: 2)")
    parser.add_argument("--expected", type=Path, default=EXPECTED, help="another list")
    options = parser.parse_args()
    for file in options.files:
        if not (options.folder / file).is_file():
            parser.error(f"{options.folder} has no {file}; give the folder test/ of PyTorch's source")

    expected = read_expected(options.expected)
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    files = options.files
    if options.again:
        files = forget_failures(out / "results.jsonl", options.pattern)
    problems = []
    for file in files:
        print(file, file=sys.stderr, flush=True)
        if not run_file(options.folder.resolve(), file, out, options.pattern, options.seconds):
            problems.append(f"{file} could not be loaded; see {out / 'output.log'}")

    results = read_results(out / "results.jsonl")
    problems += surprises(results, expected)
    print("\n".join([*problems, *summary(results, expected)]))
    return 1 if problems or not results else 0


if __name__ == "__main__":
    sys.exit(main())
