"""How quick the page for 100,000 cases with 5,000 failures is in headless Chromium.

python benchmarks/explorer.py [--rounds N]

Each action is timed in the CPU time of the page's thread, until its frame has been drawn.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from selenium import webdriver

CASES = 100_000
ONE_FAILS_IN = 20
BACKENDS = ("cpu", "cuda", "rocm", "xpu")

TYPE = "const box = $('#search'); box.value = {!r}; box.dispatchEvent(new Event('input'))"
ACTIONS = {
    "show the grid": "$('#tab-grid').click()",
    "search": TYPE.format("thing_1"),
    "clear the search": TYPE.format(""),
    "show the table": "$('#tab-results').click()",
    "sort by name": "$('#results th:nth-child(2) button').click()",
    "next page": "$('#next').click()",
    "open a case": "$('#results tbody a').click()",
}
SCRIPT = """
    const $ = (selector) => document.querySelector(selector);
    {};
    requestAnimationFrame(() => setTimeout(arguments[0]));
"""


def traceback(test: str, number: int) -> str:
    """About 5 kB, as real ones are: frames that many failures share, and values that differ."""
    bug = number % 7
    frames = [
        f"lib/layer_{bug}.py:{line}: in forward\n    return self.block_{line}(x, mask)" for line in range(70)
    ]
    values = [
        f"x_{index} = tensor([{number}.{index}, 0.4963, 0.7682, 0.0885], device='cuda:0')"
        for index in range(8)
    ]
    error = f"E   RuntimeError: expected size {number}\n\nlib/ops.py:{bug + 1}: RuntimeError"
    return "\n".join([test, *frames, *values, error])


def write_records(folder: Path) -> None:
    """One job for each backend. Every test has a case on each, and some fail on cuda."""
    for backend in BACKENDS:
        head = {"type": "accel-harness-record", "format": 1, "id": backend, "job": backend, "attempt": 1}
        head |= {"started": 0, "commit": None, "package": ".", "python": "3.11", "platform": "linux"}
        head |= {"torch": None, "home": backend, "named": [backend], "named_modes": [], "takeover": []}
        lines = [head]
        for number in range(CASES // len(BACKENDS)):
            module = f"tests/area_{number % 20}/test_module_{number % 500}.py"
            node = f"{module}::test_thing_{number // 8}[{number % 8}-float32-{backend}-eager]"
            result = {"type": "result", "id": node, "outcome": "passed", "backend": backend, "executed": True}
            result |= {"start": 1.7e9 + number / 8, "duration": number % 977 / 1e4}
            if backend == "cuda" and number % (ONE_FAILS_IN // len(BACKENDS)) == 0:
                result |= {"outcome": "failed", "text": traceback(node, number)}
            lines += [{"type": "case", "id": node, "backends": [backend], "mode": "eager"}, result]
        lines.append({"type": "exit", "status": int(backend == "cuda")})
        (folder / f"{backend}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def write_page(folder: Path) -> Path:
    """The page of the records in this folder."""
    command = [sys.executable, "-m", "accel_harness", "report", ".", "--html", "page.html"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return folder / "page.html"


def start_browser() -> webdriver.Chrome:
    """Chromium, with no network."""
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or sys.exit("chromium is not on PATH")
    for flag in ("--headless", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(flag)
    options.add_argument("--window-size=1280,800")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def milliseconds(browser: webdriver.Chrome, page: Path) -> dict[str, float]:
    """Open the page in a new tab, and go through the actions."""

    def clock() -> float:
        metrics = browser.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
        return 1000 * next(each["value"] for each in metrics if each["name"] == "ThreadTime")

    first_tab = browser.current_window_handle
    browser.switch_to.new_window("tab")
    browser.get(page.parent.as_uri())  # so that the tab has the process that the page will run in
    browser.execute_cdp_cmd("Performance.enable", {})
    before = clock()
    browser.get(page.as_uri())
    found = {"open": clock() - before}
    for name, action in ACTIONS.items():
        before = clock()
        browser.execute_async_script(SCRIPT.format(action))
        found[name] = clock() - before
    browser.close()
    browser.switch_to.window(first_tab)
    return found


def main() -> None:
    """Print each action's median."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch, start_browser() as browser:
        write_records(Path(scratch))
        page = write_page(Path(scratch))
        print(f"{'size':20}{page.stat().st_size / 1e6:7.0f} MB")
        rounds = [milliseconds(browser, page) for _ in range(args.rounds)]
    for name in ("open", *ACTIONS):
        print(f"{name:20}{statistics.median(each[name] for each in rounds):7.0f} ms")


if __name__ == "__main__":
    main()
