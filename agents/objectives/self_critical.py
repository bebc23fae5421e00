"""Self-critical sequence training (Rennie et al. 2017)."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from textgym.agents.objectives.base import Objective
from textgym.agents.training.returns import mean_baseline, policy_gradient_loss, rewards_to_go
from textgym.agents.training.rollout import EnvBatch


class SelfCriticalObjective(Objective):
    """Each word's advantage is the sample's reward less that of the greedy output for the same example."""

    name: ClassVar[str] = "self_critical"

    centred: bool = False
    """Also subtract the other episodes' mean margin. Samples mostly lose to the greedy output, which is only noise."""

    def loss(self, batch: EnvBatch, head: nn.Module) -> Tensor:
        margin = batch.sampled.rewards.sum(1, keepdim=True) - batch.greedy.rewards.sum(1, keepdim=True)
        if self.centred:
            margin = margin - mean_baseline(margin, torch.ones_like(margin))
        advantages = margin + rewards_to_go(batch.bonuses, discount=1)
        return policy_gradient_loss(batch.log_probs, advantages, batch.sampled.completions.mask)
