"""Likelihood on texts that the reward helps to write: SPG (Ding and Soricut 2017) and ERPO (Tan et al. 2018)."""

from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.objectives.base import Objective
from textgym.agents.policies.base import State
from textgym.agents.policies.layers.word_chooser import draw
from textgym.agents.policies.padded import Padded
from textgym.agents.training.guards import check_rewards
from textgym.agents.training.rollout import EnvBatch
from textgym.agents.training.schedules import ShareSchedule, value_at
from textgym.errors import InputError

_TINY = 1e-30


class RewardGuided(Objective):
    needs_references: ClassVar[bool] = True

    sharpness: float = Field(20.0, ge=0)
    """The best word's lead in logits over words outside the reference. BLEU's own gains are too small to use."""
    penalty: float = Field(1.0, ge=0)
    """Taken from the gain of saying the last word again, and of ending before the reference does."""

    def gain_logits(self, batch: EnvBatch, targets: Padded, rows: Tensor, step: int, last: Tensor) -> Tensor:
        """For all words, (rows, V). The env scores the reference's words, and `<unk>` stands for every other."""
        vocab = batch.policy.vocab
        candidates = functional.pad(targets.filled(vocab.eos_id), (0, 1), value=vocab.eos_id)
        asked = np.column_stack([candidates.numpy(force=True), np.full(len(targets), vocab.unk_id)])
        gains = torch.from_numpy(batch.task.env.gains(asked)).to(rows.device, torch.float32)[rows]
        check_rewards(dict.fromkeys(batch.task.env.reward.keys, 0), gains)
        words, others = candidates[rows], gains[:, -1:]
        is_early_end = (words == vocab.eos_id) & (step + 1 < targets.lengths[rows, None])
        is_repeat = (words == last[:, None]) & bool(step)
        gains = gains[:, :-1] - self.penalty * (is_early_end | is_repeat)
        best = gains.amax(1, keepdim=True)
        lead = best - others
        others, lead = (
            torch.where(lead > 0, others, best - 1),
            torch.where(lead > 0, lead, 1),
        )  # with none, ties go to the reference

        logits = others.repeat(1, len(vocab))
        logits[torch.arange(len(rows)), last] -= self.penalty * bool(step)
        logits = (
            logits.scatter_(1, words, gains)
            .sub_(best)
            .div_(lead.clamp_min(_TINY))
            .mul_(self.sharpness)
            .clamp_min_(-1e30)
        )
        return logits.masked_fill_(batch.task.is_banned.to(rows.device), -torch.inf)


class Spg(RewardGuided):
    """The "bang-bang" softmax policy gradient: a word is either the policy's own, and carries no loss, or is drawn
    in proportion to p(word) * exp(its gain in reward), and is learned."""

    name: ClassVar[str] = "spg"

    sharpness: float = Field(10_000.0, ge=0)
    own_words: float = Field(0.5, ge=0, lt=1)
    """The chance of the first kind. At 0, with a reward that only the reference's next word raises, this is
    likelihood training."""

    def loss(self, batch: EnvBatch, head: nn.Module) -> Tensor:
        prompts, targets, stepper = batch.shown_prompts(), batch.targets(), batch.stepper
        is_learned = torch.rand(len(targets), batch.policy.rules.max_length, device=stepper.device) >= self.own_words
        last = torch.zeros_like(targets.lengths)

        def choose(state: State, rows: Tensor, step: int) -> Tensor:
            bonus = self.gain_logits(batch, targets, rows, step, last[rows]).masked_fill_(
                ~is_learned[rows, step, None], 0
            )
            last[rows] = draw(bonus.add_(stepper.log_probs(state)).softmax(1), None)
            return last[rows]

        said = batch.play(choose).completions
        log_probs = batch.policy.log_probs(prompts, said, dropout=True)
        return -(log_probs * is_learned[:, : said.ids.shape[1]]).sum() / batch.usual_words / (1 - self.own_words)


class Erpo(RewardGuided):
    """The interpolation algorithm: each word comes from the policy, the reward or the reference, and all are learned.

    The paper moves the chances when validation stalls; here they follow schedules.
    """

    name: ClassVar[str] = "erpo"

    own_words: ShareSchedule = Field(default_factory=lambda: {0.0: 0.04, 1.0: 0.1})
    reward_words: ShareSchedule = Field(default_factory=lambda: {0.0: 0.0, 1.0: 0.24})
    """With both at 0 this is likelihood training."""

    def loss(self, batch: EnvBatch, head: nn.Module) -> Tensor:
        prompts, targets, stepper = batch.shown_prompts(), batch.targets(), batch.stepper
        own, rewarded = (value_at(chance, batch.progress) for chance in (self.own_words, self.reward_words))
        if own + rewarded > 1:
            raise InputError("erpo: own_words and reward_words must not add up to more than 1.")
        eos_id, longest = batch.policy.vocab.eos_id, batch.policy.rules.max_length
        reference = functional.pad(targets.filled(eos_id), (0, longest), value=eos_id)
        sources, last = torch.rand(longest).tolist(), torch.zeros_like(targets.lengths)  # one draw serves the batch

        def choose(state: State, rows: Tensor, step: int) -> Tensor:
            if not step or sources[step] >= own + rewarded:
                last[rows] = reference[rows, step]
            elif sources[step] < own:
                last[rows] = stepper.sample(state)
            else:
                last[rows] = draw(self.gain_logits(batch, targets, rows, step, last[rows]).softmax(1), None)
            return last[rows]

        said = batch.play(choose).completions
        return -batch.policy.read(prompts, said, dropout=True).log_probs().sum() / batch.usual_words
