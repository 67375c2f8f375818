"""Backward runs on the device's own thread, and the tools that follow a test still see it."""

import contextvars
import inspect
import io
import pdb
import sys
import threading
import warnings

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import coverage
from accel_harness import requires
from support.cuda_rules import ones

pytestmark = requires(backend="cuda")
only_simulated = requires(backend="simcuda")  # on a GPU these tools miss backward


class Calling(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, callback):
        ctx.callback = callback
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        ctx.callback()
        return gradient, None


def in_backward(function, device="cuda"):
    """What a function returns when a custom backward calls it."""
    results = []
    x = torch.ones(1, device=device, requires_grad=True)
    Calling.apply(x, lambda: results.append(function())).sum().backward()
    return results[0]


def marker():
    return "reached"


MARKED_LINE = marker.__code__.co_firstlineno + 1


def test_the_callers_state_reaches_only_what_runs_on_its_thread():
    local, variable = threading.local(), contextvars.ContextVar("setting", default=None)
    local.setting = "set"
    variable.set("set")

    def look():
        return getattr(local, "setting", None), variable.get()

    assert in_backward(look) == (None, None)
    assert in_backward(look, "cpu") == ("set", "set")
    with torch.autograd.set_multithreading_enabled(False):
        assert in_backward(look) == ("set", "set")


@requires(devices=2)
def test_each_device_has_one_thread_which_also_runs_reentrant_calls():
    first, second = (in_backward(threading.get_ident, f"cuda:{index}") for index in range(2))
    assert len({first, second, threading.get_ident()}) == 3
    with_grad = torch.enable_grad()(in_backward)
    assert in_backward(lambda: with_grad(threading.get_ident)) == first


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpoint_recomputes_without_the_callers_state(reentrant):
    local, seen = threading.local(), []
    local.setting = "set"

    def layer(x):
        seen.append(getattr(local, "setting", None))
        return x.sin()

    checkpoint(layer, ones(1, requires_grad=True), use_reentrant=reentrant).backward()
    assert seen == ["set", None]


def test_a_warning_and_an_error_reach_the_caller():
    with pytest.warns(UserWarning, match="mine"):
        in_backward(lambda: warnings.warn("mine", stacklevel=1))
    with pytest.raises(ZeroDivisionError):
        in_backward(lambda: 1 / 0)


@only_simulated
def test_a_warning_of_a_kernel_names_the_line_that_called_backward():
    loss = torch.nn.functional.adaptive_avg_pool2d(ones(1, 1, 4, 4, requires_grad=True), 3).sum()
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        with pytest.warns(UserWarning, match="deterministic") as caught:
            _, line = loss.backward(), inspect.currentframe().f_lineno
    finally:
        torch.use_deterministic_algorithms(False)
    assert (caught[0].filename, caught[0].lineno) == (__file__, line)


@only_simulated
@pytest.mark.parametrize("core", ["ctrace", "pytrace"])
def test_coverage_sees_backward_in_each_context(core, monkeypatch):
    monkeypatch.setenv("COVERAGE_CORE", core)
    in_backward(marker)  # the thread is older than the measurement
    measurement = coverage.Coverage(None, config_file=False, include=__file__)
    with measurement.collect():
        for context, function in [("first", marker), ("other", int), ("second", marker)]:
            measurement.switch_context(context)
            in_backward(function)
    assert sorted(measurement.get_data().contexts_by_lineno(__file__)[MARKED_LINE]) == ["first", "second"]


@only_simulated
@pytest.mark.parametrize(
    ("get_hook", "set_hook"),
    [
        (sys.gettrace, sys.settrace),
        (threading.getprofile, threading.setprofile),  # as the selection of tests does
    ],
    ids=["trace", "profile"],
)
def test_a_hook_sees_backward_for_as_long_as_it_is_set(get_hook, set_hook):
    called, before = [], get_hook()
    set_hook(lambda frame, event, _: called.append((event, frame.f_code)))
    try:
        in_backward(marker)
    finally:
        set_hook(before)
    in_backward(marker)
    assert called.count(("call", marker.__code__)) == 1


@only_simulated
@pytest.mark.new_process  # a debugger takes coverage's place
def test_pdb_stops_at_a_breakpoint_in_backward():
    commands = io.StringIO(
        f"break {__file__}:{MARKED_LINE}\ncontinue\np 'stopped in ' + marker()\ncontinue\n"
    )
    output = io.StringIO()
    pdb.Pdb(stdin=commands, stdout=output, nosigint=True, readrc=False).runcall(in_backward, marker)
    assert "marker()\n-> return" in output.getvalue()
    assert "'stopped in reached'" in output.getvalue()
