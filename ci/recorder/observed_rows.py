"""Turn what a GPU's aten ops did, where simcuda's did otherwise, into rows of sim/facts/observed.toml.

A row makes simcuda refuse or wait in every call of an op. So it takes all the recorded calls to agree.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from accel_harness.sim.facts import rows
from accel_harness.sim.shared.op_table import OpTable
from recorder.archive import Cases, Recording
from recorder.tracing import MIXED_DTYPES, NO_KERNEL, NONDETERMINISTIC, RAN, WAITED

_HEADER = "What ops did on a real GPU, where that differs from the other files. ci/gpu-replay writes this."

Row = dict[str, Any]


@dataclass
class _Events:
    """Everything that one op did."""

    by_dtype: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    in_deterministic_mode: set[str] = field(default_factory=set)

    def always(self, event: str) -> bool:
        """Whether each call that ran did this."""
        return set().union(*self.by_dtype.values()) - {NO_KERNEL} == {event}


def derive(recording: Recording, replayed: Cases, table: OpTable) -> list[tuple[str, Row]]:
    """The rows to add, each with its section. They hold for the recording's release of torch."""
    if recording.device.simulated:
        raise ValueError("a recording of simcuda says nothing about a GPU")
    shared = recording.cases.keys() & replayed.keys()
    real = _events_by_op([recording.cases[case] for case in shared])
    simulated = _events_by_op([replayed[case] for case in shared])

    device = recording.device
    release = "{}.{}".format(*rows.release_of(device.torch))
    source = "observed on {} ({}.{}), torch {}".format(device.name, *device.capability, device.torch)
    found = []
    for op in sorted(real.keys() & simulated.keys()):
        name = op.removeprefix("aten::")
        overload = name if "." in name else f"{name}.default"
        for section, value in _corrections(op, real[op], simulated[op], table):
            row = {"ops": overload, "value": value, "since": release, "until": release, "source": source}
            found.append((section, row))
    return found


def write(new_rows: list[tuple[str, Row]], file: Path = rows.OBSERVED) -> None:
    """Add the rows. Each replaces the file's row for the same op and release, and the others stay."""
    sections = rows.read_rows(file)
    for section, row in new_rows:
        earlier = sections.get(section, [])
        kept = [each for each in earlier if (each["ops"], each.get("since")) != (row["ops"], row["since"])]
        sections[section] = [*kept, row]
    rows.write_rows(file, _HEADER, sections)


def _events_by_op(cases: list[dict[str, Any]]) -> dict[str, _Events]:
    events: dict[str, _Events] = defaultdict(_Events)
    for facts in cases:
        result = facts.get("result")
        notes = result.get("notes", {}) if isinstance(result, dict) else {}
        for op, dtype, event in notes.get("ops", ()):
            events[op].by_dtype[dtype].add(event)
        for op, _, event in notes.get("deterministic_ops", ()):
            events[op].in_deterministic_mode.add(event)
    return events


def _corrections(op: str, real: _Events, simulated: _Events, table: OpTable) -> Iterator[tuple[str, object]]:
    listed = {str(dtype).removeprefix("torch.") for dtype in table.value("missing_dtypes", op) or ()}
    missing = set(listed)
    for dtype, events in real.by_dtype.items():
        simulated_events = simulated.by_dtype.get(dtype)
        if dtype == MIXED_DTYPES or not simulated_events:
            continue
        if events == {NO_KERNEL} and NO_KERNEL not in simulated_events:
            missing.add(dtype)
        elif simulated_events == {NO_KERNEL} and NO_KERNEL not in events:
            missing.discard(dtype)
    if missing != listed:
        yield "missing_dtypes", " ".join(sorted(missing))

    # torch's sync debug mode misses some waits, so its silence takes no row away.
    if real.always(WAITED) and simulated.always(RAN) and table.value("synchronizes", op) is None:
        yield "synchronizes", "always"

    real_kernel, simulated_kernel = _refusing_kernel(real), _refusing_kernel(simulated)
    if real_kernel and simulated_kernel == "":
        yield "nondeterministic", real_kernel
    elif real_kernel == "" and simulated_kernel and table.value("nondeterministic", op):
        yield "nondeterministic", ""


def _refusing_kernel(events: _Events) -> str | None:
    """The kernel that deterministic mode refused in every call; "" if it refused none; else None."""
    seen = events.in_deterministic_mode
    refusals = {event for event in seen if event.startswith(NONDETERMINISTIC)}
    if seen and not refusals:
        return ""
    if len(seen) == 1:
        return refusals.pop().removeprefix(NONDETERMINISTIC)
    return None
