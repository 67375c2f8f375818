"""Each line reads back as it was written."""

import json

import pytest

from accel_harness.hardware.facts import Detection, DeviceInfo, Reason
from accel_harness.records import lines
from accel_harness.records.lines import Deselection, Outcome, Raised
from accel_harness.records.record import Result

RAISED = Raised("RuntimeError", "two devices", "lib/ops.py:3")
FULL_HEAD = lines.Head(
    "id", "job", 2, 1.5, "abc", "pkg", "3.11.7", "linux", "2.13.0", ("cpu",), ("cuda",), "cuda", ("eager",), ("device",),
    lines.Shard(1, 2, "none"), lines.Selection(("tests",), ("-k a",), ("--ignore b",), True), True, False,
    lines.Invocation("pkg", ("--device", "cuda"), {"A": "1"}), {"a.py": "1", "b.py": None}, {"a.py": "1"},
    True, "host", ("earlier.jsonl",), 2.5,
)  # fmt: skip


@pytest.mark.parametrize(
    "line",
    [
        lines.Head("id"),
        lines.Head("id", changes={}),
        FULL_HEAD,
        lines.CollectLine("a.py", Outcome.SKIPPED, "why"),
        lines.CollectLine("a.py", Outcome.ERROR, "why", RAISED),
        lines.CollectLine("a.py", Outcome.SKIPPED, "why", at_limit=True),
        lines.RetryLine("a", "why", RAISED),
        lines.NoticeLine("a", "why"),
        lines.CaseLine("a", never_runs=lines.NeverRuns.SKIP_MARK),
        lines.HardwareLine(
            {
                "cpu": Detection((DeviceInfo("cpu", "a CPU"),)),
                "cuda": Detection(reason=Reason("hidden", "why")),
            }
        ),
        lines.CaseLine("a"),
        lines.CaseLine("a", ()),
        lines.CaseLine("a", ("cpu",), "eager", Deselection.SHARD),
        lines.ResultLine("a", Outcome.PASSED, "cuda", True, 1.5, 0.25, allocated=False),
        lines.ResultLine(
            "a", Outcome.XFAILED, "cuda", True, text="t", allocated=True, known_failure=True, raised=RAISED
        ),
        lines.ResultLine("a", Outcome.SKIPPED, "sim", False, at_limit=True),
        lines.ResultLine(
            "a", Outcome.SUPPRESSED, None, False, reasons=((None, Reason("unmet", "why", "dtype")),)
        ),
        lines.CoverageLine({"a.py": "1"}, ".", None, ("lib",)),
        lines.ExitLine(1),
        lines.ExitLine(0, final=False),
    ],
    ids=lambda line: type(line).__name__,
)
def test_a_line_reads_back(line):
    assert type(line).from_json(json.loads(json.dumps(line.to_json()))) == line


def test_a_result_is_its_line_with_the_record_for_the_id():
    assert Result._fields[1:] == lines.ResultLine._fields[1:]
