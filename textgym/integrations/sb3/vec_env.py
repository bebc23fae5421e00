"""The batched core as a VecEnv."""

import time
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from textgym.agents.generation.episodes import text_envs
from textgym.agents.training.guards import check_rewards
from textgym.compiled import Array
from textgym.errors import InputError

_BY_ROW = {"action_masks", "gains", "render"}


class TextVecEnv(VecEnv):
    """From an id, with `gym.make_vec`'s keywords; or from a vector env, wrapped or not, in the `SameStep` mode.

    An ending's info has `episode`, as a Monitor would give it, and `text` and `ended_by`.
    """

    def __init__(self, env: str | VectorEnv[Any, Any, Any], num_envs: int = 64, **settings: Any) -> None:
        self.envs = gym.make_vec(env, num_envs, autoreset_mode="SameStep", **settings) if isinstance(env, str) else env
        self.text_envs = text_envs(self.envs)
        if self.text_envs.autoreset_mode is not AutoresetMode.SAME_STEP or (settings and self.envs is env):
            raise InputError("Make the vector env with autoreset_mode='SameStep', and with any other settings.")
        super().__init__(self.envs.num_envs, self.envs.single_observation_space, self.envs.single_action_space)
        self._returns, self._actions = np.zeros(self.num_envs), np.zeros(self.num_envs, np.int64)
        self._started = time.monotonic()

    def reset(self) -> Any:
        observations, _ = self.envs.reset(seed=self._seeds, options=self._options[0] or None)  # type: ignore[arg-type]
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = 0
        return observations

    def set_options(self, options: list[dict[str, Any]] | dict[str, Any] | None = None) -> None:
        if isinstance(options, list):
            raise InputError("Give one dict of options, whose values may be lists with an item for each env.")
        super().set_options(options)

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, ended, _, info = self.envs.step(self._actions)
        check_rewards(info["rewards"], rewards)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        self._returns += rewards
        for row in np.flatnonzero(ended).tolist():
            final, seconds = info["final_obs"][row], time.monotonic() - self._started
            infos[row] = {
                "terminal_observation": final,
                "TimeLimit.truncated": False,
                "episode": {"r": float(self._returns[row]), "l": int(final["prefix_length"][0]), "t": seconds},
                "text": info["text"][row],
                "ended_by": info["ended_by"][row],
            }
        self._returns[ended] = 0
        return observations, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self.envs.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """The rows share their attributes."""
        owner = self.envs if hasattr(self.envs, attr_name) else self.text_envs
        return [getattr(owner, attr_name)] * len(list(self._get_indices(indices)))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise InputError("The rows are one env, whose settings are fixed when it is made.")

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **keywords: Any) -> list[Any]:
        """Each chosen row's part of the result. One that is not by row, such as `unknown_words`, is shared."""
        chosen = list(self._get_indices(indices))
        if method_name == "reset":
            return self._reset_rows(chosen, *args, **keywords)
        if method_name == "step":
            raise InputError("The rows step together. Call step(actions) on the TextVecEnv.")
        if method_name == "get_wrapper_attr":
            return self.get_attr(args[0], indices)
        if method_name == "transport_plan":
            return list(map(self.text_envs.transport_plan, chosen))
        result = self.get_attr(method_name, 0)[0](*args, **keywords)
        by_row = method_name in _BY_ROW and result is not None
        return [result[row] if by_row else result for row in chosen]

    def _reset_rows(self, rows: list[int], seed: int | None = None, options: dict[str, Any] | None = None) -> list[Any]:
        """As each row's own `reset` would: its observation and info."""
        mask = np.zeros(self.num_envs, bool)
        mask[rows] = True
        seeds: Any = [seed] * self.num_envs
        observations, info = self.envs.reset(seed=seeds, options={**(options or {}), "reset_mask": mask})
        self._returns[mask] = 0
        shown = {key: values for key, values in info.items() if not key.startswith("_")}
        return [tuple({key: part[key][row] for key in part} for part in (observations, shown)) for row in rows]

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]  # it does a Monitor's job
