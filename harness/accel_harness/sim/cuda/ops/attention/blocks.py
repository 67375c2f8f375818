"""Attention and its gradients, in float32, one block of the matrix of scores at a time.

As in CUDA's kernels, the whole matrix never exists, and backward computes it again from the logsumexp. The
tensors here are on the CPU. Their dimensions are batch, head, position and channel.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from accel_harness.sim.cuda.ops.attention.dropout import Dropout

_SCORES_IN_A_BLOCK = 2**19


class Window(NamedTuple):
    """How many keys a query sees before its own and after it. None is all of them."""

    before: int | None = None
    after: int | None = None
    from_the_end: bool = False  # the last query's own key is the last key; otherwise the first's is the first


class Block(NamedTuple):
    """An index of some queries, whose scores would be adjacent in the whole matrix."""

    batches: slice
    heads: slice
    rows: slice

    @property
    def keys(self) -> tuple[slice, slice]:
        """The index of the keys that they look at."""
        return self.batches, self.heads


class Gradients(NamedTuple):
    """The tensors that backward fills."""

    query: Tensor
    key: Tensor
    value: Tensor
    bias: Tensor | None = None


@dataclass(frozen=True)
class Attention:
    """A batch of sequences of one length. The key and the value may have fewer heads than the query."""

    query: Tensor
    key: Tensor
    value: Tensor
    scale: float
    window: Window
    bias: Tensor | None  # with the shape of the scores
    alibi_slopes: Tensor | None  # by batch and head
    dropout: Dropout | None

    def forward(self, output: Tensor, logsumexp: Tensor, if_all_masked: float, debug: Tensor | None) -> None:
        """Fill the output and the logsumexp. `debug` gets the weights, negated where they are dropped."""
        if self.key.size(2) == 0:
            output.zero_()
            logsumexp.fill_(if_all_masked)
            return
        query, key, value = self._operands()
        for block in self._blocks():
            scores = self._scores(block, query, key)
            largest = scores.amax(3, keepdim=True)
            all_masked = largest == -math.inf
            weights = scores.sub_(largest.masked_fill_(all_masked, 0)).exp_()
            total = weights.sum(3, keepdim=True).masked_fill_(all_masked, 1)
            logsumexp[block] = largest.add_(total.log()).masked_fill_(all_masked, if_all_masked).squeeze(3)
            if self.dropout is not None:
                factors = self.dropout.factors(weights.shape, self._first_score(block))
                if debug is not None:
                    debug[block] = weights.where(factors > 0, -weights)
                weights *= factors
            output[block] = (weights @ value[block.keys]).div_(total)

    def backward(
        self,
        output: Tensor,
        logsumexp: Tensor,
        grad_output: Tensor,
        grad_logsumexp: Tensor | None,
        into: Gradients,
    ) -> None:
        """Fill the gradients. The output and the logsumexp may be over more keys, as in ring attention."""
        query, key, value = self._operands()
        grad_output = grad_output.float().contiguous()
        expected = (grad_output * output).sum(3, keepdim=True)  # of a weight's gradient, under the weights
        if grad_logsumexp is not None:
            expected -= grad_logsumexp.unsqueeze(3)
        logsumexp = logsumexp.masked_fill(logsumexp == -math.inf, 0).unsqueeze(3)
        grad_key = torch.zeros_like(key)
        grad_value = torch.zeros_like(value)
        for block in self._blocks():
            weights = self._scores(block, query, key).sub_(logsumexp[block]).exp_()
            grad_weights = grad_output[block] @ value[block.keys].mT
            kept = weights
            if self.dropout is not None:
                factors = self.dropout.factors(weights.shape, self._first_score(block))
                grad_weights *= factors
                kept = factors.mul_(weights)
            grad_scores = grad_weights.sub_(expected[block]).mul_(weights)
            grad_value[block.keys].add_(kept.mT @ grad_output[block])
            grad_key[block.keys].add_(grad_scores.mT @ query[block])
            into.query[block] = grad_scores @ key[block.keys] * self.scale
            if into.bias is not None:
                into.bias[block] = grad_scores
        into.key.copy_(_summed_by_group(grad_key, self.key.size(1)))
        into.value.copy_(_summed_by_group(grad_value, self.value.size(1)))

    def _operands(self) -> tuple[Tensor, Tensor, Tensor]:
        """The scaled query, and a key and a value for each of its heads."""
        heads = self.query.size(1)
        query = self.query.float().contiguous() * self.scale
        return query, _for_each_head(self.key, heads), _for_each_head(self.value, heads)

    def _blocks(self) -> Iterator[Block]:
        sizes = self.query.shape[:3]
        slices = []
        for dim, size in enumerate(sizes):
            scores_in_each = math.prod(sizes[dim + 1 :]) * self.key.size(2)
            step = max(_SCORES_IN_A_BLOCK // max(scores_in_each, 1), 1)
            slices.append([slice(start, min(start + step, size)) for start in range(0, size, step)])
        return itertools.starmap(Block, itertools.product(*slices))

    def _first_score(self, block: Block) -> int:
        _, heads, rows, _ = self.query.shape
        row = (block.batches.start * heads + block.heads.start) * rows + block.rows.start
        return int(row * self.key.size(2))

    def _scores(self, block: Block, query: Tensor, key: Tensor) -> Tensor:
        scores = query[block] @ key[block.keys].mT
        if self.bias is not None:
            scores += self.bias[block]
        before, after, from_the_end = self.window
        if before is None and after is None and self.alibi_slopes is None:
            return scores

        keys = torch.arange(key.size(2), device="cpu")
        own_keys = torch.arange(block.rows.start, block.rows.stop, device="cpu").unsqueeze(1)
        if from_the_end:
            own_keys += key.size(2) - query.size(2)
        if self.alibi_slopes is not None:
            scores -= self.alibi_slopes[block.keys][..., None, None] * (keys - own_keys).abs()
        if before is not None:
            scores.masked_fill_(keys < own_keys - before, -math.inf)
        if after is not None:
            scores.masked_fill_(keys > own_keys + after, -math.inf)
        return scores


def _for_each_head(operand: Tensor, heads: int) -> Tensor:
    if operand.size(1) != heads:
        operand = operand.repeat_interleave(heads // operand.size(1), 1)
    return operand.float().contiguous()


def _summed_by_group(gradient: Tensor, groups: int) -> Tensor:
    if gradient.size(1) == groups:
        return gradient
    return gradient.unflatten(1, (groups, gradient.size(1) // groups)).sum(2)
