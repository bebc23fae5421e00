"""Whatever forbids an action. A constraint masks a policy and its prior alike, and changes neither."""

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from textgym.agents.policies.padded import Padded
from textgym.agents.policies.rows import Rows
from textgym.envs.grammars import Grammar
from textgym.errors import InputError
from textgym.text.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Constraint(Rows, ABC):
    """The allowed actions of each row, advanced with its episode."""

    @abstractmethod
    def allowed(self) -> Tensor | None:
        """(B, V), or (V,) for all rows; None if all are."""

    @abstractmethod
    def step(self, actions: Tensor) -> Self:
        """After one more action in each row."""

    def along(self, completions: Padded) -> Tensor | None:
        """What was allowed before each of the completions' N actions."""
        lengths, masks = completions.lengths, None
        constraint, rows, starts = self, torch.arange(len(lengths), device=lengths.device), lengths.cumsum(0) - lengths
        for step, actions in enumerate(completions.ids.T):
            if len(going := (lengths[rows] > step).nonzero()[:, 0]) < len(rows):
                constraint, rows = constraint.select(going), rows[going]
            if (allowed := constraint.allowed()) is not None:
                masks = allowed.new_ones(len(completions.flat), allowed.shape[-1]) if masks is None else masks
                masks[starts[rows] + step] = allowed
            constraint = constraint.step(actions[rows])
        return masks


@dataclass(frozen=True, eq=False)
class Bans(Constraint):
    """Words that no row may ever say."""

    vocab: Vocabulary
    words: frozenset[str]
    device: torch.device

    def allowed(self) -> Tensor | None:
        return _all_but(self.vocab, self.words, self.device) if self.words else None

    def step(self, actions: Tensor) -> Self:
        return self

    def select(self, rows: Tensor) -> Self:
        return self

    def along(self, completions: Padded) -> Tensor | None:
        return self.allowed()


@dataclass(frozen=True, eq=False)
class InGrammar(Constraint):
    """The rules' `constraint`, beside their bans."""

    grammar: Grammar
    prefixes: Padded
    bans: Constraint

    def allowed(self) -> Tensor:
        return both(
            torch.from_numpy(self.grammar.allowed(self.prefixes.tolist())).to(self.prefixes.ids.device), self.bans
        )

    def step(self, actions: Tensor) -> Self:
        return replace(self, prefixes=self.prefixes.extended(actions, int(self.prefixes.lengths.max())))


def both(allowed: Tensor, constraint: Constraint) -> Tensor:
    """Those of (B, V) actions that the constraint allows too."""
    if (others := constraint.allowed()) is not None:
        allowed = allowed & others
    if not allowed.view(torch.uint8).amax(1).all():  # far faster than `any`
        raise InputError(
            "The action masks, bans, constraint and forced tokens leave an episode with no action to take."
        )
    return allowed


@functools.lru_cache(maxsize=8)
@torch.inference_mode(False)  # it is kept, and a backward pass may need it
def _all_but(vocab: Vocabulary, words: frozenset[str], device: torch.device) -> Tensor:
    allowed = torch.ones(len(vocab), dtype=torch.bool)
    allowed[vocab.ids_saying(words)] = False
    return allowed.to(device)
