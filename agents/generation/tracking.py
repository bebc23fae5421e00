"""Keep a policy's state in step with texts that someone else extends."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from textgym.agents.generation.episodes import check_fit
from textgym.agents.policies import Constraint, Distribution, Policy, Prompts, State, load_policy
from textgym.agents.policies.layers.linear import WeightCache
from textgym.agents.policies.rows import Rows
from textgym.compiled import Array
from textgym.envs.view import text_env_of
from textgym.errors import InputError
from textgym.text.rules import CompletionRules

Observations = dict[str, Array]

_SHOWN = ("prompt", "prompt_length", "features")


def prior_for(env: Any, prior: Policy | str | Path) -> tuple[Policy, CompletionRules]:
    """The policy, checked to fit the env, and the rules that hold for it there."""
    policy, inner = prior if isinstance(prior, Policy) else load_policy(prior), text_env_of(env)
    check_fit(policy, inner)
    return policy, policy.with_own_bans(inner.rules)


def check_actions(actions: Array, rows: int, choices: int) -> None:
    if actions.shape != (rows,) or actions.dtype.kind not in "iu" or not 0 <= actions.min() <= actions.max() < choices:
        raise InputError(f"Expected {rows} actions from 0 to {choices - 1}, not {actions!r:.60}.")


@dataclass(frozen=True, eq=False)
class _Prefixes(Rows):
    state: State
    constraint: Constraint
    log_probs: Tensor


class Tracker:
    """Follows observations. A row that has grown by an action costs one step; any other is read from its start."""

    def __init__(self, policy: Policy, rules: CompletionRules, *, sums: bool = False) -> None:
        """With `sums`, it also adds up each prefix's log-probability, with nothing masked."""
        self._policy, self._rules, self._sums = policy, rules, sums
        self._seen: tuple[Observations, _Prefixes] | None = None

    def forget(self) -> None:
        """For when the weights have changed."""
        self._seen = None

    def distribution(self, observation: Mapping[str, Any]) -> Distribution:
        """Over the next action after one observation, or after each of a batch, under the rules."""
        prefixes = self._follow(observation)
        return self._policy.distribution(prefixes.state).masked(prefixes.constraint.allowed())

    def log_probs(self, observation: Mapping[str, Any]) -> Array:
        """Of each whole prefix."""
        return self._follow(observation).log_probs.numpy(force=True)

    @torch.no_grad()
    def _follow(self, observation: Mapping[str, Any]) -> _Prefixes:
        now, seen, self._seen = self._copied(observation), self._seen, None  # a step that fails may spoil the state
        wanted, read = now["prefix_length"][:, 0], np.zeros(len(now["prefix"]), np.int64)
        if seen and all(seen[0][key].shape == part.shape for key, part in now.items()):
            before, prefixes = seen
            kept = goes_on(before, now)
            read[kept] = before["prefix_length"][kept, 0]
            if len(rows := np.flatnonzero(~kept)):
                started = self._start({key: now[key][rows] for key in now}, prefixes.state.cache)
                prefixes = self._assigned(prefixes, rows, started)
        else:
            prefixes = self._start(now, None)
        while len(rows := np.flatnonzero(read < wanted)):
            going = prefixes if len(rows) == len(read) else prefixes.select(self._tensor(rows))
            prefixes = self._assigned(prefixes, rows, self._step(going, self._tensor(now["prefix"][rows, read[rows]])))
            read[rows] += 1
        self._seen = now, prefixes
        return prefixes

    def _start(self, observations: Observations, cache: WeightCache | None) -> _Prefixes:
        policy, prompts = self._policy, replace(Prompts.observed(observations, self._policy.device), cache=cache)
        return _Prefixes(policy.start(prompts), policy.constraint(prompts, self._rules), 0.0 * prompts.lengths.double())

    def _step(self, prefixes: _Prefixes, actions: Tensor) -> _Prefixes:
        policy, state, log_probs = self._policy, prefixes.state, prefixes.log_probs
        if self._sums:
            log_probs = log_probs + policy.distribution(state).log_prob(actions)
        return _Prefixes(policy.step(state, actions), prefixes.constraint.step(actions), log_probs)

    def _assigned(self, prefixes: _Prefixes, rows: Array, new: _Prefixes) -> _Prefixes:
        return new if len(rows) == len(prefixes.log_probs) else prefixes.assign(self._tensor(rows), new)

    def _copied(self, observation: Mapping[str, Any]) -> Observations:
        """As a batch, with only the parts that the policy reads."""
        vocab, keys = self._policy.vocab, ("prompt", "prompt_length", "prefix", "prefix_length")
        parts = {key: np.array(observation[key], np.int64, ndmin=2) for key in keys}
        for ids, words in ((parts["prompt"], vocab.for_prompts), (parts["prefix"], vocab)):
            if not 0 <= ids.min(initial=0) <= ids.max(initial=0) <= words.pad_id:
                raise InputError(f"The observation is not in the prior's {vocab}. It must not be normalised.")
        if self._policy.sees_images:
            parts["features"] = np.array(observation["features"], ndmin=3)
        return parts

    def _tensor(self, values: Array) -> Tensor:
        return torch.from_numpy(values).to(self._policy.device)


def goes_on(before: Observations, now: Observations) -> Array:
    """Which rows have the same prompt as before, and a prefix that begins with the old one."""
    is_new = np.arange(now["prefix"].shape[1]) >= before["prefix_length"]
    same = [(before[key] == part).all((*range(1, part.ndim),)) for key, part in now.items() if key in _SHOWN]
    grown = (before["prefix_length"] <= now["prefix_length"])[:, 0]
    rows: Array = np.logical_and.reduce([*same, grown, (is_new | (before["prefix"] == now["prefix"])).all(1)])
    return rows
