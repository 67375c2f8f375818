"""The caching allocator's figures and its reuse of addresses, alone and in training."""

import gc
import itertools
import random

import torch
from torch import nn

from recorder.probes.helpers import cases


def start_afresh():
    """Leave nothing of an earlier case, so that each one's figures start at zero."""
    gc.collect()
    torch.cuda.synchronize()
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


@cases({f"seed {seed}": seed for seed in range(12)})
def probe_random_steps(seed):
    """For each step: what it did, the allocated bytes and the reserved bytes."""
    start_afresh()
    dice, live, first_at_address, steps = random.Random(seed), {}, {}, []
    for number in range(120):
        roll = dice.random()
        if roll < 0.55 or not live:
            size = int(2 ** dice.uniform(0, 19 + seed % 3 * 4))
            live[number] = torch.empty(size, dtype=torch.uint8, device="cuda")
            first = first_at_address.setdefault(live[number].data_ptr(), number)
            step = f"allocate {size} where step {first} did"
        elif roll < 0.97:
            freed = dice.choice(sorted(live))
            del live[freed]
            step = f"free step {freed}"
        else:
            torch.cuda.empty_cache()
            step = "empty_cache"
        steps.append([step, torch.cuda.memory_allocated(), torch.cuda.memory_reserved()])
    return steps


def mlp():
    layers = [nn.Linear(512, 2048), nn.GELU(), nn.Dropout(), nn.Linear(2048, 512)]
    return nn.Sequential(*layers), torch.randn(1024, 512)


def convolutions():
    layers = [nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(32, 64, 3), nn.ReLU(), nn.Dropout(), nn.AdaptiveAvgPool2d(1)]
    return nn.Sequential(*layers), torch.randn(32, 3, 64, 64)


def transformer():
    return nn.TransformerEncoderLayer(256, 4, 512, batch_first=True), torch.randn(4, 1024, 256)


def lstm():
    return nn.LSTM(64, 256, 2), torch.randn(64, 32, 64)


def embedding():
    layers = [nn.Embedding(20_000, 128), nn.LayerNorm(128), nn.Linear(128, 2000)]
    return nn.Sequential(*layers), torch.randint(20_000, (16, 128))


RUNS = itertools.product((mlp, convolutions, transformer, lstm, embedding), (False, True), (True, False))


@cases({f"{make.__name__}, {autocast=}, {train=}": (make, autocast, train) for make, autocast, train in RUNS})
def probe_training_step(case):
    """After each stage: the allocated bytes, their peak, and the reserved bytes."""

    def figures():
        return [
            torch.cuda.memory_allocated(),
            torch.cuda.max_memory_allocated(),
            torch.cuda.memory_reserved(),
        ]

    make, autocast, train = case
    start_afresh()
    model, batch = (each.cuda() for each in make())
    optimizer = torch.optim.AdamW(model.train(train).parameters())
    seen = {"model": figures()}
    with torch.autocast("cuda", torch.bfloat16, enabled=autocast), torch.set_grad_enabled(train):
        output = model(batch)
        loss = (output[0] if make is lstm else output).float().square().mean()
    seen["forward"] = figures()
    if train:
        loss.backward()
        seen["backward"] = figures()
        optimizer.step()
        seen["step"] = figures()
    return seen
