import random

from recorder import archive

DEVICE = archive.Device("made up", True, (8, 0), 2**30, 1, "2.13.0", "12.8")


def test_a_recording_that_would_be_too_large_loses_cases_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MOST_BYTES", 20_000)
    dice = random.Random(0)
    cases = {("op add", str(number)): {"result": dice.randbytes(500).hex()} for number in range(100)}
    archive.write(tmp_path / "a.zip", archive.Recording(DEVICE, True, cases), {})
    read = archive.read(tmp_path / "a.zip")
    assert (tmp_path / "a.zip").stat().st_size <= 20_000
    assert (read.device, read.complete) == (DEVICE, False)
    assert read.cases
    assert read.cases.items() < cases.items()
