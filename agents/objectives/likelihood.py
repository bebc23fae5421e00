"""Maximum likelihood."""

from typing import ClassVar

from torch import Tensor, nn

from textgym.agents.training import Need, Objective, Rollout


class Likelihood(Objective):
    """The mean negative log-probability of the references' words, or of running text."""

    name: ClassVar[str] = "likelihood"
    needs: ClassVar[set[Need]] = {"teacher_forced"}

    def loss(self, rollout: Rollout, head: nn.Module) -> Tensor:
        return -rollout.teacher_forced.log_probs.sum() / rollout.usual_words


class ChosenLikelihood(Objective):
    """The same of texts that a subclass chooses in `prepare`, which gives their `log_probs`."""

    def loss(self, rollout: Rollout, head: nn.Module) -> Tensor:
        log_probs: Tensor = rollout.prepared[self.name].log_probs
        return -log_probs.sum() / rollout.usual_words
