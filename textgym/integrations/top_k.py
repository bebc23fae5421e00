"""Narrow the actions to the prior's likeliest words, which makes value-based and tabular agents practical."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from textgym.agents.generation.episodes import wrapper_masks
from textgym.agents.generation.tracking import Tracker, check_actions, prior_for
from textgym.agents.policies import LstmPolicy, Policy
from textgym.compiled import Array
from textgym.envs.single import Observation
from textgym.envs.view import text_env_of
from textgym.errors import InputError
from textgym.storage.saved_policies import BUILT_IN

_LOWEST_LOG_PROB = -100.0


class _Shortlist:
    """The candidates in each row's present state."""

    def __init__(self, env: Any, space: Any, k: int, prior: Policy | str | Path) -> None:
        (policy, rules), allowed = prior_for(env, prior), text_env_of(env).unbanned
        if not isinstance(k, int | np.integer) or not 1 <= k <= allowed.sum():
            raise InputError(f"k must be a whole number from 1 to {allowed.sum():,}, not {k!r}.")
        self._prior, self._masks, self._k = Tracker(policy, rules), wrapper_masks(env), int(k)
        self._words, self.allowed = np.zeros((0, k), np.int32), np.ones((getattr(env, "num_envs", 1), k), bool)
        largest = 1 if isinstance(policy, LstmPolicy) else np.finfo(np.float32).max
        added: dict[str, Any] = {
            "candidates": spaces.Box(0, len(allowed) - 1, (k,), np.int32),
            "log_probs": spaces.Box(_LOWEST_LOG_PROB, 0, (k,), np.float32),
            "context": spaces.Box(-largest, largest, (policy.words.width,), np.float32),
        }
        self.space: Any = spaces.Dict({**space.spaces, **added})
        self.blank = {key: np.zeros(box.shape, box.dtype) for key, box in added.items()}

    @torch.no_grad()
    def parts(self, observation: Observation) -> Observation:
        prior = self._prior.distribution(observation)
        prior = prior.masked(torch.tensor(self._masks(), device=prior.features.device)) if self._masks else prior
        log_probs, words = prior.log_probs().topk(self._k)
        log_probs = log_probs.nan_to_num(-torch.inf, neginf=-torch.inf)  # after an ending, all may be masked
        self.allowed = log_probs.isfinite().numpy(force=True)
        self._words = torch.where(log_probs.isfinite(), words, words[:, :1]).int().numpy(force=True)
        return {
            "candidates": self._words.copy(),
            "log_probs": log_probs.clamp(_LOWEST_LOG_PROB, 0).numpy(force=True),
            "context": prior.features.numpy(force=True).copy(),
        }

    def words_for(self, ranks: Array) -> Array:
        if not len(self._words):
            raise gym.error.ResetNeeded("Call reset() before step().")
        check_actions(ranks, len(self._words), self._k)
        return self._words[np.arange(len(ranks)), ranks]


class TopK(gym.Wrapper[Observation, int, Observation, int], gym.utils.RecordConstructorArgs):
    """Action i says the prior's i-th likeliest word that is not banned or masked.

    The observation gains those words as `candidates`, their `log_probs`, and the prior's features as `context`.
    Where fewer than k words are allowed, `action_masks()` marks the spare actions, and they say the likeliest.
    """

    def __init__(self, env: gym.Env[Observation, int], k: int = 16, prior: Policy | str | Path = BUILT_IN) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, k=k, prior=prior, _disable_deepcopy=True)
        super().__init__(env)
        self._shortlist = _Shortlist(env, env.observation_space, k, prior)
        self.observation_space, self.action_space = self._shortlist.space, spaces.Discrete(k)  # type: ignore[assignment]

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._with_candidates(observation), info

    def step(self, action: int) -> tuple[Observation, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(self._shortlist.words_for(np.ravel(action))[0])
        return self._with_candidates(observation), reward, terminated, truncated, info

    def action_masks(self) -> Array:
        return np.array(self._shortlist.allowed[0])

    def _with_candidates(self, observation: Observation) -> Observation:
        return observation | {key: part[0] for key, part in self._shortlist.parts(observation).items()}


class VectorTopK(VectorWrapper):
    """`TopK` for a vector env."""

    def __init__(self, env: VectorEnv[Any, Any, Any], k: int = 16, prior: Policy | str | Path = BUILT_IN) -> None:
        super().__init__(env)
        self._shortlist = _Shortlist(env, env.single_observation_space, k, prior)
        self.single_observation_space, self.single_action_space = self._shortlist.space, spaces.Discrete(k)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation | self._shortlist.parts(observation), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observation, rewards, terminated, truncated, info = self.env.step(self._shortlist.words_for(np.ravel(actions)))
        for final in info["final_obs"][info["_final_obs"]] if "final_obs" in info else ():
            final.update(self._shortlist.blank)  # nothing follows an ending
        return observation | self._shortlist.parts(observation), rewards, terminated, truncated, info

    def action_masks(self) -> Array:
        return np.array(self._shortlist.allowed)
