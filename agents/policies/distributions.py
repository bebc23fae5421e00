"""A policy's distribution over the next action, for each of N rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from textgym.agents.policies.layers.linear import log_softmax_at
from textgym.agents.policies.layers.softmax_buffer import SoftmaxBuffer
from textgym.agents.policies.rows import Rows
from textgym.compiled import Array, inlined_sum, kernel

_BLOCK = 256


@dataclass(frozen=True, eq=False)
class Distribution(Rows, ABC):
    """It works out no more of its N * V probabilities than a question needs."""

    features: Tensor
    """(N, H): what it was predicted from."""
    attention: Tensor | None = field(default=None, kw_only=True)
    """(N, S), over the prompt, if the policy has any."""

    @abstractmethod
    def logits(self) -> Tensor:
        """Log-probabilities of all actions, up to a constant in each row: (N, V)."""

    def log_probs(self) -> Tensor:
        """Of all actions, (N, V)."""
        return self.logits().float().log_softmax(1)

    def log_prob(self, actions: Tensor) -> Tensor:
        """Of one action in each row, (N,)."""
        return log_softmax_at(self.logits(), actions)

    def sample(self, generator: torch.Generator | None = None) -> Tensor:
        return draw(self.log_probs().exp_(), generator)

    def mode(self) -> Tensor:
        return self.logits().argmax(1)

    def buffered(self, buffer: SoftmaxBuffer) -> Distribution:
        """One whose `sample` may leave work in the buffer, for one later `log_prob` of all the draws in their order."""
        return self

    def masked(self, allowed: Tensor | None) -> Distribution:
        """With no probability outside the allowed actions, (V,) or (N, V). Select any rows first."""
        return self if allowed is None else self._masked(allowed)

    @abstractmethod
    def _masked(self, allowed: Tensor) -> Distribution: ...


@dataclass(frozen=True, eq=False)
class Categorical(Distribution):
    """`Categorical(features, scores)`, for a policy that works out all its (N, V) logits anyway."""

    scores: Tensor

    def logits(self) -> Tensor:
        return self.scores

    def _masked(self, allowed: Tensor) -> Distribution:
        return replace(self, scores=only(allowed, self.scores))


def only(allowed: Tensor, logits: Tensor) -> Tensor:
    return torch.where(allowed, logits, -torch.inf)


def draw(probs: Tensor, generator: torch.Generator | None) -> Tensor:
    """One column for each row, by inverse CDF: far faster on wide rows than `torch.multinomial`."""
    # Above 0, so that a column of probability 0 is never the first to reach it.
    uniform = torch.empty(len(probs), 1, device=probs.device).uniform_(1e-30, 1, generator=generator)
    if probs.is_cpu:
        return torch.from_numpy(_reaching(probs.float().contiguous().numpy(force=True), uniform.numpy()))
    cumulative = probs.float().cumsum(1)
    return torch.searchsorted(cumulative, uniform.mul_(cumulative[:, -1:])).squeeze(1)


@inlined_sum
def _total(values: Array) -> float:
    total = np.float32(0)
    for at in range(len(values)):
        total += values[at]
    return float(total)


@kernel
def _reaching(probs: Array, shares: Array) -> Array:
    """The column at which each row reaches this share of its sum: first its block, then its place in that."""
    columns, blocks = np.zeros(len(probs), np.int64), np.empty(-(-probs.shape[1] // _BLOCK))
    for row in range(len(probs)):
        values, left, start = probs[row], 0.0, 0
        for block in range(len(blocks)):
            blocks[block] = _total(values[block * _BLOCK : (block + 1) * _BLOCK])
            left += shares[row, 0] * blocks[block]
        while start + _BLOCK < len(values) and blocks[start // _BLOCK] < left:
            left, start = left - blocks[start // _BLOCK], start + _BLOCK
        while start < len(values) - 1 and values[start] < left:
            left, start = left - values[start], start + 1
        while start and values[start] == 0:  # rounding has carried it past the last word that can be said
            start -= 1
        columns[row] = start
    return columns
