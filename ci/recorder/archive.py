"""A recording's file: a zip of about.json, cases.jsonl, and the logs and records of the harness's jobs."""

import dataclasses
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

FORMAT = 1
MOST_BYTES = 16 * 2**20
_MOST_BYTES_OF_A_LOG = 2**20

Cases = dict[tuple[str, str], dict[str, Any]]  # the facts of each, by its task and key


class UnreadableError(Exception):
    """The file is no recording that this code can read."""


@dataclass(frozen=True)
class Device:
    """What the cases ran on."""

    name: str
    simulated: bool  # then the recording says nothing about any GPU
    capability: tuple[int, int]
    memory: int
    count: int
    torch: str
    cuda: str

    def __str__(self) -> str:
        label = "simcuda, which is NO real GPU" if self.simulated else self.name
        return f"{label}, with torch {self.torch}"


@dataclass
class Recording:
    """What one run of ci/gpu-check saw."""

    device: Device
    complete: bool  # False if time ran out, or cases were left out for the file's size
    cases: Cases
    jobs: dict[str, int | None] = field(default_factory=dict)  # exit statuses; None if unfinished


def write(path: Path, recording: Recording, attachments: Mapping[str, bytes]) -> None:
    """Replace the file in one step, so that it is whole whenever this process is killed."""
    unfinished = path.with_suffix(".unfinished")
    _write_zip(unfinished, recording, attachments)
    while unfinished.stat().st_size > MOST_BYTES and recording.cases:
        kept = list(recording.cases.items())[: len(recording.cases) * 3 // 4]
        recording = dataclasses.replace(recording, complete=False, cases=dict(kept))
        _write_zip(unfinished, recording, attachments)
    unfinished.replace(path)


def _write_zip(path: Path, recording: Recording, attachments: Mapping[str, bytes]) -> None:
    about = {
        "format": FORMAT,
        "device": dataclasses.asdict(recording.device),
        "complete": recording.complete,
        "jobs": recording.jobs,
    }
    lines = [json.dumps([*case, facts]) + "\n" for case, facts in sorted(recording.cases.items())]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("about.json", json.dumps(about, indent=2))
        archive.writestr("cases.jsonl", "".join(lines))
        for name, content in attachments.items():
            if name.endswith(".log"):
                content = content[-_MOST_BYTES_OF_A_LOG:]
            archive.writestr(name, content)


def read(path: Path) -> Recording:
    """Raises `UnreadableError`."""
    try:
        with zipfile.ZipFile(path) as archive:
            about = json.loads(archive.read("about.json"))
            lines = archive.read("cases.jsonl").splitlines()
        if about["format"] != FORMAT:
            raise UnreadableError(f"{path} has format {about['format']}, and this checkout reads {FORMAT}")
        device = Device(**about["device"] | {"capability": tuple(about["device"]["capability"])})
        cases = {(task, key): facts for task, key, facts in map(json.loads, lines)}
        return Recording(device, about["complete"], cases, about["jobs"])
    except (OSError, zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise UnreadableError(f"{path} is not a recording of ci/gpu-check ({error})") from None
