"""Likelihood on texts that the reward helps to write: SPG (Ding and Soricut 2017) and ERPO (Tan et al. 2018)."""

from typing import ClassVar, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.generation.episodes import play, text_envs
from textgym.agents.generation.sampling import Choose
from textgym.agents.objectives.likelihood import ChosenLikelihood
from textgym.agents.policies.distributions import Distribution, draw, only
from textgym.agents.training import Need, Rollout, TeacherForced
from textgym.agents.training.guards import check_rewards, checked
from textgym.agents.training.schedules import ShareSchedule, value_at
from textgym.errors import InputError

_TINY = 1e-30


class _Guided(NamedTuple):
    rewards: Tensor  # (B, T)
    log_probs: Tensor  # (B, T), each times its weight in the loss


class RewardGuided(ChosenLikelihood):
    needs: ClassVar[set[Need]] = {"targets", "envs"}

    sharpness: float = Field(20.0, ge=0)
    """The best word's lead in logits over words outside the reference. BLEU's own gains are too small to use."""
    penalty: float = Field(1.0, ge=0)
    """Taken from the gain of saying the last word again, and of ending before the reference does."""

    def write(self, rollout: Rollout, choose: Choose, weights: Tensor) -> _Guided:
        episodes = checked(play(rollout.envs, rollout.policy, rollout.examples, choose, in_step=True))
        log_probs = TeacherForced.of(rollout.policy, rollout.prompts, episodes.completions).log_probs
        return _Guided(episodes.rewards, log_probs * weights[:, : log_probs.shape[1]])

    def gain_logits(self, rollout: Rollout, rows: Tensor, step: int, last: Tensor) -> Tensor:
        """For all words, (rows, V). The env scores the reference's words, and `<unk>` stands for every other."""
        env, vocab, targets = text_envs(rollout.envs), rollout.policy.vocab, rollout.targets
        candidates = functional.pad(targets.filled(vocab.eos_id), (0, 1), value=vocab.eos_id)
        asked = np.column_stack([candidates.numpy(force=True), np.full(len(targets), vocab.unk_id)])
        gains = torch.from_numpy(env.gains(asked)).to(rows.device, torch.float32)[rows]
        check_rewards(dict.fromkeys(env.reward.keys, 0), gains)
        words, others = candidates[rows], gains[:, -1:]
        is_early_end = (words == vocab.eos_id) & (step + 1 < targets.lengths[rows, None])
        is_repeat = (words == last[:, None]) & bool(step)
        gains = gains[:, :-1] - self.penalty * (is_early_end | is_repeat)
        best = gains.amax(1, keepdim=True)
        lead = best - others
        # Where no word leads, ties go to the reference.
        others, lead = torch.where(lead > 0, others, best - 1), torch.where(lead > 0, lead, 1)

        logits = others.repeat(1, len(vocab))
        logits[torch.arange(len(rows)), last] -= self.penalty * bool(step)
        logits.scatter_(1, words, gains).sub_(best).div_(lead.clamp_min(_TINY))
        return logits.mul_(self.sharpness).clamp_min_(-1e30)


class Spg(RewardGuided):
    """The "bang-bang" softmax policy gradient: a word is either the policy's own, and carries no loss, or is drawn
    in proportion to p(word) * exp(its gain in reward), and is learned."""

    name: ClassVar[str] = "spg"

    sharpness: float = Field(10_000.0, ge=0)
    own_words: float = Field(0.5, ge=0, lt=1)
    """The chance of the first kind. At 0, with a reward that only the reference's next word raises, this is
    likelihood training."""

    def prepare(self, rollout: Rollout, head: nn.Module) -> _Guided:
        policy, last = rollout.policy, torch.zeros_like(rollout.targets.lengths)
        is_learned = torch.rand(len(last), policy.rules.max_length, device=policy.device) >= self.own_words

        def choose(distribution: Distribution, rows: Tensor, step: int) -> Tensor:
            bonus = self.gain_logits(rollout, rows, step, last[rows]).masked_fill_(~is_learned[rows, step, None], 0)
            last[rows] = draw(bonus.add_(distribution.log_probs()).softmax(1), None)
            return last[rows]

        return self.write(rollout, choose, is_learned / (1 - self.own_words))


class Erpo(RewardGuided):
    """The interpolation algorithm: each word comes from the policy, the reward or the reference, and all are learned.

    The paper moves the chances when validation stalls; here they follow schedules.
    """

    name: ClassVar[str] = "erpo"

    own_words: ShareSchedule = Field(default_factory=lambda: {0.0: 0.04, 1.0: 0.1})
    reward_words: ShareSchedule = Field(default_factory=lambda: {0.0: 0.0, 1.0: 0.24})
    """With both at 0 this is likelihood training."""

    def prepare(self, rollout: Rollout, head: nn.Module) -> _Guided:
        own, rewarded = (value_at(chance, rollout.progress) for chance in (self.own_words, self.reward_words))
        if own + rewarded > 1:
            raise InputError("erpo: own_words and reward_words must not add up to more than 1.")
        targets, eos_id, longest = rollout.targets, rollout.policy.vocab.eos_id, rollout.policy.rules.max_length
        reference = functional.pad(targets.filled(eos_id), (0, longest), value=eos_id)
        sources, last = torch.rand(longest).tolist(), torch.zeros_like(targets.lengths)  # one draw serves the batch

        def choose(distribution: Distribution, rows: Tensor, step: int) -> Tensor:
            if not step or sources[step] >= own + rewarded:
                last[rows] = reference[rows, step]
            elif sources[step] < own:
                last[rows] = distribution.sample()
            else:
                logits = only(distribution.logits().isfinite(), self.gain_logits(rollout, rows, step, last[rows]))
                last[rows] = draw(logits.softmax(1), None)
            return last[rows]

        return self.write(rollout, choose, torch.ones_like(reference))
