"""RL Tuner (Jaques et al. 2017): Q-learning on the reward plus the prior's log-probability."""

from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.distributed import masked_mean
from textgym.agents.objectives.value_head import ValueHead
from textgym.agents.policies import Policy
from textgym.agents.training import Need, Objective, Rollout


class QLearning(Objective):
    """(Q(s, a) - scale * r - log prior(a | s) - discount * next value)^2, with Q(s, a) = V(s) + log p(a | s).

    So Q starts as the prior's log-probabilities, and the policy is its softmax. Each batch is used once and is
    fresh, so there is no replay memory, and the target comes from the present weights. Any KL penalty
    and entropy bonus are part of r.
    """

    name: ClassVar[str] = "q_learning"
    needs: ClassVar[set[Need]] = {"samples", "log_ratios"}

    variant: Literal["q", "psi"] = "psi"
    """The next value is the maximum of Q, or its log-sum-exp. With no reward, `psi` leaves the prior as it is."""
    scale: float = Field(1.0, ge=0)
    """Of the reward; the higher, the less the prior counts."""
    discount: float = Field(0.5, ge=0, le=1)

    def return_discount(self) -> float:
        return self.discount

    def make_head(self, policy: Policy) -> nn.Module:
        head = ValueHead(policy)
        for weight in head.layers[-1].parameters():
            nn.init.zeros_(weight)
        return head

    def loss(self, rollout: Rollout, head: nn.Module) -> Tensor:
        samples, actions = rollout.samples, rollout.samples.completions
        values = head(samples.distribution.features, samples)
        with torch.no_grad():
            best = actions.spread(samples.distribution.log_probs().amax(1)) if self.variant == "q" else 0
            next_values = functional.pad((values + best)[:, 1:], (0, 1))
        prior_log_probs = samples.old_log_probs - rollout.log_ratios
        targets = self.scale * (samples.rewards + samples.bonuses) + prior_log_probs + self.discount * next_values
        return masked_mean((values + samples.log_probs - targets).square(), actions.mask)
