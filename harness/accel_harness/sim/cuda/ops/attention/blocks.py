"""Attention and its gradients, in float32, one block of the matrix of scores at a time.

As in CUDA's kernels, the whole matrix never exists, and backward computes it again from the logsumexp. The
tensors here are on the CPU. Their dimensions are batch, head, position and channel.
"""

import itertools
import math
from typing import NamedTuple

import torch
from torch import Tensor

from accel_harness.sim.cuda.ops.attention.dropout import Dropout, factors

_SCORES_IN_A_BLOCK = 2**19
# A lower score counts as masked. The efficient kernel multiplies by log2(e), which takes it to -inf.
_LOWEST = torch.finfo(torch.float32).min / math.log2(math.e)


class Window(NamedTuple):
    """How many keys a query sees before its own and after it. None is all of them."""

    before: int | None = None
    after: int | None = None
    from_the_end: bool = False  # the last query's own key is the last key; otherwise the first's is the first


class Block(NamedTuple):
    """Some queries, whose scores would be adjacent in the whole matrix."""

    first_score: int = 0
    first_row: int = 0
    slices: tuple[slice, ...] = ()  # of the batches, heads and rows. A small matrix is one block, with none

    def rows(self, tensor: Tensor) -> Tensor:
        """Their part of a tensor that has a row for each query."""
        return tensor[self.slices] if self.slices else tensor

    def keys(self, tensor: Tensor) -> Tensor:
        """The part for their batches and heads."""
        return tensor[self.slices[:2]] if self.slices else tensor


class Gradients(NamedTuple):
    """The tensors that backward fills."""

    query: Tensor
    key: Tensor
    value: Tensor
    bias: Tensor | None = None


class Attention(NamedTuple):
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
            largest = scores.amax(3, keepdim=True).clamp_(min=_LOWEST)
            weights = scores.sub_(largest).exp_()
            total = weights.sum(3, keepdim=True)  # at least 1, unless every key is masked
            sums = largest.add_(total.log()).squeeze(3)
            block.rows(logsumexp).copy_(sums.nan_to_num_(math.nan, math.inf, if_all_masked))
            if self.dropout is not None:
                scales = factors(self.dropout, weights.shape, block.first_score)
                if debug is not None:
                    block.rows(debug).copy_(weights.where(scales > 0, -weights))
                weights *= scales
            torch.div(weights @ block.keys(value), total.clamp_(min=1), out=block.rows(output))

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
        logsumexp = logsumexp.clamp(min=_LOWEST).unsqueeze(3)
        grad_key = torch.zeros_like(key)
        grad_value = torch.zeros_like(value)
        for block in self._blocks():
            weights = self._scores(block, query, key).sub_(block.rows(logsumexp)).exp_()
            grad_weights = block.rows(grad_output) @ block.keys(value).mT
            kept = weights
            if self.dropout is not None:
                scales = factors(self.dropout, weights.shape, block.first_score)
                grad_weights *= scales
                kept = weights * scales
            grad_scores = grad_weights.sub_(block.rows(expected)).mul_(weights)
            block.keys(grad_value).add_(kept.mT @ block.rows(grad_output))
            block.keys(grad_key).add_(grad_scores.mT @ block.rows(query))
            torch.mul(grad_scores @ block.keys(key), self.scale, out=block.rows(into.query))
            if into.bias is not None:
                block.rows(into.bias).copy_(grad_scores)
        into.key.copy_(_summed_by_group(grad_key, self.key.size(1)))
        into.value.copy_(_summed_by_group(grad_value, self.value.size(1)))

    def _operands(self) -> tuple[Tensor, Tensor, Tensor]:
        """The scaled query, and a key and a value for each of its heads."""
        heads = self.query.size(1)
        query = self.query.float().contiguous() * self.scale
        return query, _for_each_head(self.key, heads), _for_each_head(self.value, heads)

    def _blocks(self) -> list[Block]:
        batches, heads, rows, _ = self.query.shape
        keys = self.key.size(2)
        if batches * heads * rows * keys <= _SCORES_IN_A_BLOCK:
            return [Block()]
        cuts = []
        for size, scores_in_each in ((batches, heads * rows * keys), (heads, rows * keys), (rows, keys)):
            step = max(_SCORES_IN_A_BLOCK // scores_in_each, 1)
            cuts.append([slice(start, start + step) for start in range(0, size, step)])
        blocks = []
        for slices in itertools.product(*cuts):
            batch, head, row = (each.start for each in slices)
            blocks.append(Block(((batch * heads + head) * rows + row) * keys, row, slices))
        return blocks

    def _scores(self, block: Block, query: Tensor, key: Tensor) -> Tensor:
        scores = block.rows(query) @ block.keys(key).mT
        if self.bias is not None:
            scores += block.rows(self.bias)
        before, after, from_the_end = self.window
        if before is None and after is None and self.alibi_slopes is None:
            return scores

        keys = torch.arange(key.size(2), device="cpu")
        own_keys = torch.arange(scores.size(2), device="cpu").unsqueeze(1) + block.first_row
        if from_the_end:
            own_keys += key.size(2) - query.size(2)
        if self.alibi_slopes is not None:
            scores -= block.keys(self.alibi_slopes)[..., None, None] * (keys - own_keys).abs()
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
    return torch.unflatten(gradient, 1, (groups, gradient.size(1) // groups)).sum(2)
