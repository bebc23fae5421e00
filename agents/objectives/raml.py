"""Reward-augmented maximum likelihood (Norouzi et al. 2016)."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from textgym.agents.generation.episodes import text_envs
from textgym.agents.objectives.likelihood import ChosenLikelihood
from textgym.agents.policies import Padded
from textgym.agents.policies.distributions import draw
from textgym.agents.training import Need, Rollout, TeacherForced
from textgym.agents.training.guards import check_rewards
from textgym.envs.recorder import replay


class Raml(ChosenLikelihood):
    """The likelihood of the reference or a corruption of it, drawn in proportion to exp(reward / temperature).

    Drawing one candidate has the mean gradient of weighing them all, for the cost of reading one.
    """

    name: ClassVar[str] = "raml"
    needs: ClassVar[set[Need]] = {"targets", "envs"}

    temperature: float = Field(0.4, gt=0)
    """Near 0 this is likelihood training."""
    candidates: int = Field(10, ge=1, le=1000)
    """The reference among them."""
    longest_span: int = Field(4, ge=1)

    def prepare(self, rollout: Rollout, head: nn.Module) -> TeacherForced:
        targets, words = rollout.targets, _ordinary_words(rollout)
        texts = [targets.ids, *(corrupted(targets, words, self.longest_span) for _ in range(self.candidates - 1))]
        rewards = torch.stack([_returns(rollout, Padded(ids, targets.lengths)) for ids in texts], 1)  # (B, K)
        drawn = draw((rewards / self.temperature).softmax(1), None)
        chosen = Padded(torch.stack(texts)[drawn, torch.arange(len(drawn))], targets.lengths)
        return TeacherForced.of(rollout.policy, rollout.prompts, chosen)


def _returns(rollout: Rollout, texts: Padded) -> Tensor:
    """What the env pays for saying these, (B,)."""
    rollout.envs.reset(options={"examples": rollout.examples})
    recorder = replay(rollout.envs, texts.filled(rollout.policy.vocab.eos_id).numpy(force=True))
    check_rewards(recorder.terms, rewards := recorder.rewards())
    return torch.tensor(rewards.sum(1), dtype=torch.float32, device=texts.ids.device)


def _ordinary_words(rollout: Rollout) -> Tensor:
    """The actions that are not banned, special or an ending."""
    vocab, rules = rollout.policy.vocab, rollout.policy.rules
    is_ordinary = torch.tensor(text_envs(rollout.envs).unbanned, device=rollout.policy.device)
    is_ordinary[[vocab.unk_id, *vocab.endings(rules.stop_words), *vocab.ids_saying(rules.banned)]] = False
    is_ordinary[vocab.first_copy_id :] &= not vocab.actions_are_words
    return is_ordinary.nonzero()[:, 0]


def corrupted(texts: Padded, words: Tensor, longest: int) -> Tensor:
    """With a span of 1 to `longest` actions, short of the one that ends the text, overwritten by any of the words."""
    room, device = (texts.lengths - 1)[:, None], texts.ids.device
    sizes = (torch.rand(room.shape, device=device) * room.clamp_max(longest)).long().add(1).minimum(room)
    starts = (torch.rand(room.shape, device=device) * (room - sizes + 1)).long()
    places = torch.arange(texts.ids.shape[1], device=device)
    noise = words[torch.randint(len(words), texts.ids.shape, device=device)]
    return torch.where((places >= starts) & (places < starts + sizes), noise, texts.ids)
