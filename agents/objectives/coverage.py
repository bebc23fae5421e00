"""The coverage loss (See et al. 2017)."""

from typing import ClassVar

from torch import Tensor, nn

from textgym.agents.objectives.base import Objective
from textgym.agents.training.rollout import EnvBatch


class Coverage(Objective):
    """sum_i min(attention_i, coverage_i) at each of the reference's words: the cost of looking somewhere twice."""

    name: ClassVar[str] = "coverage"
    acts: ClassVar[bool] = False

    def loss(self, batch: EnvBatch, head: nn.Module) -> Tensor:
        return batch.teacher_forced.repeated_attention().sum() / batch.usual_words
