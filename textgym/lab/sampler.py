"""A policy's samples, suggestions and probabilities after the lab's prompts."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import numpy as np
import torch

from textgym.agents.evaluation.kl import episode_kl
from textgym.agents.generation.completing import complete
from textgym.agents.generation.decoding import Decoding
from textgym.agents.generation.tracking import prior_for
from textgym.agents.policies import Constraint, Padded, Policy, Prompts
from textgym.compiled import Array
from textgym.envs import TextVectorEnv
from textgym.envs.single import Observation
from textgym.text.ragged import Ragged

_ROWS_AT_ONCE = 500


class Sampler[Case]:
    """`begin(case)` gives an env that has begun it, and its observation. Actions include the one that ends it."""

    def __init__(
        self, policy: Policy, cases: Sequence[Case], begin: Callable[[Case], tuple[TextVectorEnv, Observation]]
    ) -> None:
        (self.policy, self._rules), self._cases, self._begin = prior_for(begin(cases[0])[0], policy), cases, begin

    def sample(self, case: Case, count: int, seed: int) -> Ragged:
        return self._sample(self._begin(case)[1], count, seed)

    def sample_each(self, count: int, seeds: list[int]) -> list[Ragged]:
        """For each case, side by side on the cores that torch leaves idle."""
        observations = [self._begin(case)[1] for case in self._cases]
        with ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // torch.get_num_threads())) as threads:
            return list(threads.map(self._sample, observations, repeat(count), seeds))

    def kl(self, prior: Policy, case: Case, actions: Ragged) -> Array:
        """Each of the policy's own samples' estimate, (N,)."""
        estimates = [episode_kl(self.policy, prior, *part) for part in self._parts(case, actions)]
        return torch.cat(estimates).numpy(force=True)

    @torch.no_grad()
    def fluency(self, case: Case, actions: Ragged) -> Array:
        """The mean log-probability of each episode's actions."""
        totals = torch.cat([self.policy.log_probs(*part).double().sum(1) for part in self._parts(case, actions)])
        per_action: Array = totals.numpy(force=True) / actions.lengths
        return per_action

    @torch.no_grad()
    def likeliest(self, case: Case, actions: Array, count: int) -> tuple[Array, Array]:
        """The likeliest actions after these, and their probabilities."""
        [(prompts, text, constraint)] = self._parts(case, Ragged.of([[*actions, self.policy.vocab.eos_id]]))
        log_probs = self.policy.forward(prompts, text).masked(constraint.along(text)).log_probs()[-1]
        best, ids = log_probs.topk(min(count, int(log_probs.isfinite().sum())))
        return ids.numpy(force=True), best.exp().numpy(force=True)

    def _sample(self, observation: Observation, count: int, seed: int) -> Ragged:
        generator = torch.Generator(self.policy.device).manual_seed(seed)
        batches = (self._repeated(observation, rows) for rows in np.diff([*range(0, count, _ROWS_AT_ONCE), count]))
        return Ragged.join(
            [complete(self.policy, each, self._rules, Decoding(), generator).ragged() for each in batches]
        )

    def _parts(self, case: Case, actions: Ragged) -> list[tuple[Prompts, Padded, Constraint]]:
        observation, parts = self._begin(case)[1], []
        for start in range(0, len(actions), _ROWS_AT_ONCE):
            part = actions.slice(start, start + _ROWS_AT_ONCE)
            prompts = self._repeated(observation, len(part))
            texts = Padded.from_numpy(part.padded(0), part.lengths, self.policy.device)
            parts.append((prompts, texts, self.policy.constraint(prompts, self._rules)))
        return parts

    def _repeated(self, observation: Observation, rows: int) -> Prompts:
        return Prompts.observed({key: row.repeat(rows, 0) for key, row in observation.items()}, self.policy.device)
