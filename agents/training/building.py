"""From a recipe to the parts of a trainer."""

import os
from collections.abc import Mapping
from typing import Any

import torch

from textgym.agents import distributed
from textgym.agents.generation.episodes import text_envs
from textgym.agents.policies import Policy, load_policy
from textgym.agents.policies.base import names_pretrained, policy_config
from textgym.agents.policies.vision import extract_features
from textgym.agents.training.config import TrainingConfig
from textgym.agents.training.env_task import EnvTask
from textgym.agents.training.objective import Objective
from textgym.agents.training.recipes import Recipe
from textgym.agents.training.splits import with_split_of
from textgym.agents.training.task import Task
from textgym.agents.training.text_task import TextTask
from textgym.agents.training.trainer import seeded
from textgym.envs import TextVectorEnv
from textgym.envs.config import config_in
from textgym.envs.recorder import Envs
from textgym.errors import InputError


def trainer_parts(
    recipe: Recipe, envs: Envs | None = None, *, resuming: bool = False
) -> tuple[Task, Policy, list[Objective], TrainingConfig]:
    """The arguments of `Trainer`. Given `envs`, they stand in for the recipe's."""
    training, objectives, start = recipe.training(), recipe.made_objectives(), recipe.policy
    task: Task
    if recipe.text is not None:
        policy = _given_policy(start, training)
        text = recipe.text if resuming else with_split_of(policy, recipe.text, fixed=False)
        task = TextTask(text, training, policy.vocab if policy else None)
    else:
        config = config_in(recipe.env or {}) if envs is None else text_envs(envs).config
        if start is None and isinstance(config.vocabulary, str | os.PathLike) and not config.characters:
            start = config.vocabulary
        policy = _given_policy(start, training)
        config = config if resuming else with_split_of(policy, config, fixed=envs is not None)
        if envs is None:
            config = config.model_copy(update={"vocabulary": policy.vocab}) if policy else config
            extract_features(config, training.torch_device())
            if training.batch_size % distributed.size:
                raise InputError(f"batch_size ({training.batch_size}) must divide among {distributed.size} processes.")
            envs = TextVectorEnv(config, training.batch_size // distributed.size, autoreset_mode="Disabled")
        untrained = policy is None and "kl" not in recipe.model_fields_set  # then no prior is worth staying near
        changes = {"batch_size": envs.num_envs * distributed.size, "kl": 0.0 if untrained else training.kl}
        overridden = {key.rpartition(".")[2] for key in recipe.started_with}
        is_another_models = overridden & {"policy", "lora"} and "lr" not in overridden
        if policy and policy.usual_lr and ("lr" not in recipe.model_fields_set or is_another_models):
            changes["lr"] = policy.usual_lr
        training = training.model_copy(update=changes)
        task = EnvTask(envs, training)
        if policy is None:
            start = _shape_for(task.env, start or {})
    if policy is None:
        shape = {"name": "lstm", **(start or {})}
        with seeded(training.seed, torch.device("cpu")):
            policy = policy_config(shape).build(task.vocab)
    return task, policy, objectives, training


def _shape_for(env: TextVectorEnv, given: Mapping[str, Any]) -> dict[str, Any]:
    """A new model's keys, with what was not given chosen to suit the env."""
    config, vocab = env.config, env.vocab
    suits = {
        "extractor": config.sentences,
        "captioner": config.has_images,
        "pointer": vocab.copy_slots,
        "seq2seq": vocab.source,
        "lstm": True,
    }
    shape: dict[str, Any] = {"name": given.get("name") or next(name for name in suits if suits[name])}
    if shape["name"] == "lstm":
        shape["separator"] = config.opening is None and env.examples.have_references
    if shape["name"] == "captioner":
        if not config.has_images:
            raise InputError("A captioner needs an env with images= or features=.")
        width = env.single_observation_space["features"].shape[1]  # type: ignore[index]
        shape |= {"feature_width": width, "encoder": None if config.features else config.encoder, "grid": config.grid}
    return shape | dict(given)


def _given_policy(start: Any, training: TrainingConfig) -> Policy | None:
    if isinstance(start, str | os.PathLike):
        return load_policy(os.fspath(start))
    if names_pretrained(start):
        with seeded(training.seed, torch.device("cpu")):
            return policy_config(start).pretrained_policy()
    if start is None or isinstance(start, Mapping):
        return None
    if not isinstance(start, Policy):
        raise InputError(f"policy takes a policy, a run folder, 'wikitext2' or a new model's keys, not {start!r:.60}.")
    return start
