"""From a textgym prior to an SB3 model, and back."""

import copy
from pathlib import Path
from typing import Any

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from textgym.agents.generation.tracking import prior_for
from textgym.agents.policies import Policy
from textgym.agents.policies.storage import load_policy, save_policy
from textgym.agents.training.env_task import check_shaping
from textgym.agents.training.run_folder import RunFolder
from textgym.envs.fingerprints import fingerprints_if_found
from textgym.envs.view import text_env_of
from textgym.errors import InputError
from textgym.integrations.sb3.buffer import EpisodeBuffer
from textgym.integrations.sb3.policy import WORD_BIAS_BOOST, PriorPolicy
from textgym.storage.run_files import PRIOR_FILE
from textgym.storage.saved_policies import BUILT_IN, POLICY_FILE


def from_prior(
    env: Any, prior: Policy | str | Path = BUILT_IN, *, kl: float = 0.1, word_bias_boost: float = WORD_BIAS_BOOST
) -> dict[str, Any]:
    """Keywords for PPO or A2C: `PPO(**from_prior(envs), ...)`. A nat of KL from the prior costs `kl`."""
    if not isinstance(env, VecEnv | gym.Env):
        raise InputError("from_prior takes a TextVecEnv, which can be made from an id or a vector env.")
    if not kl >= 0:
        raise InputError(f"kl must be 0 or more, not {kl!r}.")
    (policy, rules), inner = prior_for(env, prior), text_env_of(env)
    check_shaping(inner.reward, "from_prior", discount=1)
    # Any other prior goes inside the saved model, so that it needs no folder.
    shared = {"prior": prior if prior == BUILT_IN else copy.deepcopy(policy), "rules": rules.model_dump()}
    return {
        "policy": PriorPolicy,
        "env": env,
        "policy_kwargs": shared | {"word_bias_boost": word_bias_boost},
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
    policy, prior = to_policy(model), model.policy_kwargs.get("prior", BUILT_IN)
    if model.get_env() is None:
        raise InputError("The model has no env, whose settings the run keeps. Give it one with model.set_env(envs).")
    config = text_env_of(model.get_env()).config
    keys = {"name": f"{type(model).__name__} (Stable-Baselines3)", "env": config.to_yaml()}
    run = RunFolder.create(folder)
    run.write_config(keys, fingerprints_if_found(config))
    save_policy(prior if isinstance(prior, Policy) else load_policy(prior), run.path / PRIOR_FILE)
    save_policy(policy, run.path / POLICY_FILE)
