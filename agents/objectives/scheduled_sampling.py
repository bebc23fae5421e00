"""Scheduled sampling (Bengio et al. 2015)."""

from dataclasses import replace
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from textgym.agents.generation.decoding import Guided, unroll
from textgym.agents.objectives.base import Objective
from textgym.agents.policies.base import State
from textgym.agents.training.rollout import EnvBatch
from textgym.agents.training.schedules import ShareSchedule, value_at


class ScheduledSampling(Objective):
    """The references' likelihood, when some of the words read before each are the policy's own samples."""

    name: ClassVar[str] = "scheduled_sampling"
    acts: ClassVar[bool] = False

    own_words: ShareSchedule = Field(default_factory=lambda: {0.0: 0.0, 1.0: 0.25})
    """The chance that a word read is a sample. At 0 this is likelihood training."""

    def loss(self, batch: EnvBatch, head: nn.Module) -> Tensor:
        prompts, targets, stepper = batch.shown_prompts(), batch.targets(), batch.stepper
        is_own = torch.rand(targets.ids.shape, device=stepper.device) < value_at(self.own_words, batch.progress)

        def mixed(state: State, rows: Tensor, step: int) -> Tensor:
            return torch.where(is_own[rows, step], stepper.sample(state), targets.ids[rows, step])

        guided = Guided(mixed, len(targets), stepper.device)
        ends = guided.watching(lambda _: targets.lengths[guided.rows] == guided.step + 1)
        inputs = unroll(stepper, prompts, guided, ends, targets.ids.shape[1])
        reading = replace(batch.policy.read(prompts, inputs, dropout=True), completions=targets)
        return -reading.log_probs().sum() / batch.usual_words
