"""The pointer-generator (See et al. 2017): p(w) = g * p_vocabulary(w) + (1 - g) * the attention on w in the prompt."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.policies.attentive import AttentiveReading, AttentiveStepper, Memory
from textgym.agents.policies.base import State, Stepper
from textgym.agents.policies.layers.attention import AttentionKind
from textgym.agents.policies.layers.selector import Selector
from textgym.agents.policies.layers.word_chooser import draw
from textgym.agents.policies.layers.word_layer import BANNED_LOGIT
from textgym.agents.policies.padded import Padded
from textgym.agents.policies.seq2seq import Seq2SeqConfig, Seq2SeqPolicy
from textgym.agents.policies.tape import Tape
from textgym.errors import InputError
from textgym.text.vocabulary import Vocabulary

_TINY = 1e-30  # in place of a probability of 0, whose logarithm has no gradient


class PointerConfig(Seq2SeqConfig):
    name: Literal["pointer"] = "pointer"
    attention: AttentionKind = "additive"
    coverage: bool = True
    selector: bool = False
    """Add a content selector, which the `selection` objective trains."""

    def build(self, vocab: Vocabulary) -> PointerPolicy:
        return PointerPolicy(self, vocab)


class PointerPolicy(Seq2SeqPolicy):
    """A prompt's unknown words are shown as copy slots, which are actions too, so every word in it can be said."""

    def __init__(self, config: PointerConfig, vocab: Vocabulary) -> None:
        if vocab.source:
            raise InputError("A pointer copies the prompt's words, so it needs shared_vocabulary=true.")
        super().__init__(config, vocab)
        self.switch = nn.Linear(2 * config.width, 1)
        self.selector = Selector(len(vocab)) if config.selector else None

    def encode(self, prompts: Padded, dropout: float) -> tuple[Memory, Tensor]:
        """Attention is also copying, so a banned word gets none, nor does the `<eos>` after a prompt's words."""
        memory, hidden = super().encode(prompts, dropout)
        banned = memory.ids.new_tensor(self.vocab.ids_saying(self.rules.banned))
        shut = (memory.barrier < 0) | torch.isin(memory.ids, banned)
        shut.scatter_(1, prompts.lengths[:, None], (~shut).sum(1, keepdim=True) > 1)  # unless it is all that is left
        return memory._replace(barrier=shut.to(hidden.dtype) * BANNED_LOGIT), hidden

    def generating(self, features: Tensor, hidden: Tensor) -> Tensor:
        """The logit of g, (B,)."""
        return (torch.cat([features, hidden], 1) * self.switch.weight).sum(1) + self.switch.bias

    def stepper(self) -> Stepper:
        return _PointerStepper(self)

    def read(self, prompts: Padded, completions: Padded, *, dropout: bool = False) -> AttentiveReading:
        reading = super().read(prompts, completions, dropout=dropout)
        generating = self.generating(reading.features, reading.at_words("hidden"))
        sources = reading.memory.ids.repeat_interleave(completions.lengths, 0)
        return _PointerReading(**vars(reading), generating=generating, sources=sources)


def _mixture(logits: Tensor, generating: Tensor, attention: Tensor, sources: Tensor) -> Tensor:
    """The whole distribution, (B, V)."""
    share = generating.sigmoid()[:, None]
    probs = logits.softmax(1) * share.to(logits.dtype)
    return probs.scatter_add_(1, sources, ((1 - share) * attention).to(probs.dtype))


@dataclass
class _PointerReading(AttentiveReading):
    generating: Tensor  # (N,)
    sources: Tensor  # (N, S)

    def log_probs(self, tape: Tape | None = None) -> Tensor:
        pointed = (self.at_words("attention") * (self.sources == self.completions.flat[:, None])).sum(1)
        return torch.logaddexp(
            functional.logsigmoid(self.generating) + super().log_probs(),
            functional.logsigmoid(-self.generating) + (pointed + _TINY).log(),
        )

    def logits(self) -> Tensor:
        return (_mixture(super().logits(), self.generating, self.at_words("attention"), self.sources) + _TINY).log()


class _PointerStepper(AttentiveStepper):
    _policy: PointerPolicy
    _is_selected: Callable[[Padded], Tensor] | None = None

    def copy_only(self, selector: Callable[[Padded], Tensor], threshold: float) -> None:
        self._is_selected = lambda prompts: (selector(prompts).sigmoid() > threshold) & prompts.mask

    def begin(self, prompts: Padded) -> State:
        """The memory's id of a word that may not be copied is inverted. If none is selected, all may be."""
        *state, ids = super().begin(prompts)
        if self._is_selected:
            selected = functional.pad(self._is_selected(prompts), (0, 1))
            ids = torch.where(selected | ~selected.any(1, keepdim=True), ids, ~ids)
        return *state, ids

    def log_probs(self, state: State) -> Tensor:
        return _mixture(self.words.log_probs(state[0]), *self._pointing(state)).log_()

    def sample(self, state: State, generator: torch.Generator | None = None, tape: Tape | None = None) -> Tensor:
        generating, attention, sources = self._pointing(state)
        copied = sources.gather(1, draw(attention, generator)[:, None])[:, 0]
        generates = torch.bernoulli(generating.sigmoid(), generator=generator).bool()
        return torch.where(generates, super().sample(state, generator), copied)

    def most_likely(self, state: State) -> Tensor:
        return _mixture(self.words.log_probs(state[0]), *self._pointing(state)).argmax(1)

    def _pointing(self, state: State) -> tuple[Tensor, Tensor, Tensor]:
        progress, memory = self.parts(state)
        sources = memory.ids.repeat_interleave(len(progress.hidden) // len(memory.ids), 0)
        attention = progress.attention
        if self._is_selected:
            attention = functional.normalize((attention + _TINY) * (sources >= 0), p=1, eps=_TINY)
        return self._policy.generating(progress.features, progress.hidden), attention, sources.clamp_min(0)
