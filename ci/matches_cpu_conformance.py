"""Check that `assert_matches_cpu`, with no tolerance given, passes for torch's database of modules.

It takes every sample of every module, in training and in eval mode where they differ. It exits 1 if one
fails for a reason that is not in EXPECTED.
"""

import argparse
import functools
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

from accel_harness import assert_matches_cpu
from accel_harness.hardware.simcuda import SimCuda

DTYPES = ("float32", "float16", "bfloat16")

# The modules whose gradient may differ by too much in half precision, each with why that is right.
EXPECTED = {
    "nn.LinearCrossEntropyLoss": "torch's own code for CUDA keeps less precision than its code for the CPU",
}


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


def outcome_of(name: str, module: Any, forward: Any, dtype: Any) -> str:
    """Raises if the sample fails unexpectedly."""
    import torch

    # cuDNN has no backward for a recurrent layer in eval mode.
    gradients = module.training or not isinstance(module, torch.nn.RNNBase)
    check = functools.partial(
        assert_matches_cpu, module, forward.args, forward.kwargs, device="cuda", gradients=gradients
    )
    try:
        check()
    except AssertionError as error:
        if name in EXPECTED and dtype.itemsize == 2 and str(error).startswith("the gradient"):
            return f"failed in {name}: {EXPECTED[name]}"
        raise
    try:
        check(rtol=0, atol=0)
    except AssertionError:
        return "passed within the measured tolerance"
    return "passed with the very same numbers"


def finds_a_wrong_scale(module: Any, forward: Any) -> bool:
    """Whether it notices that the module's first output is 1% too large on the device."""
    import torch

    def scaled(module: Any, args: Any, kwargs: Any) -> Any:
        output = module(*args, **kwargs)
        while not isinstance(output, torch.Tensor):
            output = output[0]
        return output * 1.01 if output.is_cuda else output

    try:
        assert_matches_cpu(scaled, [module, forward.args, forward.kwargs], device="cuda", gradients=False)
    except AssertionError:
        return True
    return False


def check_dtype(infos: list[Any], dtype: Any) -> bool:
    """Print the outcomes of all samples, and say whether all were as expected."""
    counts: Counter[str] = Counter()
    is_noticed = {}
    for info in infos:
        for number, (module, forward) in enumerate(samples(info, dtype)):
            try:
                counts[outcome_of(info.name, module, forward, dtype)] += 1
            except Exception as error:
                counts["failed unexpectedly"] += 1
                print(f"{info.name}, {dtype}, sample {number}: {type(error).__name__}: {error}\n")
            if number == 0:
                is_noticed[info.name] = finds_a_wrong_scale(module, forward)
    print(f"{dtype}: {counts.total()} samples of {len(is_noticed)} modules")
    for outcome, count in counts.most_common():
        print(f"  {count:5} {outcome}")
    missed = [name for name, noticed in is_noticed.items() if not noticed]
    print(
        f"  A scale of 1.01 in each module's first sample was missed in {len(missed)}:", *missed, flush=True
    )
    return not counts["failed unexpectedly"]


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
    as_expected = [check_dtype(infos, getattr(torch, name)) for name in DTYPES]
    return 0 if all(as_expected) else 1


if __name__ == "__main__":
    sys.exit(main())
