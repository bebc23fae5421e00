"""What the decoders that attend to a prompt share: one step serves teacher forcing, sampling and search."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.policies.base import Policy, PolicyConfig, State, before_each, locked_dropout
from textgym.agents.policies.distributions import Distribution
from textgym.agents.policies.layers.adaptive_softmax import AdaptiveSoftmax
from textgym.agents.policies.layers.attention import Attention, Memory
from textgym.agents.policies.layers.linear import WeightCache
from textgym.agents.policies.padded import Padded, Prompts
from textgym.agents.policies.word_layer import Cutoffs, WordLayer
from textgym.text.vocabulary import Vocabulary

INPUT_GAIN = 5  # word vectors that suit the softmax are too faint as an LSTM's input


class AttentiveConfig(PolicyConfig):
    width: int = Field(256, ge=1, le=8192)
    """Of the word vectors and the decoder."""
    cutoffs: Cutoffs = (1000, 5000)
    """Where the adaptive softmax cuts the vocabulary; none gives a full softmax."""
    dropout: float = Field(0.2, ge=0, lt=1)
    """With one mask for all steps; in teacher forcing on references only."""


@dataclass(frozen=True, eq=False)
class AttentiveState(State):
    hidden: Tensor
    cell: Tensor
    attention: Tensor  # (B, S)
    coverage: Tensor  # (B, S), the sum of the attention at earlier steps
    memory: Memory
    """In a search, a prompt's adjacent beams share one row of it."""

    def select(self, rows: Tensor) -> Self:
        prompts, beams = len(self.memory.ids), len(self.hidden) // len(self.memory.ids)
        owners = (rows if rows.dim() == 1 else rows[:, 0]) // beams
        memory = self.memory if rows.dim() == 2 and len(rows) == prompts else self.memory.select(owners)
        own = replace(self, memory=None)  # type: ignore[arg-type]
        return replace(State.select(own, rows), memory=memory)


class AttentivePolicy(Policy):
    config: AttentiveConfig
    words: WordLayer
    attention: Attention
    word_gates: nn.Linear

    def __init__(self, config: AttentiveConfig, vocab: Vocabulary) -> None:
        super().__init__(config, vocab)
        self.words = WordLayer(len(vocab), config.width, config.cutoffs)
        self.rules = self.rules.model_copy(update={"stop_words": ()})

    @abstractmethod
    def encode(self, prompts: Prompts, dropout: float) -> tuple[Memory, Tensor]:
        """The memory, and the decoder's first hidden state."""

    @abstractmethod
    def decode(self, last: AttentiveState, word_gates: Tensor) -> AttentiveState:
        """One step on, given the last word's share of the gates."""

    def embed(self, ids: Tensor) -> Tensor:
        return INPUT_GAIN * self.words.embed(ids)

    def start(self, prompts: Prompts) -> State:
        return self.step(self._encoded(prompts, 0), torch.full_like(prompts.lengths, self.vocab.eos_id))

    def step(self, state: AttentiveState, actions: Tensor) -> State:
        return self.decode(state, self.word_gates(self.embed(actions), state.cache))

    def distribution(self, state: AttentiveState) -> Distribution:
        return AdaptiveSoftmax(state.features, self.words, state.cache, attention=state.attention)

    def forward(self, prompts: Prompts, completions: Padded, *, dropout: bool = False) -> Distribution:
        rate, eos_id = self.config.dropout * dropout, self.vocab.eos_id
        state, steps = self._encoded(prompts, rate), []
        before = functional.pad(completions.filled(eos_id), (1, -1), value=eos_id).T
        vectors = locked_dropout(self.embed(before.flatten()).unflatten(0, before.shape), rate)  # (T, B, H)
        kept = functional.dropout(torch.ones_like(state.hidden), rate)
        for word_gates in self.word_gates(vectors):
            state = self.decode(state, word_gates)
            steps.append(self.distribution(replace(state, features=state.features * kept) if rate else state))
        return before_each(steps, completions)

    def _encoded(self, prompts: Prompts, dropout: float) -> AttentiveState:
        memory, hidden = self.encode(prompts, dropout)
        blank, unseen = torch.zeros_like(hidden), hidden.new_zeros(memory.ids.shape)
        return AttentiveState(blank, hidden, blank, unseen, unseen, memory, cache=prompts.cache or WeightCache())


def normalised(features: Tensor) -> Tensor:
    """In place of a tanh, which keeps logits small for many epochs."""
    return functional.layer_norm(features, features.shape[1:])
