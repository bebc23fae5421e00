"""What the trainer learns from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from torch import nn

from textgym.agents.evaluation.statistics import Metrics
from textgym.agents.policies import Policy
from textgym.agents.training.objective import Objective
from textgym.agents.training.rollout import Need, Rollout
from textgym.data.streams import TextConfig
from textgym.envs import EnvConfig
from textgym.text.vocabulary import Vocabulary


class Task(nn.Module, ABC):
    """A source of rollouts. Whatever it carries between updates is in its `state_dict`, so runs resume exactly."""

    vocab: Vocabulary
    updates_per_epoch: int
    validate_every: int | None
    settings: EnvConfig | TextConfig

    @abstractmethod
    def prepare(self, policy: Policy, objectives: Sequence[Objective]) -> None:
        """Check that these can learn here, and get ready for them."""

    @abstractmethod
    def collect(self, policy: Policy, needs: set[Need], update: int, progress: float, kl_cost: float) -> Rollout:
        """The update's examples, with each part that an objective needs."""

    @abstractmethod
    def validate(self, policy: Policy) -> tuple[float, Metrics]:
        """A score on the valid split, the higher the better, and the numbers to log."""

    @abstractmethod
    def samples(self, policy: Policy, count: int) -> list[tuple[str, str]]:
        """Prompts and completions that show what the policy has learned."""

    def prompts_of(self, rollout: Rollout) -> list[str]:
        """As text, for a table of its samples."""
        return []

    @abstractmethod
    def fingerprint(self) -> object:
        """Equal on two machines whose data and rules are equal, wherever their files lie."""

    @abstractmethod
    def recipe_keys(self) -> dict[str, Any]:
        """The keys of a recipe that make this task again."""
