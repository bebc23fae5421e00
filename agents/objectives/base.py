"""What every objective has."""

from abc import abstractmethod
from typing import Any, ClassVar

from torch import Tensor, nn

from textgym.agents.policies.base import Policy
from textgym.agents.training.schedules import Schedule
from textgym.settings import Settings, register_class

OBJECTIVES: dict[str, type[Objective]] = {}


class Objective(Settings):
    """One term of the trainer's loss. A subclass that sets `name` can be used in recipes."""

    name: ClassVar[str]
    acts: ClassVar[bool] = True
    """Whether it learns from episodes in an env."""
    needs_references: ClassVar[bool] = False
    """Whether it does even though it acts; one that does not act always does."""

    weight: Schedule = 1.0

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        if "name" in vars(cls):
            register_class(OBJECTIVES, cls.name, cls)

    @abstractmethod
    def loss(self, batch: Any, head: nn.Module) -> Tensor:
        """The loss on one update's batch. `head` is what `make_head` made."""

    def make_head(self, policy: Policy) -> nn.Module:
        """Weights of the objective's own, trained and saved beside the policy's."""
        return nn.Identity()

    def fewest_samples_per_prompt(self) -> int:
        """Above 1, a batch has `samples_per_prompt` adjacent episodes of each prompt."""
        return 1

    def steps_per_batch(self) -> int:
        """How many gradient steps it takes on one batch."""
        return 1

    def return_discount(self) -> float:
        """The discount of the return that it maximises; shaping rewards must use the same."""
        return 1.0
