"""A generation config's rules for a completion's first and last tokens."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from textgym.agents.policies.constraints import Constraint, both
from textgym.text.tokens import TokenVocabulary


@dataclass(frozen=True, eq=False)
class ForcedTokens(Constraint):
    vocab: TokenVocabulary
    max_length: int
    is_lone: Tensor  # (B,): whether the model starts from a single token, as it must for a first one to be forced
    steps: Tensor  # (B,)
    inner: Constraint

    def allowed(self) -> Tensor:
        special, ids = self.vocab.special, torch.arange(len(self.vocab), device=self.steps.device)
        is_first_free = self.steps == self.is_lone * len(special.forced_first)
        allowed = both(
            ~(is_first_free[:, None] & torch.isin(ids, ids.new_tensor(special.suppressed_first))), self.inner
        )
        is_first, is_last = self.is_lone & (self.steps == 0), self.steps == self.max_length - 1
        for forced, rows in ((special.forced_first, is_first), (special.forced_last, is_last)):
            if forced:
                allowed[rows] = ids == forced[0]
        return allowed

    def step(self, actions: Tensor) -> Self:
        return replace(self, steps=self.steps + 1, inner=self.inner.step(actions))
