"""A rollout buffer that keeps an episode's steps together, and charges for KL from the prior."""

import copy
from collections.abc import Generator
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.buffers import DictRolloutBuffer
from stable_baselines3.common.type_aliases import DictRolloutBufferSamples

from textgym.agents.generation.tracking import language_model
from textgym.compiled import Array
from textgym.integrations.sb3.reading import features_at
from textgym.text.rules import CompletionRules

_STEPS_AT_ONCE = 4096


class EpisodeBuffer(DictRolloutBuffer):
    """Minibatches shuffle whole episodes. Shuffling steps would have each one read its prefix again."""

    def __init__(self, *arguments: Any, prior: Any, rules: dict[str, Any], kl: float, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._prior, self._cost = copy.deepcopy(language_model(prior)).to(self.device), kl
        self._prior.follow(CompletionRules(**rules))
        self.kl = float("nan")
        """Nats an episode, in the last rollout; not measured when they cost nothing."""

    def compute_returns_and_advantage(self, last_values: torch.Tensor, dones: Array) -> None:
        if self._cost:
            log_ratios = self.log_probs - self._prior_log_probs()
            self.rewards -= self._cost * log_ratios
            self.kl = float(log_ratios.sum() / max(self.episode_starts.sum(), 1))
        super().compute_returns_and_advantage(last_values, dones)

    def get(self, batch_size: int | None = None) -> Generator[DictRolloutBufferSamples]:  # type: ignore[override]
        if not self.generator_ready:
            next(super().get(1))  # which lays the arrays out env after env
        starts = self.episode_starts.T.astype(bool)
        starts[:, 0] = True
        episodes = starts.ravel().cumsum() - 1
        order = np.argsort(np.random.permutation(episodes[-1] + 1)[episodes], kind="stable")  # noqa: NPY002 (SB3 seeds it)
        for start in range(0, len(order), batch_size or len(order)):
            yield self._get_samples(order[start : start + (batch_size or len(order))])

    @torch.no_grad()
    def _prior_log_probs(self) -> Array:
        """(steps, envs)."""
        steps = {key: self.swap_and_flatten(values) for key, values in self.observations.items()}
        actions, parts = self.swap_and_flatten(self.actions)[:, 0], []
        for start in range(0, len(actions), _STEPS_AT_ONCE):
            rows = slice(start, start + _STEPS_AT_ONCE)
            features = features_at(self._prior, {key: self.to_torch(values[rows]) for key, values in steps.items()})
            parts.append(self._prior.words.log_probs_of(features, self.to_torch(actions[rows]).long()))
        return torch.cat(parts).view(self.n_envs, -1).T.numpy(force=True)
