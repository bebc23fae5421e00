"""What the trainer and the decoders ask of any policy."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from textgym.agents.policies.padded import Padded
from textgym.agents.policies.word_chooser import WordChooser
from textgym.agents.policies.word_layer import WordLayer
from textgym.settings import Settings
from textgym.text.rules import SENTENCE_STOPS, CompletionRules
from textgym.text.vocabulary import Vocabulary

State = tuple[Tensor, ...]
"""Batch-first tensors. The first holds the features, (B, H), from which the next word is predicted."""


class Stepper(ABC):
    """A policy's weights, frozen and laid out for reading one word at a time. No gradient passes through it."""

    def __init__(self, words: WordLayer) -> None:
        self.words, self.device = WordChooser(words), words.tables[0].device

    @abstractmethod
    def begin(self, prompts: Padded) -> State:
        """The state after reading the prompts."""

    @abstractmethod
    def advance(self, state: State, ids: Tensor) -> State:
        """The state after one more word in each row."""


class Policy(nn.Module, ABC):
    """A distribution over the next word, given a prompt and the words so far.

    Dropout is an argument, not a mode, so sampled words always re-score to the same log-probabilities.
    """

    words: WordLayer

    def __init__(self, config: Settings, vocab: Vocabulary) -> None:
        super().__init__()
        self.config, self.vocab = config, vocab
        self.rules = CompletionRules(stop_words=SENTENCE_STOPS)
        self.origin: str | None = None
        """What `load_policy` read it from."""

    @abstractmethod
    def stepper(self) -> Stepper:
        """For decoding with the present weights."""

    @abstractmethod
    def read(self, prompts: Padded, completions: Padded, *, dropout: bool = False) -> Tensor:
        """Teacher forcing: the features before each of the completions' N words, (N, H)."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def log_probs(self, prompts: Padded, completions: Padded, *, dropout: bool = False) -> Tensor:
        """Each completion word's log-probability, (B, T), with zeros for padding."""
        features = self.read(prompts, completions, dropout=dropout)
        return completions.spread(self.words.log_probs_of(features, completions.flat))

    def follow(self, rules: CompletionRules) -> None:
        """Generate by these rules from now on. A ban is written into the weights, and stays."""
        self.rules = rules
        self.words.ban(self.vocab.ids_of(word for word in rules.banned if word in self.vocab).tolist())

    def generate(self, prompts: str | Sequence[str], *, seed: int | None = None, **decoding: Any) -> list[str]:
        """A completion for each prompt. Keywords are those of `Decoding`; with none, it samples."""
        from textgym.agents.decoding import Decoding, generate

        return generate(self, [prompts] if isinstance(prompts, str) else prompts, Decoding(**decoding), seed)
