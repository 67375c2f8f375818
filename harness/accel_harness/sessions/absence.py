"""End a session whose hardware is absent, before it installs anything."""

from __future__ import annotations

import os

import nox

from accel_harness.hardware.backend import Backend
from accel_harness.hardware.detect import survey
from accel_harness.hardware.machine import Machine

_ABSENT = ("no-hardware", "hidden")  # Any other reason means that it is present but broken.


def require_hardware(session: nox.Session, backend: Backend) -> None:
    """Skip the session if the machine has no such device. Fail it in CI, or if the device is broken."""
    reason = survey(backend, Machine())
    if reason is None:
        return
    message = f"{backend.name} ({reason.code}): {reason.detail}"
    if backend.real and reason.code not in _ABSENT:
        session.error(message)
    end_as_absent(session, message)


def end_as_absent(session: nox.Session, message: str) -> None:
    """Skip the session, or fail it in CI."""
    if "CI" in os.environ:  # nox applies the same test to a missing interpreter.
        session.error(f"{message} (a failure, because CI is set)")
    session.skip(f"suppressed: {message}")
