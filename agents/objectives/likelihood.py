"""Maximum likelihood."""

from typing import ClassVar, Protocol

from torch import Tensor, nn

from textgym.agents.objectives.base import Objective


class HasTargets(Protocol):
    def target_log_probs(self) -> Tensor: ...


class Likelihood(Objective):
    """The mean negative log-probability of the references' words, or of running text."""

    name: ClassVar[str] = "likelihood"
    acts: ClassVar[bool] = False

    def loss(self, batch: HasTargets, head: nn.Module) -> Tensor:
        return -batch.target_log_probs().mean()
