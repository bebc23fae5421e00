"""The trainer with its objectives chosen, ready to use from Python."""

from typing import Any, ClassVar

import torch
from torch import nn

from textgym.agents.policies import Policy
from textgym.agents.policies.transformer import loaded_policy
from textgym.agents.training.building import trainer_parts
from textgym.agents.training.recipes import Recipe, with_overrides
from textgym.agents.training.schedules import Schedule
from textgym.agents.training.trainer import Trainer, seeded
from textgym.envs.recorder import Envs
from textgym.errors import InputError, unknown


class Agent(Trainer):
    """Trains `policy` in place, on an env id or a vector env.

    It may be a name, a run folder, or a model of transformers or peft with its `tokenizer`.
    Keywords are a recipe's keys: those of `TrainingConfig`, the objective's, and with an id the env's.
    """

    objective: ClassVar[str]

    def __init__(self, env: str | Envs, policy: Any = None, *, tokenizer: Any = None, **settings: Any) -> None:
        envs = None if isinstance(env, str) else env
        if isinstance(policy, nn.Module) and not isinstance(policy, Policy):
            own = {key: settings.pop(key) for key in ("lora", "prefix") if key in settings}
            with seeded(settings.get("seed", 0), torch.device("cpu")):
                policy = loaded_policy(policy, tokenizer, **own)
        elif tokenizer is not None:
            raise InputError("tokenizer goes with a model of transformers that is already loaded.")
        keys = {"env": env if envs is None else {}, "policy": policy, **self.own_keys()}
        recipe = Recipe(**with_overrides(keys, settings))
        if envs is not None and (fixed := [*(recipe.env or ()), *settings.keys() & {"batch_size", "num_envs"}]):
            raise InputError(f"{fixed[0]} is set by the vector env. Give it to gym.make_vec.")
        if for_recipes := settings.keys() & (Recipe.model_fields.keys() - recipe.training().model_dump().keys()):
            raise InputError(f"{for_recipes.pop()} is a key of recipes only. Use agent.learn(updates=...).")
        super().__init__(*trainer_parts(recipe, envs))

    def own_keys(self) -> dict[str, Any]:
        """The part of a recipe that makes it this agent."""
        return {"objectives": {self.objective: {}}}


class Reinforce(Agent):
    """REINFORCE with a `baseline` and a `discount`."""

    objective = "reinforce"


class SelfCritical(Agent):
    """Self-critical sequence training: the baseline is the greedy output's reward."""

    objective = "self_critical"


class PPO(Agent):
    """Proximal policy optimisation: several `passes` over each batch, with a value head."""

    objective = "ppo"


class GRPO(Agent):
    """Group-relative policy optimisation: the baseline is the mean of a prompt's `samples_per_prompt`."""

    objective = "grpo"


class MaximumLikelihood(Agent):
    """Teacher forcing on the env's references."""

    objective = "likelihood"


OTRL_SCHEDULES: dict[str, dict[str, Schedule]] = {
    "annealed": {"likelihood": {0.4: 0.9, 1: 0.7}, "transport": 0.1, "self_critical": {0.4: 0, 1: 0.2}},
    "two_phase": {"likelihood": {0.5: 0.9, 0.500001: 0}, "transport": 0.1, "self_critical": {0.5: 0, 0.500001: 1}},
}


class OTRL(Agent):
    """Likelihood, optimal transport and self-critical losses, summed by equation 5 of Chen et al. 2020.

    `schedule` is the paper's for translation and summaries, `annealed`, or for captions, `two_phase`.
    """

    def __init__(self, env: str | Envs, policy: Any = None, schedule: str = "annealed", **settings: Any) -> None:
        if schedule not in OTRL_SCHEDULES:
            raise unknown("schedule", schedule, OTRL_SCHEDULES)
        self._weights = OTRL_SCHEDULES[schedule]
        super().__init__(env, policy, **settings)

    def own_keys(self) -> dict[str, Any]:
        return {"objectives": {name: {"weight": weight} for name, weight in self._weights.items()}, "kl": 0}
