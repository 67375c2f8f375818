"""Lazy initialization, forked and spawned children, and DataLoader's workers."""

import collections
import os
from multiprocessing.reduction import ForkingPickler

import torch
import torch.multiprocessing as mp
from torch.utils.data import DataLoader, Dataset

from recorder.probes.helpers import (
    attempt,
    cases,
    isolated,
    ones,
    outcome,
)


def answer(pipe, function, arguments):
    pipe.send(attempt(function, *arguments))


def in_child(method, function, *arguments):
    context = mp.get_context(method)
    ours, theirs = context.Pipe()
    child = context.Process(target=answer, args=(theirs, function, arguments), daemon=True)
    child.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(36) else "no answer"
    except EOFError:
        return "died"
    finally:
        child.join(3)
        child.kill()


def use_cuda():
    return ones(1).item()


@isolated
def probe_what_initializes():
    steps = {
        "device_count": torch.cuda.device_count,
        "is_available": torch.cuda.is_available,
        "seed": lambda: torch.cuda.manual_seed(5),
        "memory_stats": torch.cuda.memory_stats,
        "empty_cache": torch.cuda.empty_cache,
        "event": torch.cuda.Event,
        "is_pinned": torch.ones(1).is_pinned,
        "scaler": torch.amp.GradScaler,
        "autocast": lambda: torch.autocast("cuda"),
        "reset_peak": lambda: torch.cuda.reset_peak_memory_stats(0),
        "generator": lambda: torch.Generator("cuda"),
        "pin_memory": torch.ones(1).pin_memory,
        "name": torch.cuda.get_device_name,
    }
    return {name: [outcome(step), torch.cuda.is_initialized()] for name, step in steps.items()} | {
        "seed_kept": torch.cuda.initial_seed()
    }


@cases(
    device_count=torch.cuda.device_count,
    is_available=torch.cuda.is_available,
    cpu_backward=lambda: torch.ones(1, requires_grad=True).sum().backward(),
)
@isolated
def probe_fork_after(step):
    step()
    return in_child("fork", use_cuda)


def probe_fork_after_use():
    x = ones(1)
    uses = {
        "new": use_cuda,
        "available": torch.cuda.is_available,
        "count": torch.cuda.device_count,
        "shape": lambda: list(x.shape),
        "seed": lambda: outcome(torch.manual_seed, 0),
        "initialized": torch.cuda.is_initialized,
        "bad_fork": torch.cuda._is_in_bad_fork,
    }
    return in_child("fork", lambda: {name: attempt(use) for name, use in uses.items()})


@isolated
def probe_devices_hidden_after_import():
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    return [torch.cuda.is_available(), torch.cuda.device_count(), attempt(use_cuda)]


def probe_devices_hidden_after_use():
    ones(1)
    torch.cuda.device_count()
    before = os.environ.get("CUDA_VISIBLE_DEVICES")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    try:
        return [torch.cuda.is_available(), torch.cuda.device_count(), attempt(use_cuda)]
    finally:
        del os.environ["CUDA_VISIBLE_DEVICES"]
        if before is not None:
            os.environ["CUDA_VISIBLE_DEVICES"] = before


def add_one(x):
    x.add_(1)
    torch.cuda.synchronize()
    return [str(x.device), outcome(ForkingPickler.dumps, x)]


def probe_tensor_shared_with_spawned_child():
    x = ones(2)
    torch.cuda.synchronize()
    return [in_child("spawn", add_one, x), x]


Pair = collections.namedtuple("Pair", "first second")


class Items(Dataset):
    def __init__(self, make):
        self.make = make

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.make()


@cases(no_workers=0, forked_workers=2)
def probe_loader_pins(workers):
    ones(1)
    items = Items(lambda: {"pair": Pair(torch.ones(2), 1), "name": "a"})
    loader = DataLoader(items, 2, num_workers=workers, pin_memory=True, timeout=20 if workers else 0)
    return [
        [
            batch["pair"].first.is_pinned(),
            batch["pair"].second.is_pinned(),
            batch["pair"].first.is_shared(),
            type(batch["pair"]).__name__,
        ]
        for batch in loader
    ]


def probe_loader_of_cuda_tensors():
    items = Items(lambda: ones(2))
    return {
        "plain": next(iter(DataLoader(items, 2))).device,
        "pinned": outcome(list, DataLoader(items, 2, pin_memory=True)),
        "forked": outcome(list, DataLoader(items, 2, num_workers=1, timeout=20)),
        "cuda_generator": outcome(list, DataLoader(items, shuffle=True, generator=torch.Generator("cuda"))),
    }
