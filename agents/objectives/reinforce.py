"""REINFORCE with a baseline."""

from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from textgym.agents.distributed import masked_mean
from textgym.agents.objectives.value_head import ValueHead
from textgym.agents.policies import Policy
from textgym.agents.training import Objective, Rollout
from textgym.agents.training.returns import (
    lambda_returns,
    leave_one_out_baseline,
    mean_baseline,
    policy_gradient_loss,
    rewards_to_go,
)


class ReinforceObjective(Objective):
    """The rules paper's update: sum_t discount^t * (G_t - b_t) * grad log p(a_t)."""

    name: ClassVar[str] = "reinforce"

    baseline: Literal["none", "mean", "leave_one_out", "value"] = "value"
    discount: float = Field(1.0, ge=0, le=1)
    discount_steps: bool = True
    """Keep the factor discount^t. Most code drops it, so that late words learn as fast as early ones."""
    trace: float = Field(1.0, ge=0, le=1)
    """GAE's lambda, for the value baseline. Below 1, values stand in for later rewards: less noise, some bias."""

    def fewest_samples_per_prompt(self) -> int:
        return 2 if self.baseline == "leave_one_out" else 1

    def return_discount(self) -> float:
        return self.discount

    def make_head(self, policy: Policy) -> nn.Module:
        return ValueHead(policy) if self.baseline == "value" else nn.Identity()

    def loss(self, rollout: Rollout, head: nn.Module) -> Tensor:
        samples = rollout.samples
        mask, rewards = samples.completions.mask, samples.rewards + samples.bonuses
        returns = rewards_to_go(rewards, self.discount)
        baseline, value_loss = torch.zeros_like(returns), returns.new_zeros(())
        if self.baseline == "mean":
            baseline = mean_baseline(returns, mask)
        elif self.baseline == "leave_one_out":
            baseline = leave_one_out_baseline(returns, mask, rollout.samples_per_prompt)
        elif self.baseline == "value":
            baseline = head(samples.distribution.features, samples)
            returns = lambda_returns(rewards, baseline.detach(), self.discount, self.trace)
            value_loss = masked_mean((baseline - returns).square(), mask)
        advantages = returns - baseline
        if self.discount_steps:
            advantages = advantages * self.discount ** torch.arange(mask.shape[1], device=mask.device)
        return policy_gradient_loss(samples.log_probs, advantages, mask) + value_loss
