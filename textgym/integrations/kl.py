"""A KL penalty for any agent that knows its own log-probabilities."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from textgym.agents.generation.tracking import Observer, check_actions, language_model
from textgym.agents.policies import Policy
from textgym.envs.view import text_env_of
from textgym.storage.saved_policies import BUILT_IN


class KLPenalty:
    """Add what a call gives to each step's reward. Over an episode its mean sums to -cost * KL(agent || prior)."""

    def __init__(self, env: Any, cost: float = 0.1, prior: Policy | str | Path = BUILT_IN) -> None:
        self.cost, self._observer, inner = cost, Observer(language_model(prior, env)), text_env_of(env)
        self._words, self._endings = len(inner.vocab), inner.vocab.endings(inner.config.stop_words)

    def __call__(self, observation: Mapping[str, Any], action: Any, log_prob: Any) -> Any:
        """For the observation that the action was chosen in: a float, or for a vector env an array.

        It is 0 where the episode is over, as a vector env then ignores the action.
        """
        actions, log_probs = (torch.as_tensor(values).numpy(force=True).ravel() for values in (action, log_prob))
        prefixes, lengths = np.atleast_2d(observation["prefix"]), np.ravel(observation["prefix_length"])
        rows, candidates = np.arange(len(prefixes)), observation.get("candidates")
        check_actions(actions, len(rows), self._words if candidates is None else candidates.shape[-1])
        words = actions if candidates is None else np.atleast_2d(candidates)[rows, actions]

        is_over = np.isin(prefixes[rows, lengths - 1], self._endings) | (lengths == prefixes.shape[1])
        penalties = self.cost * (self._observer.at(observation).log_probs_of(rows, words) - log_probs) * ~is_over
        return penalties if np.ndim(observation["prefix"]) > 1 else float(penalties[0])
