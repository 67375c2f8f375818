"""CPU time on a simulator against the CPU, side by side, on one thread. Exits 1 if it is over a limit.

python benchmarks/sim.py [--backend simcuda] [--kornia CHECKOUT]
"""

import argparse
import resource
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
from torch import nn

from accel_harness.hardware.backend import Backend
from accel_harness.hardware.registry import load_backend
from measure import Command, cost, side_by_side, verdict

Step = Callable[[], object]

ROUNDS = 61
STARTS = 3
TRAINING_STEPS = 3000
PYTEST = (sys.executable, "-m", "pytest", "-q", "--tb=no", "--color=no", "-p", "no:cacheprovider")
ONE_TEST = """
import torch

def test_one():
    torch.ones(1, device="cuda" if torch.cuda.is_available() else "cpu")
"""
KORNIA_FOLDERS = ("color", "filters", "enhance", "morphology", "losses", "metrics", "geometry")


def add(device: str) -> Step:
    x, y = torch.randn(8, device=device), torch.randn(8, device=device)
    return lambda: x + y


def view(device: str) -> Step:
    x = torch.randn(8, device=device)
    return lambda: x.view(2, 4)


def matmul(device: str) -> Step:
    x = torch.randn(512, 512, device=device)
    return lambda: x @ x


def half_matmul(device: str) -> Step:
    """Against the CPU's float32, since few CPUs have float16 arithmetic."""
    x = torch.randn(512, 512).to(device, torch.float32 if device == "cpu" else torch.float16)
    return lambda: x @ x


def randn(device: str) -> Step:
    return lambda: torch.randn(1_000_000, device=device)


def training_step(model: nn.Module, x: torch.Tensor) -> Step:
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    return step


def mlp(device: str) -> Step:
    model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    return training_step(model.to(device), torch.randn(16, 32, device=device))


def transformer(device: str) -> Step:
    model = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    return training_step(model.to(device), torch.randn(8, 32, 64, device=device))


def lstm(device: str) -> Step:
    model, x = nn.LSTM(32, 32).to(device), torch.randn(20, 8, 32, device=device)
    return lambda: model(x)[0].sum().backward()


def offload_with_events(count: int) -> None:
    x = torch.ones(4, device="cuda")
    copies = [
        (x.to("cpu", non_blocking=True), torch.cuda.current_stream().record_event()) for _ in range(count)
    ]
    for copy, event in copies:
        event.synchronize()
        copy.sum()


def prefetch_on_a_side_stream(count: int) -> None:
    x = torch.ones(4, device="cuda")
    side = torch.cuda.Stream()
    batches = [torch.ones(4).pin_memory() for _ in range(count)]
    for batch in batches:
        with torch.cuda.stream(side):
            batch.to("cuda", non_blocking=True)
        x.sum().item()


def never_join_streams(count: int) -> None:
    x = torch.ones(4, device="cuda")
    for _ in range(count):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.ones(4, device="cuda")
        x.add_(1)


# Programs that leave many copies, events or streams outstanding, for the search for races to keep track of.
BOOKKEEPING = {
    "copies with an event each": offload_with_events,
    "copies on a side stream": prefetch_on_a_side_stream,
    "streams that are never joined": never_join_streams,
}
BOOKKEEPING_COUNT = 300
BOOKKEEPING_LIMIT = 12.0  # for ten times as many

# name: (what builds a step, steps in a round, the most that each simulator may cost)
CASES = {
    "add, 8 elements": (add, 2000, {"sim": 18.0, "simcuda": 1.6}),
    "view": (view, 2000, {"sim": 6.0, "simcuda": 2.0}),
    "MLP step, AdamW": (mlp, 15, {"sim": 4.5, "simcuda": 1.3}),
    "transformer layer step": (transformer, 3, {"sim": 3.5, "simcuda": 1.4}),
    "LSTM, 20 time steps": (lstm, 5, {"sim": 60.0, "simcuda": 2.5}),
    "512x512 matmul": (matmul, 3, {"sim": 1.2, "simcuda": 1.2}),
    "the same in float16": (half_matmul, 3, {"simcuda": 1.5}),
    "randn, a million elements": (randn, 2, {"simcuda": 2.0}),
}
KORNIA_LIMITS = {"sim": 3.0, "simcuda": 1.4}
START_LIMIT = 0.5  # of the time that `import torch` takes
GROWTH_LIMIT = 1.01


