import re

import pytest

from accel_harness.ci.github.event import parse_event
from accel_harness.ci.remarks import remarks
from support.declaration import declared
from support.events import pull_request


@pytest.fixture
def remarks_on(tmp_path):
    def remarks_on(text, backends='"cpu"', payload=None):
        config = declared(
            f'backends = {backends}\nci.suites = {{ unit = ".", slow = [".", "-m", "slow"] }}\n{text}',
            tmp_path,
        )
        return remarks(config, payload and parse_event(payload))

    return remarks_on


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (
            'backend.rocm.runs-on = "amd"',
            "backend.rocm: rocm has no job and no session, because it is not in",
        ),
        (
            'ci.exclude = [{ suite = "slwo" }]',
            "ci.exclude[0]: suite = 'slwo' matches no job; did you mean 'slow'?",
        ),
        (
            'ci.exclude = [{ suite = ["unit", "e2e"] }]',
            "ci.exclude[0]: suite = 'e2e' matches no job; (the jobs",
        ),
        (
            'ci.exclude.python = "3.12"',
            "ci.exclude[0]: python = '3.12' matches no job; (the jobs have: 3.11)",
        ),
        ('ci.override.match.torch = "2.6"', "ci.override[0].match: torch = '2.6' matches no job"),
        ('ci.override.match.backend = "cuda"', "ci.override[0].match: backend = 'cuda' matches no job"),
        (
            'ci.include.python = "3.13"\nci.override.match = { python = "3.13", suite = "slow" }',
            "ci.override[0].match: it matches no job, since none has all of these values",
        ),
    ],
)
def test_a_table_or_selector_that_matches_nothing_is_named(remarks_on, tmp_path, text, warning):
    [remark] = remarks_on(text)
    assert remark.startswith(f"warning: {tmp_path / 'pyproject.toml'}: tool.harness.{warning}")


@pytest.mark.parametrize(
    "text",
    [
        'backend.rocm.paths = "src/rocm"',
        'ci.include.torch = "nightly"\nci.override.match.torch = "nightly"',
        'ci.override = [{ match.suite = "slow", runs-on = "big" }, { match.os = "big" }]',
        'ci.exclude.os = "Ubuntu-*"',
    ],
)
def test_one_that_does_something_is_not(remarks_on, text):
    assert remarks_on(text) == []


@pytest.mark.parametrize(
    ("backends", "text", "start"),
    [
        ('["cpu", "cuda"]', 'ci.override.match.backend = "cuda"', "cuda has no runner, and so no job"),
        ('"mps"', 'backend.mps.runs-on = "macos-latest"', "mps runs on macos-15 in place of macos-latest"),
        (
            '"xpu"',
            'backend.xpu.runs-on = "a"\nci.torch = "2.4"',
            "xpu is left out of part of the matrix: it needs",
        ),
        (
            '"cuda"',
            'backend.cuda = { runs-on = "a", when = "schedule" }',
            "cuda is deferred: it runs on schedule",
        ),
        ('"cpu"', 'ci.include = { name = "x", when = "schedule" }', "x is deferred: it runs on schedule"),
    ],
)
def test_the_jobs_that_a_run_lacks(remarks_on, backends, text, start):
    [remark] = remarks_on(text, backends, pull_request())
    assert remark.startswith(start)


@pytest.mark.parametrize(
    ("text", "key", "path"),
    [
        ('ci.working-directory = "test"', "ci", "test"),
        ('ci.packages = "lib"', "ci.packages", "lib"),
        ('ci.suites.gone = "gone.py::test_a"', "ci.suites.gone", "gone.py"),
    ],
)
def test_a_path_that_is_not_there(tmp_path, text, key, path):
    [remark] = remarks(declared(f'backends = "cpu"\n{text}', tmp_path))
    assert f"pyproject.toml: tool.harness.{key}: {tmp_path / path} does not exist" in remark


@pytest.mark.parametrize(
    ("text", "events"),
    [
        ('ci.when = "pull-request"', ["a push to the default branch"]),
        ('ci.runs-on = "self-hosted"', ["a fork's pull request"]),
        ('ci.when = "push"\nci.include = { name = "a", when = [], allow-failure = true }', ["a pull request", "a fork's pull request"]),
        ('backend.cpu = { runs-on = "self-hosted", forks = true }', []),
    ],
)  # fmt: skip
def test_an_event_that_would_have_no_test_job_is_named_beforehand(remarks_on, text, events):
    assert [re.search(r"ci: (.*) would fail", remark)[1] for remark in remarks_on(text)] == events


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ('ci.if-changed = ["*.py", "scr/**", "!docs"]', "ci.if-changed: 'scr/**' matches no file"),
        ("ci.timeout-minutes = 480", "cancel a job after 360 minutes"),
    ],
)
def test_a_setting_that_will_not_do_what_it_says(remarks_on, text, warning):
    [found] = remarks_on(text)
    assert warning in found


@pytest.mark.parametrize(("when", "warns"), [("label:gpu", True), ("push", False)])
def test_selection_needs_a_push_to_choose_by(when, warns):
    config = declared(f'backend.cuda = {{ runs-on = "gpu", select = "changed", when = "{when}" }}')
    assert any("pull requests have no baseline" in remark for remark in remarks(config)) == warns
