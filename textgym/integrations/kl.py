"""A KL penalty for any agent that knows its own log-probabilities."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from textgym.agents.following import Observer, language_model
from textgym.agents.policies import Policy
from textgym.compiled import Array
from textgym.data.saved_policies import BUILT_IN
from textgym.errors import InputError


class KLPenalty:
    """Add what a call gives to each step's reward. Over an episode its mean sums to -cost * KL(agent || prior)."""

    def __init__(self, env: Any, cost: float = 0.1, prior: Policy | str | Path = BUILT_IN) -> None:
        self.cost, self._vocab, self._observer = cost, env.unwrapped.vocab, Observer(language_model(prior, env))

    def __call__(self, observation: Mapping[str, Any], action: Any, log_prob: Any) -> Any:
        """For the observation that the action was chosen in: a float, or for a vector env an array."""
        actions, log_probs = (torch.as_tensor(values).numpy(force=True) for values in (action, log_prob))
        penalties = -self.cost * (log_probs.ravel() - self._prior_log_probs(observation, actions.ravel()))
        return penalties if np.ndim(observation["prefix"]) > 1 else float(penalties[0])

    def _prior_log_probs(self, observation: Mapping[str, Any], actions: Array) -> Array:
        follower, candidates = self._observer.at(observation), observation.get("candidates")
        rows, choices = np.arange(len(follower.state[0])), len(self._vocab if candidates is None else candidates.T)
        if (
            actions.shape != rows.shape
            or actions.dtype.kind not in "iu"
            or not 0 <= actions.min() <= actions.max() < choices
        ):
            raise InputError(f"Expected {len(rows)} actions from 0 to {choices - 1}, not {actions!r:.60}.")
        words = actions if candidates is None else np.atleast_2d(candidates)[rows, actions]
        return follower.log_probs_of(rows, words)
