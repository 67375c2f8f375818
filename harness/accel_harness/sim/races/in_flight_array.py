"""The NumPy array of a tensor that a copy is using. Taking it is no race, but reading it too early is."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch.utils._pytree import tree_leaves, tree_map_only

__tracebackhide__ = True

Check = Callable[[bool], None]  # given whether the array is written, raises if that is a race


def watch(array: Any, check: Check) -> Any:
    """The same array, which calls `check` before its values are used."""
    watched = array.view(InFlightArray)
    watched.check = check
    return watched


class InFlightArray(np.ndarray):
    """Whatever is computed from one is a plain array."""

    check: Check

    def __array_finalize__(self, source: Any) -> None:
        """A view is checked as its source is."""
        self.check = getattr(source, "check", _no_check)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        """Arithmetic and reductions."""
        for target in kwargs.get("out", ()):
            if isinstance(target, InFlightArray):
                target.check(True)
        return _call_on_plain_arrays(getattr(ufunc, method), inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """NumPy's other functions."""
        self.check(False)
        return super().__array_function__(function, (np.ndarray,), *_plain((args, kwargs)))

    def __getitem__(self, index: Any) -> Any:
        """A slice reads nothing, and an element or a selection does."""
        item = super().__getitem__(index)
        if not np.may_share_memory(*_plain((self, item))):
            self.check(False)
        return item

    def __setitem__(self, index: Any, value: Any) -> None:
        """A write."""
        self.check(True)
        super().__setitem__(index, value)

    def tolist(self) -> Any:
        """A read."""
        self.check(False)
        return super().tolist()

    def item(self, *args: Any) -> Any:
        """A read."""
        self.check(False)
        return super().item(*args)

    def copy(self, order: Any = "C") -> Any:
        """A read."""
        self.check(False)
        return self.view(np.ndarray).copy(order)

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        """A read."""
        self.check(False)
        return self.view(np.ndarray).astype(*args, **kwargs)

    def tobytes(self, order: Any = "C") -> bytes:
        """A read."""
        self.check(False)
        return super().tobytes(order)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickling is a read."""
        return self.copy().__reduce_ex__(protocol)


def _call_on_plain_arrays(function: Any, args: Any, kwargs: Any) -> Any:
    for value in tree_leaves(args):
        if isinstance(value, InFlightArray):
            value.check(False)
    args, kwargs = _plain((args, kwargs))
    return function(*args, **kwargs)


def _plain(values: Any) -> Any:
    return tree_map_only(InFlightArray, lambda array: array.view(np.ndarray), values)


def _no_check(writes: bool) -> None:
    pass
