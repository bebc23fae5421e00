"""Mixed incremental cross-entropy REINFORCE (Ranzato et al. 2016)."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from textgym.agents.generation.episodes import Episodes, play
from textgym.agents.objectives.value_head import ValueHead
from textgym.agents.policies import Distribution, Policy
from textgym.agents.training import Objective
from textgym.agents.training.guards import checked
from textgym.agents.training.returns import rewards_to_go
from textgym.agents.training.rollout import Need, Rollout, scored
from textgym.agents.training.schedules import ShareSchedule, value_at


class Mixer(Objective):
    """Likelihood on the start of the reference, and REINFORCE with a learned baseline on a sampled ending.

    The paper counts the start in words; here it is a share of each reference.
    """

    name: ClassVar[str] = "mixer"
    needs: ClassVar[set[Need]] = {"teacher_forced", "envs"}

    forced: ShareSchedule = Field(default_factory=lambda: {0.0: 1.0, 1.0: 0.0})
    """The share of the reference that is given. At 1 this is likelihood training, times `likelihood_share`."""
    likelihood_share: float = Field(0.5, ge=0, le=1)

    def make_head(self, policy: Policy) -> nn.Module:
        return ValueHead(policy)

    def prepare(self, rollout: Rollout, head: nn.Module) -> Episodes:
        targets, given = rollout.targets, self._given(rollout)

        def forced_then_sampled(distribution: Distribution, rows: Tensor, step: int) -> Tensor:
            reference = targets.ids[rows, min(step, targets.ids.shape[1] - 1)]
            return torch.where(step < given[rows, 0], reference, distribution.sample())

        return checked(play(rollout.envs, rollout.policy, rollout.examples, forced_then_sampled))

    def loss(self, rollout: Rollout, head: nn.Module) -> Tensor:
        episodes, forced, given = rollout.prepared[self.name], rollout.teacher_forced, self._given(rollout)
        distribution, log_probs, _ = scored(rollout.policy, episodes)
        is_given = torch.arange(forced.log_probs.shape[1], device=given.device) < given
        is_sampled = episodes.completions.mask & (torch.arange(log_probs.shape[1], device=given.device) >= given)
        advantages = (rewards_to_go(episodes.rewards, 1) - head(distribution.features, episodes))[is_sampled]
        likelihood, gain = forced.log_probs[is_given].sum(), (log_probs[is_sampled] * advantages.detach()).sum()
        share = self.likelihood_share
        total: Tensor = advantages.square().sum() - share * likelihood - (1 - share) * gain
        return total / rollout.usual_words

    def _given(self, rollout: Rollout) -> Tensor:
        """How many words of each reference, (B, 1)."""
        return (rollout.targets.lengths * value_at(self.forced, rollout.progress)).ceil()[:, None]
