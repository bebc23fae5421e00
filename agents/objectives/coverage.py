"""The coverage loss (See et al. 2017)."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.training import Need, Objective, Rollout
from textgym.errors import InputError


class Coverage(Objective):
    """sum_i min(attention_i, coverage_i) at each of the reference's words: the cost of looking somewhere twice."""

    name: ClassVar[str] = "coverage"
    needs: ClassVar[set[Need]] = {"teacher_forced"}

    def loss(self, rollout: Rollout, head: nn.Module) -> Tensor:
        forced = rollout.teacher_forced
        if forced.distribution.attention is None:
            raise InputError("The coverage loss needs a policy with attention.")
        attention = forced.completions.spread(forced.distribution.attention)  # (B, T, S)
        coverage = functional.pad(attention.cumsum(1), (0, 0, 1, -1))
        return torch.minimum(attention, coverage).sum() / rollout.usual_words
