"""Reward-augmented maximum likelihood (Norouzi et al. 2016)."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from textgym.agents.objectives.base import Objective
from textgym.agents.policies.layers.word_chooser import draw
from textgym.agents.policies.padded import Padded
from textgym.agents.training.rollout import EnvBatch


class Raml(Objective):
    """The likelihood of the reference or a corruption of it, drawn in proportion to exp(reward / temperature).

    Drawing one candidate has the mean gradient of weighing them all, for the cost of reading one.
    """

    name: ClassVar[str] = "raml"
    acts: ClassVar[bool] = False

    temperature: float = Field(0.4, gt=0)
    """Near 0 this is likelihood training."""
    candidates: int = Field(10, ge=1, le=1000)
    """The reference among them."""
    longest_span: int = Field(4, ge=1)

    def loss(self, batch: EnvBatch, head: nn.Module) -> Tensor:
        prompts, targets = batch.shown_prompts(), batch.targets()
        words = batch.task.ordinary_words.to(targets.ids.device)
        texts = [targets.ids, *(corrupted(targets, words, self.longest_span) for _ in range(self.candidates - 1))]
        rewards = torch.stack([batch.returns_of(Padded(ids, targets.lengths)) for ids in texts], 1)  # (B, K)
        drawn = draw((rewards / self.temperature).softmax(1), None)
        chosen = Padded(torch.stack(texts)[drawn, torch.arange(len(drawn))], targets.lengths)
        return -batch.policy.read(prompts, chosen, dropout=True).log_probs().sum() / batch.usual_words


def corrupted(texts: Padded, words: Tensor, longest: int) -> Tensor:
    """With a span of 1 to `longest` actions, short of the one that ends the text, overwritten by any of the words."""
    room, device = (texts.lengths - 1)[:, None], texts.ids.device
    sizes = (torch.rand(room.shape, device=device) * room.clamp_max(longest)).long().add(1).minimum(room)
    starts = (torch.rand(room.shape, device=device) * (room - sizes + 1)).long()
    places = torch.arange(texts.ids.shape[1], device=device)
    noise = words[torch.randint(len(words), texts.ids.shape, device=device)]
    return torch.where((places >= starts) & (places < starts + sizes), noise, texts.ids)
