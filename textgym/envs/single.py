"""One episode at a time."""

import operator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from textgym.compiled import Array
from textgym.envs.config import EnvConfig
from textgym.envs.options import read_options
from textgym.envs.specs import PlainSpec
from textgym.envs.time_limit import limit_of_wrappers
from textgym.envs.view import METADATA, CoreView
from textgym.errors import InputError
from textgym.rewards import TransportPlan
from textgym.rewards.batch import ENDINGS

Observation = dict[str, Array]


class TextEnv(CoreView, gym.Env[Observation, int]):
    """The state is the text so far, and the action is the next word. Keywords are those of `EnvConfig`."""

    metadata = METADATA
    spec: Any = PlainSpec()

    def __init__(
        self, config: EnvConfig | str | Path | None = None, render_mode: str | None = None, **settings: Any
    ) -> None:
        self._open(config, settings, 1, render_mode)
        self.observation_space, self.action_space = self._spaces()
        self._row, self._action = np.ones(1, bool), np.zeros(1, np.int64)
        self._limit = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        start = read_options(options, self._row, self._core) if options else None
        super().reset(seed=seed)
        if seed is not None:
            self._core.seed(0, seed)
        self._core.restart(self._row, start)
        self._started, self._limit = True, limit_of_wrappers(self)
        info = {"unknown_words": self._unknown_words(start.given[0].prompt)} if start and start.given else {}
        return self._observe(), info

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        core = self._core
        if core.endings[0]:
            state = "has ended" if self._started else "has not begun"
            raise gym.error.ResetNeeded(f"The episode {state}. Call reset() before step().")
        try:
            self._action[0] = operator.index(action)
        except TypeError:
            raise InputError(f"An action is a word's id, as from vocab.encode(word)[0], not {action!r:.60}.") from None
        except OverflowError:
            raise core.out_of_range(action) from None
        shares, finished = core.step(self._action, self._limit)
        if self._paid is not None:
            self._record(self._paid, shares)
        amounts = shares.ravel().tolist()
        info: dict[str, Any] = {"rewards": dict(zip(core.reward.keys, amounts))}  # noqa: B905 (a keyword is slow)
        if finished:
            info["text"], info["ended_by"] = core.texts(self._row)[0], ENDINGS[core.endings[0]]
        return self._observe(), amounts[-1], finished > 0, False, info

    def action_masks(self) -> Array:
        """True for each action that the bans and any constraint allow."""
        core = self._core
        return (core.action_masks()[0] if core.grammar else core.allowed).copy()

    def gains(self, candidates: Any) -> Array:
        """What each candidate action would add to the weighted score, without stepping."""
        gains: Array = self._gains(candidates)[0]
        return gains

    def transport_plan(self) -> TransportPlan:
        """How the words so far move onto the nearest reference's."""
        return self._transport_plan(0)

    def render(self) -> str | None:
        return None if self._paid is None else self._drawn(self._paid, 0)

    def _observe(self) -> Observation:
        core, prompts = self._core, self._core.prompts
        observation = {
            "prefix": core.prefix[0].copy(),
            "prefix_length": core.steps.copy(),
            "prompt": prompts.ids[0].copy(),
            "prompt_length": prompts.lengths.copy(),
        }
        return observation if prompts.features is None else {"features": prompts.features[0].copy(), **observation}
