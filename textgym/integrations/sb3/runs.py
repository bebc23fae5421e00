"""From a textgym prior to an SB3 model, and back."""

import copy
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from textgym.agents.following import language_model
from textgym.agents.policies import Policy
from textgym.agents.policies.storage import save_policy
from textgym.agents.run_folder import RunFolder
from textgym.data.run_files import PRIOR_FILE
from textgym.data.saved_policies import BUILT_IN, POLICY_FILE
from textgym.envs import EnvConfig
from textgym.errors import InputError
from textgym.integrations.sb3.buffer import EpisodeBuffer
from textgym.integrations.sb3.policy import PriorPolicy


def from_prior(
    env: Any, prior: Policy | str | Path = BUILT_IN, *, kl: float = 0.1, **policy_keywords: Any
) -> dict[str, Any]:
    """Keywords for PPO or A2C: `PPO(**from_prior(envs), ...)`. A nat of KL from the prior costs `kl`."""
    vocab, config = (_attribute(env, name) for name in ("vocab", "config"))
    if (policy := language_model(prior)).vocab != vocab:
        raise InputError(f"The prior has {policy.vocab} and the env {vocab}. Make the env with vocabulary= set to it.")
    if not kl >= 0:
        raise InputError(f"kl must be 0 or more, not {kl!r}.")
    kept = prior if prior == BUILT_IN else policy.frozen_copy()  # inside the saved model, so that it needs no folder
    shared = {"prior": kept, "rules": config.rules().model_dump()}
    return {
        "policy": PriorPolicy,
        "env": env,
        "policy_kwargs": shared | policy_keywords,
        "rollout_buffer_class": EpisodeBuffer,
        "rollout_buffer_kwargs": shared | {"kl": kl},
        "gamma": 1.0,
    }


def to_policy(model: BaseAlgorithm) -> Policy:
    """A copy of the model's actor."""
    if not isinstance(model.policy, PriorPolicy):
        raise InputError("Only a model that was made with from_prior(...) holds a textgym policy.")
    policy = copy.deepcopy(model.policy.actor)
    policy.origin = None
    return policy


def save_run(model: BaseAlgorithm, folder: str | Path) -> None:
    """Write a run folder for `load_policy`, `textgym generate` and `textgym evaluate`. None is overwritten."""
    policy, prior = to_policy(model), language_model(model.policy_kwargs.get("prior", BUILT_IN))
    if model.get_env() is None:
        raise InputError("The model has no env, whose settings the run keeps. Give it one with model.set_env(envs).")
    config: EnvConfig = _attribute(model.get_env(), "config")
    env, run = config.to_yaml(), RunFolder.create(folder)
    run.write_config({"name": f"{type(model).__name__} (Stable-Baselines3)", "env": env})
    save_policy(prior, run.path / PRIOR_FILE)
    save_policy(policy, run.path / POLICY_FILE)


def _attribute(env: Any, name: str) -> Any:
    return env.get_attr(name, 0)[0] if isinstance(env, VecEnv) else getattr(env.unwrapped, name)
