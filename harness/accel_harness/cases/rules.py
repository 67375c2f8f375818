"""The rule: (requirements, hardware) -> run, suppress, or no case."""

from __future__ import annotations

from collections.abc import Iterator

from accel_harness.cases.spec import Requirement, Spec, covers
from accel_harness.hardware.backend import Backend
from accel_harness.hardware.build import installed_build
from accel_harness.hardware.dtypes import why_torch_lacks
from accel_harness.hardware.facts import Detection, DeviceInfo, Reason, ReasonCode, gibibytes


def has_case(spec: Spec, backend: Backend, dtype: str | None) -> bool:
    """Whether the case could make sense on any machine. It never looks at this one."""
    if spec.world and not backend.collectives:
        return False
    if dtype in backend.impossible_dtypes:
        return False
    return all(_could_meet(requirement, backend) for requirement in spec.requirements)


def obstacles(
    spec: Spec, backend: Backend, mode: str | None, dtype: str | None, detection: Detection
) -> tuple[Reason, ...]:
    """Every reason why this machine does not run the case."""
    reasons = []
    for suppression in spec.suppressions:
        if suppression.matches(backend, mode):
            reasons.append(Reason(ReasonCode.DECLARED, suppression.reason))
    if detection.reason:
        return (*reasons, detection.reason)

    needed = spec.devices or 1
    if backend.max_devices == 1:
        needed = 1  # on the CPU, any number of ranks share the one device
    present = len(detection.devices)
    if present < needed:
        reasons.append(_unmet("devices", f"{needed} devices", f"{backend.name} has {present}"))
    if len(usable_devices(spec, backend, dtype, detection)) < needed:
        for device in detection.devices:
            reasons.extend(_unmet_by_device(spec, backend, dtype, device))
    return tuple(dict.fromkeys(reasons))


def usable_devices(spec: Spec, backend: Backend, dtype: str | None, detection: Detection) -> list[int]:
    """The indices of the devices that meet the requirements."""
    indices = []
    for index, device in enumerate(detection.devices):
        if not any(_unmet_by_device(spec, backend, dtype, device)):
            indices.append(index)
    return indices


def is_real_gpu(backend: Backend) -> bool:
    """Whether its devices are hardware, which workers share out and which a simulated device disturbs."""
    return backend.real and backend.gpu


def is_accelerator(backend: Backend) -> bool:
    """Whether it has a device, real or simulated, that its tests are meant to use."""
    return backend.gpu or not backend.real


def _runs_gpu_tests(backend: Backend) -> bool:
    return backend.gpu or backend.simulates is not None


def _could_meet(requirement: Requirement, backend: Backend) -> bool:
    if not covers(requirement.backend, backend):
        return False
    if requirement.gpu and not _runs_gpu_tests(backend):
        return False
    if requirement.real and not backend.real:
        return False
    if backend.max_devices is not None and (requirement.devices or 1) > backend.max_devices:
        return False
    return set(requirement.dtype).isdisjoint(backend.impossible_dtypes)


def _unmet_by_device(spec: Spec, backend: Backend, dtype: str | None, device: DeviceInfo) -> Iterator[Reason]:
    requirements = list(spec.requirements)
    if dtype:
        requirements.append(Requirement(dtype=(dtype,)))
    for requirement in requirements:
        for name in requirement.dtype:
            if name not in device.dtypes:
                yield _unmet_dtype(name, device)
        if _runs_gpu_tests(backend):
            yield from _unmet_by_gpu(requirement, device)


def _unmet_dtype(name: str, device: DeviceInfo) -> Reason:
    build = installed_build()
    if build and (why := why_torch_lacks(name, build)):
        return Reason(ReasonCode.UNMET, why, "dtype")
    return _unmet("dtype", f"native {name}", f"{device.name} lacks it")


def _unmet_by_gpu(need: Requirement, device: DeviceInfo) -> Iterator[Reason]:
    if need.memory and (device.memory or 0) < need.memory:
        found = gibibytes(device.memory) if device.memory else "an unknown amount"
        yield _unmet("memory", f"{gibibytes(need.memory)} of memory", f"{device.name} has {found}")
    # Only cuda devices have a capability, and only rocm devices an arch.
    if need.capability and device.capability and device.capability < need.capability:
        needed = "capability {}.{}".format(*need.capability)
        found = "{}.{}".format(*device.capability)
        yield _unmet("capability", needed, f"{device.name} has {found}")
    if need.arch and device.arch and device.arch not in need.arch:
        yield _unmet("arch", " or ".join(need.arch), f"{device.name} is {device.arch}")


def _unmet(requirement: str, needed: str, found: str) -> Reason:
    detail = f"needs {needed}, and {found}; run it on a machine that meets that"
    return Reason(ReasonCode.UNMET, detail, requirement)
