"""What a simulator raises of its own: that it cannot be installed, a limit, or a finding."""

from collections.abc import Callable
from typing import NoReturn

from accel_harness import incidents

__tracebackhide__ = True


class Unavailable(Exception):  # noqa: N818
    """The simulator cannot be installed in this process."""


class UnknownNameError(Exception):
    """A table, a rule or a patch names an op, an argument or an attribute that this torch does not have."""


# Not a RuntimeError: `pytest.raises(RuntimeError)` must not pass because of a limit of the simulator.
class Unsupported(Exception):  # noqa: N818
    """The code under test did something that a GPU can do and the simulator cannot. `limit` makes one."""


def limit(simulator: str, action: str) -> Unsupported:
    """Note in the journal that a simulator cannot do an action, such as "run collectives".

    It returns the error to raise. The note stands even if the code under test catches that.
    """
    message = f"{simulator} cannot {action}; run this on a real device"
    incidents.record(incidents.Kind.LIMIT, message)
    return Unsupported(message)


def tensor_limit(simulator: str, kind: str) -> Unsupported:
    """The same for a kind of tensor, such as "sparse"."""
    return limit(simulator, f"simulate {kind} tensors")


def unsupported_function(simulator: str, action: str) -> Callable[..., NoReturn]:
    """A new function that takes any arguments and raises this limit."""

    def unsupported(*args: object, **kwargs: object) -> NoReturn:
        raise limit(simulator, action)

    return unsupported


def finding(message: str) -> RuntimeError:
    """Note a bug at which a GPU raises nothing, such as a race. It returns the error to raise."""
    incidents.record(incidents.Kind.FINDING, message)
    return RuntimeError(message)
