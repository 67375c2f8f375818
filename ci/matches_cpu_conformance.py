"""Check that `assert_matches_cpu`, with no tolerance given, passes for torch's database of modules.

It takes every sample of every module, in training and in eval mode where they differ. It exits 1 if one
fails for a reason that is not in EXPECTED.
"""

import argparse
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

from accel_harness import assert_matches_cpu
from accel_harness.errors import HarnessError
from accel_harness.hardware.simcuda import SimCuda

DTYPES = ("float32", "float16", "bfloat16")

# For each module that may fail: words of its error, and why that is right.
EXPECTED: dict[str, tuple[str, str]] = {}


def samples(info: Any, dtype: Any) -> Iterator[tuple[Any, Any]]:
    """Each module with its input. Those that the CPU itself cannot run in this dtype are left out."""
    import torch

    for training in (True, False) if info.train_and_eval_differ else (True,):
        torch.manual_seed(0)
        for sample in info.module_inputs_func(info, "cpu", dtype, requires_grad=True, training=training):
            constructor, forward = sample.constructor_input, sample.forward_input
            if forward is None:
                continue
            module = info.module_cls(*constructor.args, **constructor.kwargs).to(dtype).train(training)
            try:
                module(*forward.args, **forward.kwargs)  # this also gives a lazy module its parameters
            except RuntimeError:
                continue
            yield module, forward


def check(info: Any, dtype: Any, counts: Counter[str], unexpected: list[str]) -> None:
    """Count the outcome of each of a module's samples."""
    import torch

    for number, (module, forward) in enumerate(samples(info, dtype)):
        # cuDNN has no backward for a recurrent layer in eval mode.
        gradients = module.training or not isinstance(module, torch.nn.RNNBase)
        try:
            assert_matches_cpu(module, forward.args, forward.kwargs, device="cuda", gradients=gradients)
        except Exception as error:
            words, reason = EXPECTED.get(info.name, (None, ""))
            if isinstance(error, HarnessError) and "draws random numbers" in str(error):
                counts["refused, since they draw random numbers"] += 1
            elif words and words in str(error):
                counts[f"failed in {info.name}: {reason}"] += 1
            else:
                unexpected.append(f"{info.name}, {dtype}, sample {number}: {type(error).__name__}: {error}")
        else:
            counts["passed"] += 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help="such as nn.Linear (default: all)")
    parser.add_argument("--perturb", action="store_true", help="vary what CUDA leaves unspecified")
    parser.add_argument("--real", action="store_true", help="use this machine's GPU, and not simcuda")
    options = parser.parse_args()
    if not options.real:
        SimCuda(perturb=options.perturb).take_over_process()
    warnings.simplefilter("ignore")

    import torch
    from torch.testing._internal.common_modules import module_db

    infos = [info for info in module_db if not options.modules or info.name in options.modules]
    unexpected: list[str] = []
    for name in DTYPES:
        counts: Counter[str] = Counter()
        before = len(unexpected)
        for info in infos:
            check(info, getattr(torch, name), counts, unexpected)
        counts["failed unexpectedly"] = len(unexpected) - before
        print(f"{name}, {len(infos)} modules, {counts.total()} samples:", flush=True)
        for outcome, count in counts.most_common():
            print(f"  {count:5} {outcome}", flush=True)
    print("\n\n".join(unexpected))
    return 1 if unexpected else 0


if __name__ == "__main__":
    sys.exit(main())
