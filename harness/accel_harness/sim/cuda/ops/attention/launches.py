"""One launch of a fused kernel, on cuda tensors: finding its sequences, and their parts of each result."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

from torch import Tensor

from accel_harness.sim.cuda.binding import Shim
from accel_harness.sim.cuda.cuda_options import NAME
from accel_harness.sim.cuda.ops.attention.blocks import Attention, Gradients, Window
from accel_harness.sim.cuda.ops.attention.dropout import Dropout
from accel_harness.sim.exceptions import limit
from accel_harness.sim.shared.torch_compat import HOST

__tracebackhide__ = True


class Launch(NamedTuple):
    """The dimensions of the operands, the output and their gradients are batch, position, head and channel.

    Sequences of several lengths are packed into one, with a batch of 1 or none, and start at `query_starts`
    and `key_starts`. With a `page_table`, the first dimension of the key and the value is one of pages.
    """

    shim: Shim
    query: Tensor
    key: Tensor
    value: Tensor
    scale: float | None
    window: Window
    dropout: Dropout | None
    query_starts: Tensor | None
    key_starts: Tensor | None
    key_lengths: Tensor | None = None  # if fewer keys are in use than there is room for
    page_table: Tensor | None = None
    bias: Tensor | None = None
    alibi_slopes: Tensor | None = None

    def forward(
        self, output: Tensor, logsumexp: Tensor, if_all_masked: float, debug: Tensor | None = None
    ) -> None:
        """Fill the results. `if_all_masked` is the logsumexp of a query that sees no key."""
        with self._uncharged():
            outputs = self._split(output, self.query_starts)
            logsumexps = self._split_logsumexp(logsumexp)
            for number, part in enumerate(self._parts()):
                weights = None
                if debug is not None:
                    weights = self._row(debug, number)[:, :, : part.query.size(2), : part.key.size(2)]
                part.forward(outputs[number], logsumexps[number], if_all_masked, weights)

    def backward(
        self,
        output: Tensor,
        logsumexp: Tensor,
        grad_output: Tensor,
        into: Gradients,
        grad_logsumexp: Tensor | None = None,
    ) -> None:
        """Fill the gradients."""
        with self._uncharged():
            outputs = self._split(output, self.query_starts)
            logsumexps = self._split_logsumexp(logsumexp)
            grad_outputs = self._split(grad_output, self.query_starts)
            grad_logsumexps = None if grad_logsumexp is None else self._split_logsumexp(grad_logsumexp)
            grad_queries = self._split(into.query, self.query_starts)
            grad_keys = self._split(into.key, self.key_starts)
            grad_values = self._split(into.value, self.key_starts)
            grad_bias = None if into.bias is None else self.shim.twin_of(into.bias)
            for number, part in enumerate(self._parts()):
                part.backward(
                    outputs[number],
                    logsumexps[number],
                    grad_outputs[number],
                    None if grad_logsumexps is None else grad_logsumexps[number],
                    Gradients(grad_queries[number], grad_keys[number], grad_values[number], grad_bias),
                )

    def _parts(self) -> Iterator[Attention]:
        """Each packed sequence, or the whole of a batch that is not packed."""
        if self.bias is not None and self.query_starts is not None:
            raise limit(NAME, "add a bias to the attention of packed sequences")
        scale = 1 / math.sqrt(self.query.size(-1)) if self.scale is None else self.scale
        dropout = self.dropout
        queries = self._split(self.query, self.query_starts)
        operands = zip(queries, self._split_keys(self.key), self._split_keys(self.value), strict=True)
        for number, (query, key, value) in enumerate(operands):
            scores = (*query.shape[:3], key.size(2))
            bias = slopes = None
            if self.bias is not None:
                bias = self.shim.twin_of(self.bias).expand(scores)
            if self.alibi_slopes is not None:
                slopes = self._row(self.alibi_slopes.expand(self.sequences, query.size(1)), number)
            yield Attention(query, key, value, scale, self.window, bias, slopes, dropout)
            if dropout is not None and self.query_starts is not None:
                dropout = dropout.after(math.prod(scores))

    @property
    def sequences(self) -> int:
        """How many there are, packed or not."""
        if self.query_starts is None:
            return self.query.size(0)
        return self.query_starts.size(0) - 1

    def _split(self, tensor: Tensor, starts: Tensor | None) -> list[Tensor]:
        twin = self.shim.twin_of(tensor).transpose(-3, -2)
        if starts is None:
            return [twin]
        if twin.dim() == 3:
            twin = twin.unsqueeze(0)
        return [twin[:, :, start:stop] for start, stop in pairwise(self._read(starts))]

    def _split_keys(self, tensor: Tensor) -> list[Tensor]:
        if self.page_table is None:
            parts = self._split(tensor, self.key_starts)
        else:
            parts = self._gather_pages(tensor, self.page_table)
        if self.key_lengths is not None and self.query_starts is not None:
            lengths = self._read(self.key_lengths)
        elif self.page_table is not None and self.key_starts is not None:
            lengths = [stop - start for start, stop in pairwise(self._read(self.key_starts))]
        else:
            return parts
        return [part[:, :, :length] for part, length in zip(parts, lengths, strict=True)]

    def _gather_pages(self, tensor: Tensor, page_table: Tensor) -> list[Tensor]:
        pages = self.shim.twin_of(tensor)
        table = self.shim.twin_of(page_table).clamp(0, len(pages) - 1)  # unused entries may hold anything
        return [pages[row].flatten(0, 1).transpose(0, 1).unsqueeze(0) for row in table]

    def _split_logsumexp(self, logsumexp: Tensor) -> list[Tensor]:
        """It is either packed, by head and position, or padded, by sequence, head and position."""
        twin = self.shim.twin_of(logsumexp)
        if self.query_starts is None:
            return [twin.flatten(2)[:, :, : self.query.size(1)]]
        bounds = pairwise(self._read(self.query_starts))
        if twin.dim() == 2:
            return [twin[None, :, start:stop] for start, stop in bounds]
        return [twin[None, number, :, : stop - start] for number, (start, stop) in enumerate(bounds)]

    def _row(self, by_sequence: Tensor, number: int) -> Tensor:
        twin = self.shim.twin_of(by_sequence)
        return twin if self.query_starts is None else twin[number : number + 1]

    def _read(self, integers: Tensor) -> list[int]:
        """A kernel reads these on the device, so the host does not wait."""
        return self.shim.twin_of(integers).tolist()

    @contextmanager
    def _uncharged(self) -> Iterator[None]:
        """What is scratch memory here is in registers and shared memory on a GPU."""
        compute_on = self.shim.exchange_computing_device
        device = compute_on(HOST)
        try:
            yield
        finally:
            compute_on(device)


def rounded(size: int, multiple: int) -> int:
    """The size, rounded up."""
    return -(-size // multiple) * multiple
