"""From a recipe to the parts of a trainer."""

import os
from collections.abc import Mapping
from typing import Any

import torch

from textgym.agents.env_task import EnvTask
from textgym.agents.objectives import Objective
from textgym.agents.policies.base import Policy
from textgym.agents.policies.lstm import LstmConfig, LstmPolicy
from textgym.agents.policies.storage import load_policy
from textgym.agents.recipes import Recipe
from textgym.agents.rollouts import Envs, text_envs
from textgym.agents.task import Task, TrainingConfig
from textgym.agents.text_task import TextTask
from textgym.agents.trainer import seeded
from textgym.envs import EnvConfig, TextVectorEnv
from textgym.envs.config import config_of
from textgym.errors import InputError


def trainer_parts(recipe: Recipe, envs: Envs | None = None) -> tuple[Task, Policy, list[Objective], TrainingConfig]:
    """The arguments of `Trainer`. Given `envs`, they stand in for the recipe's."""
    training, objectives, start = recipe.training(), recipe.made_objectives(), recipe.policy
    task: Task
    if recipe.text is not None:
        policy = _given_policy(start)
        task = TextTask(recipe.text, training, policy.vocab if policy else None)
    else:
        config = env_config(recipe) if envs is None else text_envs(envs).config
        if start is None and isinstance(config.vocabulary, str | os.PathLike):
            start = config.vocabulary
        policy = _given_policy(start)
        if envs is None:
            config = config.model_copy(update={"vocabulary": policy.vocab}) if policy else config
            envs = TextVectorEnv(config, training.batch_size, autoreset_mode="Disabled")
        untrained = policy is None and "kl" not in recipe.model_fields_set  # then no prior is worth staying near
        training = training.model_copy(update={"batch_size": envs.num_envs, "kl": 0.0 if untrained else training.kl})
        task = EnvTask(envs, training)
        if policy is None:
            answers = config.opening is None and task.env.examples.have_references
            start = {"separator": answers, **(start or {})}
    if policy is None:
        with seeded(training.seed, torch.device("cpu")):
            policy = LstmPolicy(LstmConfig(**(start or {})), task.vocab)
    return task, policy, objectives, training


def env_config(recipe: Recipe) -> EnvConfig:
    settings = dict(recipe.env or {})
    return config_of(str(settings.pop("id")), settings) if "id" in settings else EnvConfig(**settings)


def _given_policy(start: Any) -> Policy | None:
    if isinstance(start, str | os.PathLike):
        return load_policy(os.fspath(start))
    if start is None or isinstance(start, Mapping):
        return None
    if not isinstance(start, Policy):
        raise InputError(f"policy takes a policy, a run folder, 'wikitext2' or a new model's keys, not {start!r:.60}.")
    return start
