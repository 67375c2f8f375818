"""Every use of pytest-xdist's private API. tests/plugin/xdist/test_xdist_compat.py has a test for each."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import pytest
import xdist.workermanage
from xdist.scheduler import LoadScheduling


def use_remote_checkouts(config: pytest.Config) -> None:
    """Unless rsync is asked for, take each remote `chdir` for a checkout that has its own pytest.

    xdist would copy pytest into it, and refuse every argument that names a local path.
    """
    if config.option.rsyncdir or config.getini("rsyncdirs"):
        return
    session: Any = config.pluginmanager.getplugin("dsession")
    session.nodemanager.roots = []
    patch = pytest.MonkeyPatch()
    patch.setattr(xdist.workermanage, "make_reltoroot", lambda roots, args: list(args))
    config.add_cleanup(patch.undo)


class DeviceAwareScheduling(LoadScheduling):  # type: ignore[misc]
    """xdist's load scheduling, in which a worker is sent only the items that it can run.

    `runnable_items` takes a worker's spec, and gives a flag for each item, or None if all workers are alike.
    """

    def __init__(
        self, config: pytest.Config, log: object, runnable_items: Callable[[Any], Sequence[bool] | None]
    ) -> None:
        super().__init__(config, log)
        self._runnable_items = functools.cache(lambda node: runnable_items(node.gateway.spec))

    def schedule(self) -> None:
        """Hand out the first items, also to the workers that xdist's first round found nothing for."""
        super().schedule()
        for node in self.nodes:
            if self.collection and self._runnable_items(node):
                self.check_schedule(node)

    def check_schedule(self, node: Any, duration: float = 0) -> None:
        """Top up a worker, and shut it down when nothing is left that it can run."""
        if self._runnable_items(node) is None:
            super().check_schedule(node, duration)
            return
        if node.shutting_down or node not in self.node2collection or len(self.node2pending[node]) >= 2:
            return
        self._send_tests(node, max(2, len(self.pending) // len(self.nodes) // 8))
        if len(self.node2pending[node]) < 2:  # it holds its last item back until it knows what follows
            node.shutdown()

    def _send_tests(self, node: Any, num: int) -> None:
        is_runnable = self._runnable_items(node)
        if is_runnable is None:
            super()._send_tests(node, num)
            return
        chosen = [index for index in self.pending if is_runnable[index]][:num]
        if chosen:
            sent = set(chosen)
            self.pending[:] = [index for index in self.pending if index not in sent]
            self.node2pending[node].extend(chosen)
            node.send_runtest_some(chosen)
