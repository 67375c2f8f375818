"""What an op has done to a tensor, and on which stream."""

from dataclasses import dataclass

from accel_harness.sim.races.ordering import Moment
from accel_harness.sim.races.regions import Region
from accel_harness.sim.shared import user_code


@dataclass(frozen=True)
class Access:
    """One op's use of one tensor."""

    op: str
    line: user_code.SourceLine | None
    moment: Moment
    writes: bool
    region: Region

    def __str__(self) -> str:
        verb = "writes" if self.writes else "reads"
        device, number = self.moment.stream
        stream = f"stream {number}" if number else "the default stream"
        line = self.line or "an earlier line, which was not noted"
        return f"{self.op} {verb} it on {stream} of cuda:{device}, at {line}"
