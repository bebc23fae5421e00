"""What the decoders that attend to a prompt share: one step serves teacher forcing, sampling and search."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.policies.base import Policy, PolicyConfig, State, Stepper, WordReading, WordStepper, locked_dropout
from textgym.agents.policies.layers.attention import Attention, Scores
from textgym.agents.policies.layers.linear import FrozenLinear
from textgym.agents.policies.layers.recurring import recurring
from textgym.agents.policies.layers.word_layer import Cutoffs, WordLayer
from textgym.agents.policies.padded import Padded, Prompts
from textgym.text.vocabulary import Vocabulary

INPUT_GAIN = 5  # word vectors that suit the softmax are too faint as an LSTM's input


class AttentiveConfig(PolicyConfig):
    width: int = Field(256, ge=1, le=8192)
    """Of the word vectors and the decoder."""
    cutoffs: Cutoffs = (1000, 5000)
    """Where the adaptive softmax cuts the vocabulary; none gives a full softmax."""
    dropout: float = Field(0.2, ge=0, lt=1)
    """With one mask for all steps; in teacher forcing on references only."""


class Memory(NamedTuple):
    """A prompt's S places, encoded."""

    keys: Tensor  # (B, S, K)
    values: Tensor  # (B, S, H)
    barrier: Tensor  # (B, S): 0, or so low that the place gets no attention
    ids: Tensor  # (B, S)


class Progress(NamedTuple):
    """The decoder after a step."""

    features: Tensor  # (B, H)
    hidden: Tensor
    cell: Tensor
    attention: Tensor  # (B, S)
    coverage: Tensor  # (B, S), the sum of the attention at earlier steps


Look = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""From the hidden state and the coverage, to the attention and the values' mean under it."""
Step = Callable[[Tensor, Progress, Look], Progress]
"""From the last word's share of the gates, one step on."""


@dataclass
class AttentiveReading(WordReading):
    steps: list[Progress]
    memory: Memory

    def at_words(self, part: str) -> Tensor:
        """A part of the decoder's progress before each word, (N, ...)."""
        return _real_rows(torch.stack([getattr(progress, part) for progress in self.steps], 1), self.completions)

    def repeated_attention(self) -> Tensor:
        return torch.minimum(self.at_words("attention"), self.at_words("coverage")).sum(1)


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
    def encode(self, prompts: Padded, dropout: float) -> tuple[Memory, Tensor]:
        """The memory, and the decoder's first hidden state."""

    @abstractmethod
    def make_step(self) -> Step:
        """The decoder's step, with the present weights."""

    def stepper(self) -> Stepper:
        return AttentiveStepper(self)

    def embed(self, ids: Tensor) -> Tensor:
        return INPUT_GAIN * self.words.embed(ids)

    def encoded(self, prompts: Prompts) -> Prompts:
        memory, hidden = self.encode(prompts, 0)
        return replace(prompts, encoded_by=self, encoding=(*memory, hidden))

    def start(self, prompts: Padded, dropout: float = 0) -> tuple[Progress, Memory]:
        if isinstance(prompts, Prompts) and prompts.encoded_by is self and not dropout:
            memory, hidden = Memory(*prompts.encoding[:-1]), prompts.encoding[-1]
        else:
            memory, hidden = self.encode(prompts, dropout)
        blank, unseen = torch.zeros_like(hidden), torch.zeros_like(memory.barrier)
        return Progress(blank, hidden, blank, unseen, unseen), memory

    def read(self, prompts: Padded, completions: Padded, *, dropout: bool = False) -> AttentiveReading:
        rate, eos_id = self.config.dropout * dropout, self.vocab.eos_id
        progress, memory = self.start(prompts, rate)
        before = functional.pad(completions.filled(eos_id), (1, -1), value=eos_id).T
        vectors = locked_dropout(self.embed(before.flatten()).unflatten(0, before.shape), rate)  # (T, B, H)
        step, look, steps = self.make_step(), _looking(self.attention.scorer(), memory), []
        for gates in self.word_gates(vectors).to(vectors.dtype):
            steps.append(progress := step(gates, progress, look))
        features = locked_dropout(torch.stack([each.features for each in steps]), rate).transpose(0, 1)
        return AttentiveReading(completions, _real_rows(features, completions), self.words, steps, memory)


class AttentiveStepper(WordStepper):
    per_prompt = len(Memory._fields)

    @torch.no_grad()
    def __init__(self, policy: AttentivePolicy) -> None:
        super().__init__(policy.words)
        self._policy, self._step, self._scorer = policy, policy.make_step(), policy.attention.scorer()
        self._word_gates = FrozenLinear(policy.word_gates.weight, policy.word_gates.bias)

    def begin(self, prompts: Padded) -> State:
        progress, memory = self._policy.start(prompts)
        return self.advance((*progress, *memory), torch.full_like(prompts.lengths, self._policy.vocab.eos_id))

    def advance(self, state: State, ids: Tensor) -> State:
        progress, memory = self.parts(state)
        gates = self._word_gates(INPUT_GAIN * self.words.embed(ids))
        return (*self._step(gates, progress, _looking(self._scorer, memory)), *memory)

    def coverage(self, state: State) -> Tensor:
        progress, _ = self.parts(state)
        return progress.coverage + progress.attention

    def parts(self, state: State) -> tuple[Progress, Memory]:
        return Progress(*state[: -self.per_prompt]), Memory(*state[-self.per_prompt :])


def normalised(features: Tensor) -> Tensor:
    """In place of a tanh, which keeps logits small for many epochs."""
    return functional.layer_norm(features, features.shape[1:])


def _looking(scorer: Callable[[Tensor], Scores], memory: Memory) -> Look:
    scores_of, mean_of = scorer(memory.keys), recurring(memory.values.mT)

    def look(hidden: Tensor, coverage: Tensor) -> tuple[Tensor, Tensor]:
        scores = scores_of(hidden, coverage).unflatten(0, (len(memory.barrier), -1))
        attention = (scores + memory.barrier[:, None]).softmax(2).flatten(0, 1)
        return attention, mean_of(attention)

    return look


def _real_rows(values: Tensor, completions: Padded) -> Tensor:
    """(B, T, ...) to (N, ...); `index_select` has a much faster backward pass than a mask."""
    return values.flatten(0, 1).index_select(0, completions.mask.flatten().nonzero()[:, 0])
