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
            self.texts[ending], self.capped[ending] = info["text"][ending], info["ended_by"][ending] == "max_length"
            self.playing[ending] = False

    def rewards(self) -> Array:
        """(B, T), with 0 after an episode's end."""
        return np.stack(self._rewards, 1)


def replay(envs: Envs, actions: Array) -> Recorder:
    """Take (B, T) actions, padded with any that are valid, in the episodes that have just begun."""
    recorder = Recorder(envs)
    for step in actions.T:
        recorder.step(step)
    return recorder
