"""Maximum likelihood."""

from typing import ClassVar

from torch import Tensor, nn

from textgym.agents.training.objective import Objective
from textgym.agents.training.rollout import Need, Rollout


class Likelihood(Objective):
    """The mean negative log-probability of the references' words, or of running text."""

    name: ClassVar[str] = "likelihood"
    needs: ClassVar[set[Need]] = {"teacher_forced"}

    def loss(self, rollout: Rollout, head: nn.Module) -> Tensor:
        return -rollout.teacher_forced.log_probs.sum() / rollout.usual_words
