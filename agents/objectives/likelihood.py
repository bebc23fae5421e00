"""Maximum likelihood."""

from typing import ClassVar, Protocol

from torch import Tensor, nn

from textgym.agents.objectives.base import Objective


class HasTargets(Protocol):
    @property
    def usual_words(self) -> float:
        """How many words a batch has on average. A batch's own count would weigh short texts' words more."""

    def target_log_probs(self) -> Tensor: ...


class Likelihood(Objective):
    """The mean negative log-probability of the references' words, or of running text."""

    name: ClassVar[str] = "likelihood"
    acts: ClassVar[bool] = False

    def loss(self, batch: HasTargets, head: nn.Module) -> Tensor:
        return -batch.target_log_probs().sum() / batch.usual_words
