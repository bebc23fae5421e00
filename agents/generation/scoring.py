"""The log-probabilities of given texts, worked out whole or in micro-batches. B texts have N actions in all."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from textgym.agents.generation.reshaping import Reshaping
from textgym.agents.policies import Constraint, Distribution, Padded, Policy, Prompts
from textgym.errors import InputError

_TOKENS_AT_ONCE = 2048  # of a large model with no gradient, whose logits would otherwise fill the memory


class Scores(NamedTuple):
    distribution: Distribution
    """Before each of the N actions: constrained, but not reshaped."""
    log_probs: Tensor
    """(B, T), of the distribution that the actions were drawn from."""
    untruncated: Tensor
    """The same before top-k and top-p, which would hide from the KL all that a policy has given up."""


def score(
    policy: Policy,
    prompts: Prompts,
    texts: Padded,
    constraint: Constraint | None = None,
    reshaping: Reshaping | None = None,
    *,
    inputs: Padded | None = None,
    dropout: bool = False,
) -> Scores:
    """The policy reads `inputs`, if they are given, in place of the texts.

    A micro-batch keeps no activations, and is run again in the backward pass. So any loss of the whole batch has the
    gradient that it would have without them.
    """
    size = policy.micro_batch_size or len(texts)
    if policy.cost_factor > 1 and not torch.is_grad_enabled():
        size = min(size, max(1, _TOKENS_AT_ONCE // texts.ids.shape[1]))
    batch = _Batch(policy, prompts, texts, texts if inputs is None else inputs, constraint, reshaping, dropout)
    if size >= len(texts):
        distribution, log_probs, untruncated = batch.scores()
    else:
        chunks = torch.arange(len(texts), device=texts.ids.device).split(size)
        parts = zip(*(checkpoint(batch.part, rows, use_reentrant=False) for rows in chunks), strict=True)
        log_probs, untruncated, features, *attention = map(torch.cat, parts)
        distribution = _WithoutLogits(features, attention=next(iter(attention), None))
    spread = texts.spread(log_probs)
    return Scores(distribution, spread, spread if untruncated is log_probs else texts.spread(untruncated))


@dataclass(frozen=True)
class _Batch:
    policy: Policy
    prompts: Prompts
    texts: Padded
    inputs: Padded
    constraint: Constraint | None
    reshaping: Reshaping | None
    dropout: bool

    def scores(self) -> Scores:
        """With (N,) log-probabilities."""
        texts, reshaping = self.texts, self.reshaping
        distribution = self.policy.forward(self.prompts, self.inputs, dropout=self.dropout)
        distribution = distribution.masked(self.constraint.along(texts) if self.constraint else None)
        tempered = reshaping.tempered(distribution) if reshaping else distribution
        truncated, untruncated = (
            reshaping.truncated(tempered, texts) if reshaping else tempered,
            tempered.log_prob(texts.flat),
        )
        return Scores(
            distribution, untruncated if truncated is tempered else truncated.log_prob(texts.flat), untruncated
        )

    def part(self, rows: Tensor) -> tuple[Tensor, ...]:
        prompts, texts, inputs = (
            self.prompts.select(rows),
            self.texts.select(rows).trimmed(),
            self.inputs.select(rows).trimmed(),
        )
        constraint, reshaping = (
            self.constraint and self.constraint.select(rows),
            self.reshaping and self.reshaping.select(rows),
        )
        distribution, *log_probs = _Batch(
            self.policy, prompts, texts, inputs, constraint, reshaping, self.dropout
        ).scores()
        return *log_probs, distribution.features, *([] if distribution.attention is None else [distribution.attention])


@dataclass(frozen=True, eq=False)
class _WithoutLogits(Distribution):
    def logits(self) -> Tensor:
        raise InputError(
            "An objective here needs the probabilities of all actions, which micro-batches do not keep. "
            "Leave out micro_batch_size."
        )

    def _masked(self, allowed: Tensor) -> Distribution:
        return self
