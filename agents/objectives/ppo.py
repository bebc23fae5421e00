"""Proximal policy optimisation (Schulman et al. 2017), and its group-relative form (Shao et al. 2024)."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from textgym.agents.distributed import masked_mean, whitened
from textgym.agents.objectives.value_head import ValueHead
from textgym.agents.policies import Policy
from textgym.agents.training import Objective, Rollout, Samples
from textgym.agents.training.returns import group_advantages, lambda_returns


def clipped_loss(log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor, mask: Tensor, clip: float) -> Tensor:
    """The episodes' mean of -sum_t min(ratio_t * A_t, clip(ratio_t) * A_t)."""
    ratios = (log_probs - old_log_probs).exp()
    gains = torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages)
    return -(gains * mask).sum(1).mean()


class ClippedObjective(Objective):
    clip_range: float = Field(0.2, gt=0)
    """How far a word's probability may move, as a share of what it was when sampled, and still be pushed."""
    passes: int = Field(2, ge=1, le=100)
    """Gradient steps on each batch of episodes."""

    def steps_per_batch(self) -> int:
        return self.passes

    def clipped(self, samples: Samples, advantages: Tensor) -> Tensor:
        mask = samples.completions.mask
        return clipped_loss(samples.log_probs, samples.old_log_probs, advantages, mask, self.clip_range)


class PpoObjective(ClippedObjective):
    """The clipped loss, with whitened GAE advantages from a value head."""

    name: ClassVar[str] = "ppo"

    discount: float = Field(1.0, ge=0, le=1)
    trace: float = Field(0.95, ge=0, le=1)
    """GAE's lambda."""

    def return_discount(self) -> float:
        return self.discount

    def make_head(self, policy: Policy) -> nn.Module:
        return ValueHead(policy)

    @torch.no_grad()
    def prepare(self, rollout: Rollout, head: nn.Module) -> tuple[Tensor, Tensor]:
        """The returns and the advantages, which stay the same on every pass."""
        samples = rollout.samples
        values = head(samples.distribution.features, samples)
        returns = lambda_returns(samples.rewards + samples.bonuses, values, self.discount, self.trace)
        return returns, whitened(returns - values, samples.completions.mask)

    def loss(self, rollout: Rollout, head: nn.Module) -> Tensor:
        samples, (returns, advantages) = rollout.samples, rollout.prepared[self.name]
        errors = head(samples.distribution.features, samples) - returns
        return self.clipped(samples, advantages) + masked_mean(errors.square(), samples.completions.mask)


class GrpoObjective(ClippedObjective):
    """The clipped loss, in which all of an episode's words have its advantage over its prompt's other samples.

    Unlike the paper's, the KL penalty is part of the return, and a sum over words is not divided by their number,
    which would favour long bad answers (Liu et al. 2025).
    """

    name: ClassVar[str] = "grpo"

    passes: int = Field(1, ge=1, le=100)
    scaled: bool = True
    """Divide by the deviation of the prompt's returns."""

    def fewest_samples_per_prompt(self) -> int:
        return 2

    def loss(self, rollout: Rollout, head: nn.Module) -> Tensor:
        returns = (rollout.samples.rewards + rollout.samples.bonuses).sum(1)
        return self.clipped(
            rollout.samples, group_advantages(returns, rollout.samples_per_prompt, self.scaled)[:, None]
        )
