"""What the sessions need to know of nox's command line and sessions, which nox has no public way to tell."""

from __future__ import annotations

import nox


def session_names() -> set[str]:
    """The sessions that the noxfile has registered so far."""
    return set(nox.registry.get())


def wants_new_environments(session: nox.Session) -> bool:
    """Whether `--reuse-venv=never` was given."""
    return bool(session._runner.global_config.reuse_venv == "never")


def wants_no_install(session: nox.Session) -> bool:
    """Whether `--no-install` or `-R` was given."""
    return bool(session._runner.global_config.no_install)


def wants_install_only(session: nox.Session) -> bool:
    """Whether `--install-only` was given."""
    return bool(session._runner.global_config.install_only)


def is_any_selected(session: nox.Session, tag: str) -> bool:
    """Whether this call of nox has run, or will run, a session with this tag."""
    for other, is_queued in session._runner.manifest.list_all_sessions():
        if tag in other.tags and (is_queued or other.result is not None):
            return True
    return False
