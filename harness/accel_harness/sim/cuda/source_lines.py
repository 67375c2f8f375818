"""The user's lines for ops that stay native, so that an error in a race or in backward can name them."""

import threading
import time
from collections import OrderedDict

from accel_harness.sim.cuda.binding import SHIM_NAMESPACE, Shim
from accel_harness.sim.cuda.synchronization import Observer, StreamId
from accel_harness.sim.shared import user_code
from accel_harness.sim.shared.torch_compat import C, define_op, untraced

# Noting a line takes some 5 microseconds, so this many for each second of CPU time cost about 2%.
_LINES_A_SECOND = 4000
_MOST_LINES = 2000
_MOST_NODES = 10_000
_FORWARD_NOTE = "This happened in backward, in "


class SourceLines(Observer):
    """Lets the shim ask for the lines of the first ops after a wait for the device, or after a new stream.

    Those are the ops that a race is likely to start with; pytest waits for the device after every case.
    The allowance changes only what an error can name, and never whether there is one.
    """

    def __init__(self, shim: Shim) -> None:
        self._shim = shim
        self._numbers: dict[user_code.SourceLine, int] = {}  # from 1, in the order of first use
        # By the thread, and by the sequence number of the autograd node that it had made last.
        self._lines_of_nodes: OrderedDict[tuple[int, int], user_code.SourceLine] = OrderedDict()
        self._allowed_at = time.process_time()
        define_op(SHIM_NAMESPACE, "note_line() -> int", self._note_line)
        shim.allow_lines(_MOST_LINES, _MOST_LINES)

    def line(self, number: int) -> user_code.SourceLine | None:
        """The line that the shim has stored under this number, if it was noted."""
        if number == 0:
            return None
        return list(self._numbers)[number - 1]

    def name_the_forward_line(self, error: Exception) -> None:
        """If backward is running, add a note to an error about the call that is being differentiated."""
        node = C._current_autograd_node()
        notes = getattr(error, "__notes__", [])
        if node is None or any(note.startswith(_FORWARD_NOTE) for note in notes):
            return
        line = self._forward_line(node._sequence_nr())
        if line is None:
            forward = "torch.autograd.detect_anomaly() shows its forward call."
        else:
            forward = f"Its forward call was at {line}."
        vars(error)["__notes__"] = [
            *notes,
            f"{_FORWARD_NOTE}{node.name()}. {forward}",
        ]  # 3.10 has no add_note

    def device_synchronized(self, device: int) -> None:
        """Allow more lines."""
        self._allow_more()

    def stream_created(self, stream: StreamId) -> None:
        """Allow more lines."""
        self._allow_more()

    def _forward_line(self, sequence_number: int) -> user_code.SourceLine | None:
        """Each thread numbers its nodes itself. A device's thread makes some too, as a checkpoint does."""
        threads = {threading.get_ident(), *(caller.thread for caller in user_code.backward_callers[-1:])}
        lines = {self._lines_of_nodes.get((thread, sequence_number)) for thread in threads} - {None}
        return lines.pop() if len(lines) == 1 else None

    def _allow_more(self) -> None:
        now = time.process_time()
        more = int((now - self._allowed_at) * _LINES_A_SECOND)
        if more > 0:
            self._allowed_at = now
            self._shim.allow_lines(more, _MOST_LINES)

    @untraced
    def _note_line(self) -> int:
        line = user_code.current_line()
        # Autograd makes an op's node just before it calls the kernel, so the next line is the op's.
        self._lines_of_nodes.setdefault((threading.get_ident(), C._autograd._get_sequence_nr() - 1), line)
        if len(self._lines_of_nodes) > _MOST_NODES:
            self._lines_of_nodes.popitem(last=False)
        return self._numbers.setdefault(line, len(self._numbers) + 1)
