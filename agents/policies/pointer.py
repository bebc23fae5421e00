"""The pointer-generator (See et al. 2017): p(w) = g * p_vocabulary(w) + (1 - g) * the attention on w in the prompt."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.policies.attentive import AttentiveState
from textgym.agents.policies.distributions import Distribution, draw, only
from textgym.agents.policies.layers.attention import AttentionKind, Memory
from textgym.agents.policies.layers.selector import Selector
from textgym.agents.policies.padded import Prompts
from textgym.agents.policies.seq2seq import Seq2SeqConfig, Seq2SeqPolicy
from textgym.errors import InputError
from textgym.settings import Words
from textgym.text.vocabulary import Vocabulary

_TINY = 1e-30  # in place of a probability of 0, whose logarithm has no gradient


class PointerConfig(Seq2SeqConfig):
    name: Literal["pointer"] = "pointer"
    attention: AttentionKind = "additive"
    coverage: bool = True
    selector: bool = False
    """Add a content selector, which the `selection` objective trains."""
    unattended: Words = ()
    """Words of the prompt that get no attention."""

    def build(self, vocab: Vocabulary) -> PointerPolicy:
        return PointerPolicy(self, vocab)


class PointerPolicy(Seq2SeqPolicy):
    """A prompt's unknown words are shown as copy slots, which are actions too, so every word in it can be said."""

    config: PointerConfig

    def __init__(self, config: PointerConfig, vocab: Vocabulary) -> None:
        if vocab.source:
            raise InputError("A pointer copies the prompt's words, so it needs shared_vocabulary=true.")
        super().__init__(config, vocab)
        self.switch = nn.Linear(2 * config.width, 1)
        self.selector = Selector(len(vocab)) if config.selector else None

    def encode(self, prompts: Prompts, dropout: float) -> tuple[Memory, Tensor]:
        """Attention is also copying, so the `<eos>` after a prompt's words gets none."""
        memory, hidden = super().encode(prompts, dropout)
        unattended = memory.ids.new_tensor(self.vocab.ids_saying(self.config.unattended))
        mask = memory.mask & ~torch.isin(memory.ids, unattended)
        mask.scatter_(1, prompts.lengths[:, None], mask.sum(1, keepdim=True) <= 1)  # unless it is all that is left
        copyable = None
        if prompts.copyable is not None:  # if none of a prompt's words is selected, all may be copied
            copyable = functional.pad(prompts.copyable, (0, 1)) | ~prompts.copyable.any(1, keepdim=True)
        return replace(memory, mask=mask, copyable=copyable), hidden

    def distribution(self, state: AttentiveState) -> Distribution:
        memory, copying = state.memory, state.attention
        beams = len(copying) // len(memory.ids)
        if memory.copyable is not None:
            selected = (copying + _TINY) * memory.copyable.repeat_interleave(beams, 0)
            copying = functional.normalize(selected, p=1, eps=_TINY)
        gate = (torch.cat([state.features, state.hidden], 1) * self.switch.weight).sum(1) + self.switch.bias
        words, sources = self.words.distribution(state.features, state.cache), memory.ids.repeat_interleave(beams, 0)
        return Mixture(state.features, words, gate, copying, sources, attention=state.attention)


@dataclass(frozen=True, eq=False)
class Mixture(Distribution):
    words: Distribution
    gate: Tensor  # (N,): the logit of g
    copying: Tensor  # (N, S): each place's chance, if a word is copied
    sources: Tensor  # (N, S): the word at each place
    allowed: Tensor | None = None
    unmasked: Mixture | None = None

    def logits(self) -> Tensor:
        share, logits = self.gate.sigmoid()[:, None], self.words.logits()
        probs = logits.softmax(1) * share.to(logits.dtype)
        logits = (probs.scatter_add_(1, self.sources, ((1 - share) * self.copying).to(probs.dtype)) + _TINY).log()
        return logits if self.allowed is None else only(self.allowed, logits)

    def log_probs(self) -> Tensor:
        return self.logits()

    def log_prob(self, actions: Tensor) -> Tensor:
        copied = (self.copying * (self.sources == actions[:, None])).sum(1)
        return torch.logaddexp(
            functional.logsigmoid(self.gate) + self.words.log_prob(actions),
            functional.logsigmoid(-self.gate) + (copied + _TINY).log(),
        )

    def sample(self, generator: torch.Generator | None = None) -> Tensor:
        copied = self.sources.gather(1, draw(self.copying, generator)[:, None])[:, 0]
        generates = torch.bernoulli(self.gate.sigmoid(), generator=generator).bool()
        return torch.where(generates, self.words.sample(generator), copied)

    def _masked(self, allowed: Tensor) -> Distribution:
        """Each of the two parts is renormalised, and its odds are scaled by the share of it that is allowed."""
        if self.unmasked and self.allowed is not None:
            return self.unmasked.masked(allowed & self.allowed)
        words, probe = self.words.masked(allowed), allowed.int().argmax(-1).expand(len(self.gate))
        log_word_share = self.words.log_prob(probe) - words.log_prob(probe)  # the same at any allowed word
        copying = self.copying * allowed.expand(len(self.gate), -1).gather(1, self.sources)
        copy_share = copying.sum(1).clamp_min(_TINY)
        gate = torch.where(copy_share > _TINY, self.gate + log_word_share - copy_share.log(), 1e4)
        return replace(
            self, words=words, gate=gate, copying=copying / copy_share[:, None], allowed=allowed, unmasked=self
        )
