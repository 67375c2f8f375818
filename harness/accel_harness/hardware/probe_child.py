"""The probe's child: the only process that starts a GPU runtime in order to decide."""

from __future__ import annotations

import json
import os
import re
import sys
import warnings
from collections.abc import Collection, Sequence

from accel_harness.hardware import whole_process
from accel_harness.hardware.backend import Backend, UnavailableError
from accel_harness.hardware.facts import Detection, DeviceInfo, Reason, ReasonCode
from accel_harness.hardware.probe import ANSWER_FOLLOWS, TAKING_OVER, TOOK_OVER, TRYING_DEVICE
from accel_harness.hardware.registry import load_backend

_NO_DEVICE = re.compile(r"no (CUDA|HIP|XPU) (GPUs|devices) are available|device count is zero", re.IGNORECASE)
_NO_KERNELS = re.compile(r"no kernel image|invalid device function")


def main(name: str, options_json: str) -> None:
    """Examine one backend, print the verdict and end the process."""
    warnings.simplefilter("ignore")  # PYTHONWARNINGS=error must not make a working device fail
    backend = load_backend(name, json.loads(options_json))
    try:
        detection = _examine(backend)
    except Exception as error:
        detection = Detection(reason=_explain_failure(error, backend))
    _announce(f"{ANSWER_FOLLOWS}\n{json.dumps(detection.to_json())}")
    os._exit(0)  # a runtime can hang while it shuts down, and the answer is out


def _explain_failure(error: Exception, backend: Backend) -> Reason:
    """Turn what the probe raised into a reason that says what to do."""
    if isinstance(error, UnavailableError):
        return Reason(ReasonCode.PROBE_FAILED, str(error))
    first_line, _, _ = str(error).strip().partition("\n")
    said = f"{type(error).__name__}: {first_line[:300]}"
    if _NO_DEVICE.search(said):
        return _sees_no_device(backend)
    if _NO_KERNELS.search(said):
        detail = f"this torch has no kernels for the card ({said}); install one that has"
        return Reason(ReasonCode.WRONG_BUILD, detail)
    if "driver" in said.lower():
        detail = f"{said}; update the driver, or install a torch that was built for it"
        return Reason(ReasonCode.BROKEN_DRIVER, detail)
    detail = f"a small computation on {backend.name} failed ({said}); check the driver and the torch build"
    return Reason(ReasonCode.PROBE_FAILED, detail)


def _announce(text: str) -> None:
    sys.stderr.flush()
    print(f"\n{text}", flush=True)


def _examine(backend: Backend) -> Detection:
    if backend.whole_process:
        _take_over(backend)

    import torch  # noqa: F401

    # A simulator that was inherited may have put itself in place only now, as torch was imported.
    if conflict := whole_process.conflict_with_owner(backend, os.environ):
        return Detection(reason=conflict)
    with backend.activate():
        devices = tuple(backend.describe())
        if not devices:
            return Detection(reason=_sees_no_device(backend))
        if reason := _try_each(devices, backend):
            return Detection(reason=reason)
    return Detection(devices)


def _try_each(devices: Sequence[DeviceInfo], backend: Backend) -> Reason | None:
    """One bad card makes the backend unusable, because tests can reach it for as long as it is visible."""
    errors: dict[int, Exception] = {}
    for index in range(len(devices)):
        if len(devices) > 1 and backend.real:
            _announce(TRYING_DEVICE + _name_bad_devices([*errors, index], devices, backend))
        try:
            _compute_on(backend.device_type, index)
        except Exception as error:
            errors[index] = error
    if not errors:
        return None
    reason = _explain_failure(errors[min(errors)], backend)
    if len(errors) == len(devices):
        return reason
    return Reason(reason.code, f"{reason.detail}. {_name_bad_devices(errors, devices, backend)}")


def _name_bad_devices(bad: Collection[int], devices: Sequence[DeviceInfo], backend: Backend) -> str:
    """Name these devices, and say how to go on with the others."""
    names = []
    for index in bad:
        facts = [fact for fact in (devices[index].name, devices[index].arch) if fact]
        names.append(f"device {index} ({', '.join(facts)})")
    sentence = f"That was on {' and '.join(names)}"
    others = [index for index in range(len(devices)) if index not in bad]
    if not others:
        return sentence
    if variables := backend.select_devices(os.environ, len(devices), others):
        settings = " ".join(f"{name}={value}" for name, value in variables.items())
        return f"{sentence}; to use only the rest, set {settings}"
    if backend.hide:
        return f"{sentence}; to use only the rest, list them in {' or '.join(backend.hide)}"
    return sentence


def _take_over(backend: Backend) -> None:
    _announce(TAKING_OVER)
    try:
        whole_process.take_over(backend)
    finally:
        _announce(TOOK_OVER)


def _compute_on(device_type: str, index: int) -> None:
    """A build with no kernels for a card only warns when it starts, so run some and check the value."""
    import torch

    matrix = torch.tensor([[1.0, 2.0], [3.0, 4.0]]).to(torch.device(device_type, index))
    found = (matrix @ matrix + 1).cpu().tolist()
    expected = [[8.0, 11.0], [16.0, 23.0]]
    if found != expected:
        raise ArithmeticError(f"device {index} gave {found} in place of {expected}")


def _sees_no_device(backend: Backend) -> Reason:
    settings = []
    for variable, value in os.environ.items():
        if variable in backend.hide or variable.endswith("_VISIBLE_DEVICES"):
            settings.append(f"{variable}={value!r}")
    if backend.hide and settings:
        detail = f"torch sees no {backend.name} device with {', '.join(settings)}; unset or correct that"
        return Reason(ReasonCode.HIDDEN, detail)
    return Reason(ReasonCode.PROBE_FAILED, f"torch sees no {backend.name} device; check the driver")
