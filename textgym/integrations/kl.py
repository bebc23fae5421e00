"""A KL penalty for any agent that knows its own log-probabilities."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from textgym.agents.generation.tracking import Tracker, check_actions, prior_for
from textgym.agents.policies import Policy
from textgym.envs.stops import stops_of
from textgym.envs.view import text_env_of
from textgym.storage.saved_policies import BUILT_IN

_BANNED = -87.5  # the log of the least float32, in place of an infinite cost for a banned action


class KLPenalty:
    """Add what a call gives to each step's reward. Over an episode its mean sums to -cost * KL(agent || prior)."""

    def __init__(self, env: Any, cost: float = 0.1, prior: Policy | str | Path = BUILT_IN) -> None:
        self.cost, self._prior, inner = cost, Tracker(*prior_for(env, prior)), text_env_of(env)
        self._words, self._stops = len(inner.vocab), stops_of(inner.vocab, inner.rules)

    @torch.no_grad()
    def __call__(self, observation: Mapping[str, Any], action: Any, log_prob: Any, action_mask: Any = None) -> Any:
        """For the observation that the action was chosen in: a float, or for a vector env an array.

        It is 0 where the episode is over, as a vector env then ignores the action. The env's bans hold for the
        prior, and so does any `action_mask` that the agent chose under.
        """
        actions, log_probs = (torch.as_tensor(values).numpy(force=True).ravel() for values in (action, log_prob))
        prefixes, lengths = np.atleast_2d(observation["prefix"]), np.ravel(observation["prefix_length"])
        rows, candidates = np.arange(len(prefixes)), observation.get("candidates")
        check_actions(actions, len(rows), self._words if candidates is None else candidates.shape[-1])
        words = actions if candidates is None else np.atleast_2d(candidates)[rows, actions]

        is_over = self._stops.ended(prefixes, lengths) | (lengths == prefixes.shape[1])
        prior = self._prior.distribution(observation)
        if action_mask is not None and candidates is None:
            prior = prior.masked(torch.tensor(np.array(action_mask, bool), device=prior.features.device))
        prior_log_probs = prior.log_prob(torch.tensor(words, dtype=torch.long, device=prior.features.device))
        penalties = self.cost * (prior_log_probs.nan_to_num(_BANNED, neginf=_BANNED).numpy(force=True) - log_probs)
        penalties[is_over] = 0
        return penalties if np.ndim(observation["prefix"]) > 1 else float(penalties[0])
