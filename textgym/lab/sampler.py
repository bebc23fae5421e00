"""A policy's samples, suggestions and probabilities on a simulator."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np
import torch

from textgym.agents.evaluation.played_split import check_fit
from textgym.agents.generation.decoding import Decoding, completer
from textgym.agents.policies import Policy
from textgym.agents.policies.padded import Padded, Prompts
from textgym.compiled import Array
from textgym.envs.single import Observation
from textgym.text.ragged import Ragged

if TYPE_CHECKING:
    from textgym.lab.simulator import Case, Simulator

_ROWS_AT_ONCE = 500


class Sampler:
    """Actions include the one that ends the episode."""

    def __init__(self, policy: Policy, simulator: Simulator) -> None:
        check_fit(policy, simulator.begin(simulator.cases[0])[0])
        policy.follow(simulator.config.rules())
        self.policy, self._simulator, self._stepper = policy, simulator, policy.stepper()

    def sample(self, case: Case, count: int, seed: int) -> Ragged:
        return self._sample(self._simulator.begin(case)[1], count, seed)

    def sample_each(self, count: int, seeds: list[int]) -> list[Ragged]:
        """For each of the simulator's prompts, side by side on the cores that torch leaves idle."""
        observations = [self._simulator.begin(case)[1] for case in self._simulator.cases]
        with ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // torch.get_num_threads())) as threads:
            return list(threads.map(self._sample, observations, repeat(count), seeds))

    @torch.no_grad()
    def log_probs(self, case: Case, actions: Ragged) -> Array:
        """Of each whole episode, (N,)."""
        padded = Padded.from_numpy(actions.padded(0), actions.lengths, self.policy.device)
        return self.policy.log_probs(self._prompts(case, len(actions)), padded).double().sum(1).numpy(force=True)

    def fluency(self, case: Case, actions: Ragged) -> Array:
        """The mean log-probability of each episode's actions."""
        per_action: Array = self.log_probs(case, actions) / actions.lengths
        return per_action

    @torch.inference_mode()
    def likeliest(self, case: Case, actions: Array, count: int) -> tuple[Array, Array]:
        """The likeliest actions after these, and their probabilities."""
        state = self._stepper.begin(self._prompts(case, 1))
        for action in torch.tensor(actions, dtype=torch.long, device=self.policy.device):
            state = self._stepper.advance(state, action[None])
        log_probs, ids = self._stepper.log_probs(state)[0].topk(min(count, len(self.policy.vocab)))
        return ids.numpy(force=True), log_probs.exp().numpy(force=True)

    def _sample(self, observation: Observation, count: int, seed: int) -> Ragged:
        complete = completer(self.policy, Decoding(), torch.Generator(self.policy.device).manual_seed(seed))
        sizes = np.diff([*range(0, count, _ROWS_AT_ONCE), count]).tolist()
        return Ragged.join([complete(self._repeated(observation, rows)).ragged() for rows in sizes])

    def _prompts(self, case: Case, rows: int) -> Prompts:
        return self._repeated(self._simulator.begin(case)[1], rows)

    def _repeated(self, observation: Observation, rows: int) -> Prompts:
        return Prompts.observed({key: row.repeat(rows, 0) for key, row in observation.items()}, self.policy.device)
