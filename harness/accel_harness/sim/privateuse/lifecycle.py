"""Installing the device, and switching it on around a case."""

import importlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType

from accel_harness.sim.exceptions import Unavailable, Unsupported
from accel_harness.sim.privateuse.device_state import MAX_DEVICES, NAME, options, process

OLDEST_TORCH = (2, 10)
# Looked for before anything is registered, because registering cannot be undone.
NEEDED = (
    "_C._acc.DeviceGuard",
    "_C._construct_storage_from_data_pointer",
    "_C._dynamo.eval_frame.set_code_exec_strategy",
    "_C._from_dlpack",
    "_C._to_dlpack",
    "library.Library.fallback",
    "utils.backend_registration._setup_privateuseone_for_python_backend",
)
_ADVICE = "Use torch 2.13, on which sim is tested, or leave sim out of the backends."
# What torch's C++ says to a factory that is called with pin_memory=True. No code of sim's runs on the way.
_NO_PINNED_ALLOCATOR = "implement `getPinnedMemoryAllocator`"
_undo = ExitStack()


def install(*, devices: int = 2, float64: bool = True, redirect_cuda: bool = False) -> None:
    """Register the device, for the rest of the process. Later calls only change the options."""
    if not 1 <= devices <= MAX_DEVICES:
        raise ValueError(f"sim can have 1 to {MAX_DEVICES} devices, not {devices}")
    if process.failure is not None:
        raise Unavailable(process.failure)
    if not process.installed:
        _register(_suitable_torch())
    options.devices = devices
    options.float64 = float64
    options.redirect_cuda = redirect_cuda
    if process.depth:
        from accel_harness.sim.privateuse import redirect

        redirect.refresh()


@contextmanager
def active() -> Iterator[None]:
    """Make sim the machine's accelerator. Blocks may nest or overlap; the last to end restores everything."""
    if not process.installed:
        raise RuntimeError("sim is not installed; call sim.install() before sim.active()")
    from accel_harness.sim.privateuse import case_patches

    process.depth += 1
    try:
        if process.depth == 1:
            case_patches.apply(_undo)
        yield
    finally:
        process.depth -= 1
        if process.depth == 0:
            _undo.close()


def explain_limit(error: BaseException) -> str | None:
    """The limit of sim that an exception is, in a sentence, or None if the exception is the code's own."""
    if isinstance(error, Unsupported):
        return str(error)
    if isinstance(error, NotImplementedError) and _NO_PINNED_ALLOCATOR in str(error):
        return f"{NAME} cannot allocate with pin_memory=True (Tensor.pin_memory() works)"
    return None


def _suitable_torch() -> ModuleType:
    from packaging.version import Version  # only here, since every child of simcuda loads this module

    try:
        torch = importlib.import_module("torch")
    except (ImportError, OSError) as error:
        raise Unavailable(f"sim needs torch, which failed to import ({error}). Install torch.") from error
    if Version(torch.__version__).release[:2] < OLDEST_TORCH:
        raise Unavailable(f"sim needs torch 2.10 or newer and found {torch.__version__}. Upgrade torch.")
    for path in NEEDED:
        if not _has(torch, path):
            raise Unavailable(f"sim needs torch.{path}, which torch {torch.__version__} lacks. {_ADVICE}")
    owner = torch._C._get_privateuse1_backend_name()
    if owner != "privateuseone" or hasattr(torch, owner) or hasattr(torch, NAME):
        raise Unavailable(
            f"torch has one slot for an extra device (PrivateUse1) and {owner!r} has taken it. "
            "Run sim in an environment that does not load that backend."
        )
    return torch


def _has(owner: object, path: str) -> bool:
    for name in path.split("."):
        owner = getattr(owner, name, None)
    return owner is not None


def _register(torch: ModuleType) -> None:
    try:
        from accel_harness.sim.privateuse import registration, self_test

        registration.register()
        process.installed = True
        with active():
            self_test.run()
    except Exception as error:
        process.installed = False
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        process.failure = f"sim failed its self-test on torch {torch.__version__} ({cause}). {_ADVICE}"
        raise Unavailable(process.failure) from error
