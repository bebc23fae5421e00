"""Many episodes at once."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from textgym.compiled import Array
from textgym.envs.config import EnvConfig
from textgym.envs.options import read_options
from textgym.envs.single import Observation
from textgym.envs.specs import PlainSpec
from textgym.envs.time_limit import checked_limit
from textgym.envs.view import METADATA, CoreView
from textgym.errors import InputError, unknown
from textgym.limits import MAX_ENVS
from textgym.rewards import TransportPlan
from textgym.rewards.batch import ENDINGS
from textgym.text.ragged import Ragged

_ENDING_NAMES = np.array([None, *ENDINGS[1:]], object)


class TextVectorEnv(CoreView, VectorEnv[Observation, Array, Array]):
    """Row i plays the episodes of a single env seeded with `seed + i`. Keywords are those of `EnvConfig`."""

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}
    spec: Any = PlainSpec()
    _limit = 0

    def __init__(
        self,
        config: EnvConfig | str | Path | None = None,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(num_envs, int | np.integer) or not 1 <= num_envs <= MAX_ENVS:
            raise InputError(f"num_envs must be a whole number from 1 to {MAX_ENVS:,}, not {num_envs!r}.")
        try:
            self.autoreset_mode = AutoresetMode(autoreset_mode)
        except ValueError:
            raise unknown("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode]) from None
        self.metadata = METADATA | {"autoreset_mode": self.autoreset_mode}
        self.num_envs = int(num_envs)
        self._open(config, settings, num_envs, render_mode)
        self.single_observation_space, self.single_action_space = self._spaces()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._mask_keys = [f"_{key}" for key in self.reward.keys]
        self._limit = checked_limit(max_episode_steps)

    @property
    def config(self) -> EnvConfig:
        """Its `max_length` is no more than any `max_episode_steps`, which leaves the observation as wide."""
        return self._core.config.within(self._limit)

    @property
    def example_indices(self) -> Array:
        """Each row's place in `examples`."""
        return self._core.example.copy()

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        options = dict(options or {})
        rows = self._reset_rows(options.pop("reset_mask", None))
        start = read_options(options, rows, self._core)
        self._seed(seed, rows)
        self._core.restart(rows, start)
        self._started = True
        info: dict[str, Any] = {}
        if start and start.given:
            unknown_words = {given: self._unknown_words(given.prompt) for given in set(start.given.values())}
            info = {"unknown_words": np.full(self.num_envs, None), "_unknown_words": rows}
            for row, given in start.given.items():
                info["unknown_words"][row] = [*unknown_words[given]]
        return self._observe(), info

    def step(self, actions: Array) -> tuple[Observation, Array, Array, Array, dict[str, Any]]:
        if not self._started:
            raise gym.error.ResetNeeded("Call reset() before step().")
        core, actions = self._core, np.asarray(actions)
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            raise InputError(f"Expected {self.num_envs} integer actions, not {actions.dtype} of shape {actions.shape}.")
        actions, limit = actions.astype(np.int64), self._limit
        shares, finishing = core.step(actions, limit)
        if self._paid is not None:
            self._record(self._paid, shares)
        info, terminated = self._step_info(shares, finishing), core.finished.copy()
        at_limit = core.steps >= limit if limit else None
        if self.autoreset_mode is AutoresetMode.NEXT_STEP:
            core.restart(~core.moved)
        elif self.autoreset_mode is AutoresetMode.DISABLED:
            terminated = core.endings != 0
        elif finishing:
            info |= self._final_info(info)
            core.restart(terminated)
        truncated = np.zeros(self.num_envs, bool) if at_limit is None else at_limit & terminated
        return self._observe(), shares[-1], terminated, truncated, info

    def play(self, actions: Array) -> tuple[Array, dict[str, Any]]:
        """Take (B, T) actions at once, with no autoreset; a row's are ignored after its end.

        Gives the (B, T) rewards, and an `info` with each term's likewise, and the ended rows' `text` and `ended_by`.
        Terms that are paid at the end score all the rows in one call.
        """
        core, actions = self._core, np.asarray(actions)
        if not self._started:
            raise gym.error.ResetNeeded("Call reset() before play().")
        if actions.ndim != 2 or len(actions) != self.num_envs or not actions.size or actions.dtype.kind not in "iu":
            raise InputError(f"Expected {self.num_envs} rows of integer actions, not {actions.dtype} {actions.shape}.")
        before, shares = core.steps.copy(), core.play(actions.astype(np.int64), self._limit)
        for row in range(self.num_envs) if self._paid is not None else ():
            self._paid[:, row, before[row] : core.steps[row]] = shares[:-1, row, : core.steps[row] - before[row]]  # type: ignore[index]
        return shares[-1], {"rewards": dict(zip(core.reward.keys, shares, strict=False))} | self._endings(
            core.endings != 0
        )

    def action_masks(self) -> Array:
        """True for each action that the bans and any constraint allow: (B, V), read-only."""
        return self._core.action_masks()

    def gains(self, candidates: Any) -> Array:
        """What each of (C,) or (B, C) actions would add to its row's weighted score, without stepping: (B, C)."""
        return self._gains(candidates)

    def reference_actions(self, choices: Array) -> tuple[Array, Array]:
        """The actions that say each row's chosen reference and end the episode: padded (B, T), and their counts.

        A choice counts round the row's references. A word that no action says becomes `<unk>`.
        """
        choices = np.asarray(choices)
        if choices.shape != (self.num_envs,) or choices.dtype.kind not in "iu":
            raise InputError(f"choices must be {self.num_envs} whole numbers, one for each env.")
        (actions, counts), longest = self._core.reference_actions(choices), self.config.max_length
        return actions[:, :longest], np.minimum(counts, longest)

    def actions_for(self, text: str | list[str], row: int = 0) -> tuple[list[str], Array]:
        """A text's pieces, and the action that says each in the row's episode. A list is taken as the pieces."""
        return self._core.codec.encode(range(self.num_envs)[row], text)

    def words_for(self, actions: Array, row: int = 0) -> list[str]:
        """What each action says in the row's episode."""
        if len(outside := actions[(actions < 0) | (actions >= len(self.vocab))]):
            raise self._core.out_of_range(outside[0])
        return self._core.codec.pieces(range(self.num_envs)[row], actions)

    def words_said(self) -> Ragged:
        """Each row's completion so far, as ids of `examples.lexicon`, in which copied words are themselves."""
        return Ragged.of_padded(self._core.codec.words, self._core.codec.lengths)

    def transport_plan(self, row: int) -> TransportPlan:
        """How the row's words so far move onto the nearest reference's."""
        return self._transport_plan(row)

    def render(self) -> tuple[str, ...] | None:
        return None if self._paid is None else tuple(self._drawn(self._paid, row) for row in range(self.num_envs))

    def _reset_rows(self, mask: Any) -> Array:
        if mask is None:
            return np.ones(self.num_envs, bool)
        rows = np.array(mask)
        if rows.shape != (self.num_envs,) or rows.dtype != bool:
            raise InputError(f"reset_mask must hold {self.num_envs} booleans, one for each env.")
        return rows

    def _seed(self, seed: Any, rows: Array) -> None:
        if seed is None:
            return
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seed = range(seed, seed + self.num_envs)
        if not hasattr(seed, "__len__") or len(seed) != self.num_envs:
            raise InputError(f"seed must be a whole number, or a list of {self.num_envs}.")
        for row in np.flatnonzero(rows).tolist():
            if seed[row] is not None:
                self._core.seed(row, seed[row])

    def _step_info(self, shares: Array, finishing: int) -> dict[str, Any]:
        """As Gymnasium collates it: beside each key, `_key` marks the rows that have it."""
        core = self._core
        moved = core.moved.copy()
        rewards = dict(zip(core.reward.keys, shares, strict=False)) | dict.fromkeys(self._mask_keys, moved)
        info = {"rewards": rewards, "_rewards": moved}
        return info | self._endings(core.finished.copy()) if finishing else info

    def _endings(self, finished: Array) -> dict[str, Any]:
        texts = np.empty(self.num_envs, object)
        texts[finished] = self._core.texts(finished)
        causes = _ENDING_NAMES.take(self._core.endings * finished)
        return {"text": texts, "_text": finished, "ended_by": causes, "_ended_by": finished}

    def _final_info(self, info: dict[str, Any]) -> dict[str, Any]:
        """The endings that a same-step reset would hide."""
        finished, observations = info["_text"], self._observe()
        rewards = {key: values * finished for key, values in info["rewards"].items()}
        final = np.empty(self.num_envs, object)
        for row in np.flatnonzero(finished).tolist():
            final[row] = {key: values[row].copy() for key, values in observations.items()}
        last = info | {"rewards": rewards, "_rewards": finished}
        return {"final_obs": final, "_final_obs": finished, "final_info": last, "_final_info": finished}

    def _observe(self) -> Observation:
        core, prompts = self._core, self._core.prompts
        observation = {
            "prefix": core.prefix.copy(),
            "prefix_length": core.steps[:, None].copy(),
            "prompt": prompts.ids.copy(),
            "prompt_length": prompts.lengths[:, None].copy(),
        }
        return observation if prompts.features is None else {"features": prompts.features, **observation}
