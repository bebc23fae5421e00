"""Keep what a vector env pays for one episode in each row, and replay actions that were found beforehand."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from textgym.compiled import Array

Envs = VectorEnv[dict[str, Array], Array, Array]


class Recorder:
    """Of the episodes that have just begun; whatever an autoreset begins after them is ignored."""

    def __init__(self, envs: Envs) -> None:
        env: Any = envs.unwrapped
        self._envs, self._rewards, count = envs, list[Array](), envs.num_envs
        self.playing = np.ones(count, bool)
        self.terms = {key: np.zeros(count) for key in env.reward.keys}
        """Each term's share of each episode's return."""
        self.texts = np.full(count, "", object)
        self.capped = np.zeros(count, bool)
        """Which episodes ran to `max_length`."""

    def step(self, actions: Array) -> None:
        _, rewards, terminated, _, info = self._envs.step(actions)
        self._rewards.append(rewards * self.playing)
        for key, total in self.terms.items():
            total += info["rewards"][key] * self.playing
        if (ending := terminated & self.playing).any():
            self._end(ending, info)

    def play(self, actions: Array) -> None:
        """All of (B, T) actions at once, in an env with no wrapper."""
        rewards, info = self._envs.play(actions)  # type: ignore[attr-defined]
        self._rewards += [*rewards.T]
        self.terms = {key: shares.sum(1) for key, shares in info["rewards"].items()}
        self._end(info["_text"], info)

    def rewards(self) -> Array:
        """(B, T), with 0 after an episode's end."""
        return np.stack(self._rewards, 1)

    def _end(self, rows: Array, info: dict[str, Any]) -> None:
        self.texts[rows], self.capped[rows] = info["text"][rows], info["ended_by"][rows] == "max_length"
        self.playing[rows] = False


def replay(envs: Envs, actions: Array) -> Recorder:
    """Take (B, T) actions, padded with any that are valid, in the episodes that have just begun."""
    recorder = Recorder(envs)
    if envs is envs.unwrapped:
        recorder.play(actions)
    else:
        for step in actions.T:
            recorder.step(step)
    return recorder
