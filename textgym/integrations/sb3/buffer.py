"""A rollout buffer that keeps an episode's steps together, and charges for KL from the prior."""

from collections.abc import Generator
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.buffers import DictRolloutBuffer
from stable_baselines3.common.type_aliases import DictRolloutBufferSamples

from textgym.agents.evaluation.kl import log_ratios
from textgym.agents.policies import Policy, load_policy
from textgym.agents.training.returns import lambda_returns
from textgym.compiled import Array
from textgym.integrations.sb3.steps import grouped
from textgym.text.rules import CompletionRules

_STEPS_AT_ONCE = 4096


class EpisodeBuffer(DictRolloutBuffer):
    """Minibatches shuffle whole episodes. Shuffling steps would have each one read its prefix again."""

    def __init__(self, *arguments: Any, prior: Any, rules: dict[str, Any], kl: float, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._prior = (prior.frozen_copy() if isinstance(prior, Policy) else load_policy(prior)).to(self.device)
        self._rules, self._cost = self._prior.with_own_bans(CompletionRules(**rules)), kl
        self.kl = float("nan")
        """Nats an episode, in the last rollout; not measured when they cost nothing."""

    def compute_returns_and_advantage(self, last_values: torch.Tensor, dones: Array) -> None:
        """An episode that the rollout cuts short is worth its last value."""
        bootstrap = np.zeros_like(self.rewards)
        bootstrap[-1] = self.gamma * last_values.numpy(force=True).ravel() * ~dones
        at_once = max(1, _STEPS_AT_ONCE // self._prior.cost_factor // self.buffer_size)
        total = sum(self._finish(slice(env, env + at_once), bootstrap) for env in range(0, self.n_envs, at_once))
        self.advantages = self.returns - self.values
        if self._cost:
            self.kl = total / max(self.episode_starts.sum(), 1)

    def get(self, batch_size: int | None = None) -> Generator[DictRolloutBufferSamples]:  # type: ignore[override]
        if not self.generator_ready:
            next(super().get(1))  # which lays the arrays out env after env
        starts = self.episode_starts.T.astype(bool)
        starts[:, 0] = True
        episodes = starts.ravel().cumsum() - 1
        order = np.argsort(np.random.permutation(episodes[-1] + 1)[episodes], kind="stable")  # noqa: NPY002 (SB3 seeds it)
        for start in range(0, len(order), batch_size or len(order)):
            yield self._get_samples(order[start : start + (batch_size or len(order))])

    def _finish(self, envs: slice, bootstrap: Array) -> float:
        """Charge these envs' rewards for KL, work out their returns, and give the sum of their log-ratios."""

        def flat(values: Array) -> Array:
            return values[:, envs].swapaxes(0, 1).reshape(-1, *values.shape[2:])

        is_last = np.roll(self.episode_starts, -1, 0).astype(bool)
        is_last[-1] = True
        observations = {key: flat(values) for key, values in self.observations.items()}
        steps = grouped(observations, flat(self.actions)[:, 0], flat(is_last), self.device)
        rewards, values, log_probs, later, is_here = (
            steps.spread(self.to_torch(flat(each)))
            for each in (self.rewards, self.values, self.log_probs, bootstrap, np.ones_like(is_last))
        )
        ratios = torch.zeros_like(rewards)
        if self._cost:
            constraint = self._prior.constraint(steps.prompts, self._rules)
            ratios = log_ratios(log_probs, self._prior, steps.prompts, steps.actions, constraint).where(is_here, 0)
        rewards -= self._cost * ratios
        returns = lambda_returns(rewards + later, values, self.gamma, self.gae_lambda)
        for kept, new in ((self.rewards, rewards), (self.returns, returns)):
            kept[:, envs] = new[steps.places].view(-1, self.buffer_size).T.numpy(force=True)
        return ratios.sum().item()
