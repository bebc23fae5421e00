"""Self-critical sequence training (Rennie et al. 2017)."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from textgym.agents.training import Need, Objective, Rollout
from textgym.agents.training.returns import mean_baseline, policy_gradient_loss, rewards_to_go


class SelfCriticalObjective(Objective):
    """Each word's advantage is the sample's reward less that of the greedy output for the same example."""

    name: ClassVar[str] = "self_critical"
    needs: ClassVar[set[Need]] = {"samples", "greedy"}

    centred: bool = False
    """Also subtract the other episodes' mean margin. Samples mostly lose to the greedy output, which is only noise."""

    def loss(self, rollout: Rollout, head: nn.Module) -> Tensor:
        samples = rollout.samples
        margin = samples.rewards.sum(1, keepdim=True) - rollout.greedy.rewards.sum(1, keepdim=True)
        if self.centred:
            margin = margin - mean_baseline(margin, torch.ones_like(margin))
        advantages = margin + rewards_to_go(samples.bonuses, discount=1)
        return policy_gradient_loss(samples.log_probs, advantages, samples.completions.mask)
