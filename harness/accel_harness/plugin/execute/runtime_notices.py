"""Bring the notices of code that tests call, such as `assert_matches_cpu`, to the closing summary."""

from __future__ import annotations

import pytest

from accel_harness.runtime import notices


class RuntimeNotices:
    """Listens from the moment that it is made until pytest ends."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._shown: set[str] = set()
        notices.listeners.append(self._show)

    def pytest_unconfigure(self) -> None:
        notices.listeners.remove(self._show)

    def _show(self, text: str) -> None:
        if text not in self._shown:
            self._shown.add(text)
            self._config.hook.pytest_harness_notice(text=text)
