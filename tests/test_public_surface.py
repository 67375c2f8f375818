"""Whatever the manual has promised is still there. Additions break nothing here.

data/public-surface/ holds the promises, as `support/surface.py` writes them. Add a release's new lines when
it is made. Take a line out only together with an upgrade step in CHANGELOG.md.
"""

import re
from pathlib import Path

import pytest

import accel_harness
from support import surface
from support.machine import T4
from support.project import REPOSITORY

PROMISED = Path(__file__).parent / "data" / "public-surface"


def missing_from(today, file):
    today = set(today)
    return [line for line in (PROMISED / file).read_text().splitlines() if line not in today]


def test_no_name_or_parameter_is_gone():
    assert missing_from(surface.python_facts(), "python.txt") == []


@pytest.mark.parametrize(
    ("replacement", "noticed"),
    [
        (lambda *, world_size=None: None, "keyword distributed timeout"),
        (lambda *, world_size, timeout=None: None, "requires distributed ()"),
    ],
    ids=["a parameter is gone", "a parameter is now required"],
)
def test_a_change_that_breaks_callers_is_noticed(monkeypatch, replacement, noticed):
    monkeypatch.setitem(vars(accel_harness), "distributed", replacement)
    assert missing_from(surface.python_facts(), "python.txt") == [noticed]


def test_no_option_mark_or_fixture_is_gone_from_pytest(faked):
    assert missing_from(surface.pytest_facts(faked), "pytest.txt") == []


def test_no_option_or_json_key_is_gone_from_the_command(faked):
    faked.machine.nvidia(T4)
    assert missing_from(surface.command_facts(faked), "command.txt") == []


def test_every_key_is_still_read_and_jobs_and_sessions_keep_their_names(faked):
    faked.write("pyproject.toml", (PROMISED / "every-key.toml").read_text())
    assert missing_from(surface.job_and_session_names(faked), "job-and-session-names.txt") == []


def test_every_exported_name_is_code_in_the_manual():
    manual = "".join(page.read_text() for page in (REPOSITORY / "docs").glob("*.md"))
    starts_of_code_spans = set(re.findall(r"`@?(\w+)[`(]", manual))
    assert [name for name in accel_harness.__all__ if name not in starts_of_code_spans] == []