def median_round(on_cpu: Step, simulated: Step, number: int) -> tuple[float, float]:
    """A step's time on each, in the round with the median ratio.

    A round is short and times both, so that a busy moment on the machine falls on both.
    """
    rounds = []
    for _ in range(ROUNDS):
        first = timeit.timeit(on_cpu, timer=time.process_time, number=number)
        second = timeit.timeit(simulated, timer=time.process_time, number=number)
        rounds.append((first / number, second / number))
    rounds.sort(key=lambda times: times[1] / times[0])
    return rounds[ROUNDS // 2]


def check_steps(backend: Backend, device: str) -> list[bool]:
    verdicts = []
    for name, (build, number, limits) in CASES.items():
        if backend.name not in limits:
            continue
        on_cpu, simulated = median_round(build("cpu"), build(device), number)
        verdicts.append(verdict(name, simulated * 1e6, on_cpu * 1e6, "us", limits[backend.name]))
    return verdicts


def check_bookkeeping() -> list[bool]:
    """Time each program with some items and with ten times as many, and take the best of three for each."""
    verdicts = []
    for name, program in BOOKKEEPING.items():
        times = {BOOKKEEPING_COUNT: [], 10 * BOOKKEEPING_COUNT: []}
        for _ in range(3):
            for count, seconds in times.items():
                seconds.append(timeit.timeit(partial(program, count), timer=time.process_time, number=1))
                torch.cuda.synchronize()
        few, many = map(min, times.values())
        verdicts.append(verdict(f"ten times as many {name}", many, few, "s", BOOKKEEPING_LIMIT))
    return verdicts


def check_memory(device: str) -> list[bool]:
    """Train for a long time. Neither the device's figure nor the process may grow."""
    step = mlp(device)
    on_device = []
    in_process = []
    for steps in (100, TRAINING_STEPS):
        for _ in range(steps):
            step()
        on_device.append(torch.get_device_module(device).memory_allocated() / 2**10)
        in_process.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10)
    return [
        verdict(f"the device, after {TRAINING_STEPS} more steps", on_device[1], on_device[0], "KiB", 1),
        verdict("the process's peak, likewise", in_process[1], in_process[0], "MiB", GROWTH_LIMIT),
    ]


def check_start(backend: Backend, folder: Path) -> bool:
    """What the backend adds to a whole pytest run of one test, once its shim is built."""
    (folder / "test_one.py").write_text(ONE_TEST, encoding="utf-8")
    commands = [
        Command([sys.executable, "-c", "import torch"], folder, ""),
        Command(PYTEST, folder, "1 passed"),
        Command([*PYTEST, "--harness-backends", backend.name], folder, "1 passed"),
    ]
    importing, plain, simulated = side_by_side(commands, STARTS)
    added = simulated.seconds - plain.seconds
    return verdict("added to a start, against `import torch`", added, importing.seconds, "s", START_LIMIT)


def check_kornia(backend: Backend, checkout: Path, folder: Path) -> bool:
    """Whole pytest processes, at the same time on one core. The cases that download a file are left out."""
    tests = [str(checkout / "tests" / name) for name in KORNIA_FOLDERS]
    environment = {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}
    commands = []
    for name in ("cpu", backend.name):
        options = [
            "--harness-backends",
            name,
            "--harness-takeover",
            "-m",
            f"harness_{name}",
            "-k",
            "not loftr",
        ]
        commands.append(Command([*PYTEST, *tests, *options], folder, " passed", environment))
    with ThreadPoolExecutor(len(commands)) as threads:
        on_cpu, simulated = threads.map(cost, commands)
    return verdict(
        "kornia, seven folders", simulated.seconds, on_cpu.seconds, "s", KORNIA_LIMITS[backend.name]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=KORNIA_LIMITS, default="sim")
    parser.add_argument("--kornia", type=Path, help="also time seven test folders of this kornia checkout")
    options = parser.parse_args()
    torch.set_num_threads(1)
    backend = load_backend(options.backend)
    print(f"{backend.name} / cpu, torch {torch.__version__}", flush=True)

    # Other processes first, since simcuda would take over those that start after it.
    verdicts = []
    with tempfile.TemporaryDirectory() as folder:
        if backend.whole_process:
            verdicts.append(check_start(backend, Path(folder)))
        if options.kornia:
            verdicts.append(check_kornia(backend, options.kornia.resolve(), Path(folder)))

    backend.take_over_process()
    device = f"{backend.device_type}:0"
    with backend.activate():
        verdicts += check_memory(device)  # first, since the process's figure is a peak
        verdicts += check_steps(backend, device)
        if backend.simulates:
            verdicts += check_bookkeeping()
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
