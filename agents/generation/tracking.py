"""Keep a language model's state in step with episodes that someone else plays."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from textgym.agents.evaluation.played_split import check_fit
from textgym.agents.policies import LstmPolicy, Policy
from textgym.agents.policies.base import State
from textgym.agents.policies.padded import Padded
from textgym.agents.policies.storage import load_policy
from textgym.compiled import Array
from textgym.envs.view import text_env_of
from textgym.errors import InputError


def language_model(prior: Policy | str | Path, env: Any = None) -> LstmPolicy:
    """With an env, a copy that fits it and keeps its bans."""
    policy = prior if isinstance(prior, Policy) else load_policy(prior)
    if not isinstance(policy, LstmPolicy):
        raise InputError(f"The prior must be an LSTM language model, such as wikitext2, not a {policy.config.name}.")
    if env is not None:
        check_fit(policy, text_env_of(env))
        policy = copy.deepcopy(policy)
        policy.follow(text_env_of(env).config.rules())
    return policy


def check_actions(actions: Array, rows: int, choices: int) -> None:
    if actions.shape != (rows,) or actions.dtype.kind not in "iu" or not 0 <= actions.min() <= actions.max() < choices:
        raise InputError(f"Expected {rows} actions from 0 to {choices - 1}, not {actions!r:.60}.")


class Follower:
    """B rows, with the weights as they were when it was made."""

    def __init__(self, policy: LstmPolicy, rows: int) -> None:
        self.policy, self.stepper, self.state = policy, policy.stepper(), policy.blank_state(rows)

    @torch.no_grad()
    def begin(self, rows: Array, prompts: Array, lengths: Array) -> None:
        """Start these rows, given by number, on their prompts."""
        if len(rows):
            self._put(rows, self.stepper.begin(Padded.from_numpy(prompts, lengths, self.policy.device)))

    @torch.no_grad()
    def advance(self, rows: Array, ids: Array) -> None:
        """The rows' numbers ascend."""
        if len(rows) == len(self.state[0]):
            self.state = self.stepper.advance(self.state, self._tensor(ids))
            return
        index = self._tensor(rows)
        self._put(rows, self.stepper.advance(tuple(part[index] for part in self.state), self._tensor(ids)))

    @torch.no_grad()
    def log_probs_of(self, rows: Array, ids: Array) -> Array:
        """Of these words coming next."""
        return self.policy.words.log_probs_of(self.state[0][self._tensor(rows)], self._tensor(ids)).numpy(force=True)

    @torch.no_grad()
    def hear(self, rows: Array, ids: Array, counts: Array) -> Array:
        """Advance each row by its first `counts` of (rows, T) ids, and give their log-probabilities, with 0 beyond."""
        is_word, features = np.arange(ids.shape[1])[:, None] < counts, []  # (T, rows)
        for going, words in zip(is_word, ids.T, strict=True):
            features.append(self.state[0][self._tensor(rows[going])])
            self.advance(rows[going], words[going])
        log_probs, heard = np.zeros(is_word.shape), self._tensor(ids.T[is_word])
        log_probs[is_word] = self.policy.words.log_probs_of(torch.cat(features), heard).numpy(force=True)
        return log_probs.T

    def _put(self, rows: Array, state: State) -> None:
        index = self._tensor(rows)
        self.state = tuple(old.index_copy(0, index, new) for old, new in zip(self.state, state, strict=True))

    def _tensor(self, values: Array) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.policy.device)


class Observer:
    """Follows observations. A row that has grown by a word costs one step; any other is read from its start."""

    def __init__(self, policy: LstmPolicy) -> None:
        self._policy = policy
        self._seen: tuple[Follower, Array, Array, Array] | None = None

    def forget(self) -> None:
        """For when the weights have changed."""
        self._seen = None

    def at(self, observation: Mapping[str, Any]) -> Follower:
        """After one observation, or a batch of them."""
        prompts, prefixes = (np.array(observation[key], np.int64, ndmin=2) for key in ("prompt", "prefix"))
        lengths, wanted = (np.array(observation[f"{key}_length"], np.int64).ravel() for key in ("prompt", "prefix"))
        if max(prompts.max(), prefixes.max()) > self._policy.vocab.pad_id or min(prompts.min(), prefixes.min()) < 0:
            raise InputError(f"The observation is not in the prior's {self._policy.vocab}. It must not be normalised.")
        if self._seen and (self._seen[1].shape, self._seen[2].shape) == (prompts.shape, prefixes.shape):
            follower, old_prompts, old_prefixes, read = self._seen
            unread = np.arange(prefixes.shape[1]) >= read[:, None]
            continues = (
                (read <= wanted) & (old_prompts == prompts).all(1) & (unread | (old_prefixes == prefixes)).all(1)
            )
        else:
            follower, continues, read = Follower(self._policy, len(wanted)), np.zeros(len(wanted), bool), wanted

        self._seen, read, new = None, read * continues, np.flatnonzero(~continues)
        follower.begin(new, prompts[new], lengths[new])
        while len(rows := np.flatnonzero(read < wanted)):
            follower.advance(rows, prefixes[rows, read[rows]])
            read[rows] += 1
        self._seen = follower, prompts, prefixes, read
        return follower
