"""Scheduled sampling (Bengio et al. 2015)."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from textgym.agents.generation.sampling import decode
from textgym.agents.objectives.likelihood import ChosenLikelihood
from textgym.agents.policies import Distribution
from textgym.agents.training import Need, Rollout, TeacherForced
from textgym.agents.training.schedules import ShareSchedule, value_at


class ScheduledSampling(ChosenLikelihood):
    """The references' likelihood, when some of the words read before each are the policy's own samples."""

    name: ClassVar[str] = "scheduled_sampling"
    needs: ClassVar[set[Need]] = {"targets"}

    own_words: ShareSchedule = Field(default_factory=lambda: {0.0: 0.0, 1.0: 0.25})
    """The chance that a word read is a sample. At 0 this is likelihood training."""

    def prepare(self, rollout: Rollout, head: nn.Module) -> TeacherForced:
        policy, prompts, targets = rollout.policy, rollout.prompts, rollout.targets
        is_own = torch.rand(targets.ids.shape, device=policy.device) < value_at(self.own_words, rollout.progress)

        def mixed(distribution: Distribution, rows: Tensor, step: int) -> Tensor:
            return torch.where(is_own[rows, step], distribution.sample(), targets.ids[rows, step])

        def ends(actions: Tensor, rows: Tensor, step: int) -> Tensor:
            return targets.lengths[rows] == step + 1

        inputs = decode(policy, prompts, policy.constraint(prompts, policy.rules), mixed, ends, targets.ids.shape[1])
        return TeacherForced.of(policy, prompts, targets, inputs)
