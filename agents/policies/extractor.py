"""The extractor of Chen and Bansal (2018): a sentence CNN, a bidirectional LSTM, and a pointer network."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.policies.abstractor import rewrite
from textgym.agents.policies.base import Policy, PolicyConfig, State, before_each
from textgym.agents.policies.distributions import Categorical, Distribution
from textgym.agents.policies.layers.selector import both_ways
from textgym.agents.policies.padded import Padded, Prompts
from textgym.agents.policies.word_layer import IMPOSSIBLE, Words
from textgym.errors import InputError
from textgym.text.rules import SENTENCE_STOPS
from textgym.text.sentences import SentenceVocabulary
from textgym.text.vocabulary import Vocabulary

_WINDOWS = (3, 4, 5)


class ExtractorConfig(PolicyConfig):
    name: Literal["extractor"] = "extractor"
    width: int = Field(128, ge=2, le=8192)
    dropout: float = Field(0.3, ge=0, lt=1)

    def build(self, vocab: Vocabulary) -> ExtractorPolicy:
        if not isinstance(vocab, SentenceVocabulary):
            raise InputError("An extractor needs an env with sentences=, such as SentenceExtraction-v0.")
        return ExtractorPolicy(self, vocab)


@dataclass(frozen=True, eq=False)
class ExtractorState(State):
    cell: Tensor
    is_open: Tensor  # (B, V): which actions can still be picked
    keys: Tensor  # (B, V, H)


class ExtractorPolicy(Policy):
    """Never picks a sentence twice, nor one that the prompt lacks. The paper's glimpse is left out."""

    config: ExtractorConfig
    vocab: SentenceVocabulary

    def __init__(self, config: ExtractorConfig, vocab: SentenceVocabulary) -> None:
        super().__init__(config, vocab)
        width = config.width
        self.rules, self.words = self.rules.model_copy(update={"stop_words": ()}), Words(width)
        self.table = nn.Embedding(len(vocab.for_prompts) + 1, width)
        self.filters = nn.ModuleList(nn.Conv1d(width, width // 2, window, padding=window // 2) for window in _WINDOWS)
        self.document = nn.LSTM(len(_WINDOWS) * (width // 2), width, batch_first=True, bidirectional=True)
        self.keys, self.stop = nn.Linear(2 * width, width), nn.Parameter(torch.zeros(width))
        self.decoder, self.score = nn.LSTMCell(width, width), nn.Linear(width, 1)

    def take_prompts(self, prompts: Sequence[Any]) -> tuple[Prompts, list[list[str]]]:
        """With each prompt's sentences, as an action says them."""
        sentences = [self.vocab.sentences_of(prompt, self.rules.max_prompt_length) for prompt in prompts]
        if abstractor := self.rules.abstractor:
            sentences = [rewrite(abstractor, each) for each in sentences]
        return super().take_prompts(prompts)[0], sentences

    def start(self, prompts: Padded, *, dropout: bool = False) -> ExtractorState:
        with torch.autocast(self.device.type, enabled=False):
            sentences, counts = self._sentences(prompts, dropout)
            keys = self.keys(both_ways(self.document, sentences, counts))
        first, blank = self.vocab.first_copy_id, keys.new_zeros(len(keys), keys.shape[2])
        keys = torch.cat([self.stop.expand(len(keys), first, -1), keys], 1)
        actions = torch.arange(len(self.vocab), device=self.device)
        is_open = (actions != self.vocab.unk_id) & (actions < first + counts[:, None])
        return self._read(blank, ExtractorState(blank, blank, is_open, keys), is_open)

    def step(self, state: ExtractorState, actions: Tensor) -> ExtractorState:
        picked = functional.one_hot(actions, len(self.vocab)).bool()
        still_open = state.is_open & ~(picked & (actions != self.vocab.eos_id)[:, None])
        return self._read(state.keys[picked], state, still_open)

    def distribution(self, state: ExtractorState) -> Distribution:
        with torch.autocast(self.device.type, enabled=False):
            logits = self.score((state.keys + state.features[:, None]).tanh())[:, :, 0]
        return Categorical(state.features, logits.masked_fill(~state.is_open, IMPOSSIBLE))

    def forward(self, prompts: Padded, completions: Padded, *, dropout: bool = False) -> Distribution:
        states = accumulate(completions.filled(0).T[:-1], self.step, initial=self.start(prompts, dropout=dropout))
        return before_each([*map(self.distribution, states)], completions)

    def _read(self, inputs: Tensor, last: ExtractorState, is_open: Tensor) -> ExtractorState:
        with torch.autocast(self.device.type, enabled=False):
            hidden, cell = self.decoder(inputs, (last.features, last.cell))
        return ExtractorState(hidden, cell, is_open, last.keys)

    def _sentences(self, prompts: Padded, dropout: bool) -> tuple[Tensor, Tensor]:
        """Each sentence's vector, (B, slots, H), and each prompt's number of them."""
        ids, mask = functional.pad(prompts.ids, (0, 1)), functional.pad(prompts.mask, (0, 1))
        vectors = functional.dropout(self.table(ids), self.config.dropout, dropout) * mask[:, :, None]
        found = torch.cat([each(vectors.mT)[:, :, : ids.shape[1]] for each in self.filters], 1).relu().mT
        is_stop = torch.isin(ids, ids.new_tensor(self.vocab.for_prompts.ids_saying(SENTENCE_STOPS))).long()
        slots = self.vocab.copy_slots
        owners = (is_stop.cumsum(1) - is_stop).masked_fill(~mask, slots).clamp_max(slots)  # the last is for the rest
        pooled = found.new_zeros(len(ids), slots + 1, found.shape[2])
        pooled = pooled.scatter_reduce(1, owners[:, :, None].expand_as(found), found, "amax")[:, :slots]
        counts = (owners + 1).masked_fill(owners == slots, 0).amax(1)
        return functional.dropout(pooled, self.config.dropout, dropout), counts
