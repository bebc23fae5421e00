"""The trainer with one objective, ready to use from Python."""

from pathlib import Path
from typing import Any, ClassVar

from textgym.agents.building import trainer_parts
from textgym.agents.policies.base import Policy
from textgym.agents.recipes import Recipe, with_overrides
from textgym.agents.rollouts import Envs
from textgym.agents.trainer import Trainer
from textgym.errors import InputError


class Agent(Trainer):
    """Trains `policy` in place, on an env id or a vector env.

    Keywords are a recipe's keys: those of `TrainingConfig`, the objective's, and with an id the env's.
    """

    objective: ClassVar[str]

    def __init__(self, env: str | Envs, policy: Policy | str | Path | None = None, **settings: Any) -> None:
        if "num_envs" in settings:
            settings["batch_size"] = settings.pop("num_envs")
        envs = None if isinstance(env, str) else env
        keys: dict[str, Any] = {
            "env": env if envs is None else {},
            "policy": policy,
            "objectives": {self.objective: {}},
        }
        recipe = Recipe(**with_overrides(keys, settings))
        if envs is not None and (fixed := [*(recipe.env or ()), *settings.keys() & {"batch_size"}]):
            raise InputError(f"{fixed[0]} is set by the vector env. Give it to gym.make_vec.")
        if for_recipes := settings.keys() & (Recipe.model_fields.keys() - recipe.training().model_dump().keys()):
            raise InputError(f"{for_recipes.pop()} is a key of recipes only. Use agent.learn(updates=...).")
        super().__init__(*trainer_parts(recipe, envs))


class Reinforce(Agent):
    """REINFORCE with a `baseline` and a `discount`."""

    objective = "reinforce"


class SelfCritical(Agent):
    """Self-critical sequence training: the baseline is the greedy output's reward."""

    objective = "self_critical"


class MaximumLikelihood(Agent):
    """Teacher forcing on the env's references."""

    objective = "likelihood"
