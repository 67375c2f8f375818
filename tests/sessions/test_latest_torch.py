import re
import sys

import pytest

from accel_harness.sessions.dependencies import Dependencies
from support.wheels import Index


def warning(sessions):
    return "".join(line for line in sessions.said if line.startswith("The latest torch"))


@pytest.mark.parametrize(
    ("index_names", "lines", "expected"),
    [
        (["new", "old"], [], ""),
        ([], [], ""),
        (
            ["new"],
            [],
            r"is 2.9.0, but this job has 2.8.0\+cu130. This backend's indexes .* end at 2.8.0: .*new\.",
        ),
        (
            ["old"],
            ["holds-back"],
            r"has 2.6.0\+cu126. The project's requirements or constraints rule out 2.9.0\.",
        ),
        ([], ["holds-back"], r"has 2.6.0. The project's requirements or constraints rule out 2.9.0\."),
    ],
)
def test_what_holds_the_latest_torch_back_is_named(sessions, index_names, lines, expected):
    sessions.prepare(*index_names, declared=Dependencies(requirements=tuple(lines)), torch="latest")
    assert re.search(expected or "^$", warning(sessions))


def test_an_index_that_lacks_a_companion_is_named(sessions, tmp_path):
    lacking = Index(tmp_path / "lacking")
    lacking.add_torch("2.9.0+cu132", cuda="13.2")
    sessions.indexes = {**sessions.indexes, "lacking": lacking}
    sessions.prepare("new", "lacking", declared=Dependencies(requirements=("timm",)), torch="latest")
    assert re.search(r"has 2.8.0\+cu130. With .*lacking: the project needs torchvision", warning(sessions))


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_python_that_torch_has_dropped_is_named(sessions, tmp_path, monkeypatch, installer):
    index = Index(tmp_path / "default")
    index.add_torch("2.14.1")
    index.add("torch", "2.16.0", python=f"cp3{sys.version_info.minor + 1}")
    for variable in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX"):
        monkeypatch.setenv(variable, index.url)
    (sessions.project / "pyproject.toml").unlink()
    sessions.prepare(torch="latest", installer=installer)
    assert "is 2.16.0, but this job has 2.14.1. There is none after 2.14.1 for Python 3." in warning(sessions)
