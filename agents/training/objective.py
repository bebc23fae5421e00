"""What every objective has. The built-in ones are in `objectives/`, one to a file."""

from abc import abstractmethod
from typing import Any, ClassVar, get_args

from torch import Tensor, nn

from textgym.agents.policies import Policy
from textgym.agents.training.rollout import Need, Rollout
from textgym.agents.training.schedules import Schedule
from textgym.errors import unknown
from textgym.settings import Settings, register_class

OBJECTIVES: dict[str, type[Objective]] = {}


class Objective(Settings):
    """One term of the trainer's loss. A subclass that sets `name` can be used in recipes."""

    name: ClassVar[str]
    needs: ClassVar[set[Need]] = {"samples"}
    """The parts of a `Rollout` that it uses. The trainer collects each once, for all objectives."""

    weight: Schedule = 1.0

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        for need in set(cls.needs).difference(get_args(Need)):
            raise unknown(f"need of {cls.__name__}:", need, get_args(Need))
        if "name" in vars(cls):
            register_class(OBJECTIVES, cls.name, cls)

    @abstractmethod
    def loss(self, rollout: Rollout, head: nn.Module) -> Tensor:
        """`head` is what `make_head` made."""

    def prepare(self, rollout: Rollout, head: nn.Module) -> Any:
        """Any work of its own on a new rollout, done once. `loss` finds the result in `rollout.prepared[name]`."""

    def make_head(self, policy: Policy) -> nn.Module:
        """Weights of the objective's own, trained and saved beside the policy's."""
        return nn.Identity()

    def fewest_samples_per_prompt(self) -> int:
        """Above 1, a rollout has `samples_per_prompt` adjacent episodes of each prompt."""
        return 1

    def steps_per_batch(self) -> int:
        """How many gradient steps it takes on one rollout."""
        return 1

    def return_discount(self) -> float:
        """The discount of the return that it maximises; shaping rewards must use the same."""
        return 1.0
