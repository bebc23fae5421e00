"""Mixed incremental cross-entropy REINFORCE (Ranzato et al. 2016)."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from textgym.agents.objectives.base import Objective
from textgym.agents.objectives.reinforce import ValueHead
from textgym.agents.policies.base import Policy, State
from textgym.agents.training.returns import rewards_to_go
from textgym.agents.training.rollout import EnvBatch
from textgym.agents.training.schedules import ShareSchedule, value_at


class Mixer(Objective):
    """Likelihood on the start of the reference, and REINFORCE with a learned baseline on a sampled ending.

    The paper counts the start in words; here it is a share of each reference.
    """

    name: ClassVar[str] = "mixer"
    needs_references: ClassVar[bool] = True

    forced: ShareSchedule = Field(default_factory=lambda: {0.0: 1.0, 1.0: 0.0})
    """The share of the reference that is given. At 1 this is likelihood training, times `likelihood_share`."""
    likelihood_share: float = Field(0.5, ge=0, le=1)

    def make_head(self, policy: Policy) -> nn.Module:
        return ValueHead(policy.words.width, policy.rules.max_length)

    def loss(self, batch: EnvBatch, head: nn.Module) -> Tensor:
        taught, stepper = batch.teacher_forced, batch.stepper
        targets = taught.completions
        given = (targets.lengths * value_at(self.forced, batch.progress)).ceil()[:, None]

        def forced_then_sampled(state: State, rows: Tensor, step: int) -> Tensor:
            reference = targets.ids[rows, min(step, targets.ids.shape[1] - 1)]
            return torch.where(step < given[rows, 0], reference, stepper.sample(state))

        episodes = batch.play(forced_then_sampled)
        said, reading = episodes.completions, batch.policy.read(episodes.prompts, episodes.completions)
        is_given = torch.arange(targets.ids.shape[1], device=given.device) < given
        is_sampled = said.mask & (torch.arange(said.ids.shape[1], device=given.device) >= given)
        values = said.spread(head(reading.features, episodes.rewards, said.mask))
        advantages = (rewards_to_go(episodes.rewards, 1) - values)[is_sampled]

        likelihood = targets.spread(taught.log_probs())[is_given].sum()
        gain = (said.spread(reading.log_probs())[is_sampled] * advantages.detach()).sum()
        share = self.likelihood_share
        return (advantages.square().sum() - share * likelihood - (1 - share) * gain) / batch.usual_words
