"""A word-level LSTM language model."""

from dataclasses import dataclass, field
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.policies.base import Policy, PolicyConfig, State, locked_dropout
from textgym.agents.policies.distributions import Distribution
from textgym.agents.policies.layers.linear import FrozenLinear, WeightCache, lstm_precision, rounded_up
from textgym.agents.policies.padded import Padded, Prompts
from textgym.agents.policies.word_layer import Cutoffs, WordLayer
from textgym.errors import InputError
from textgym.text.vocabulary import Vocabulary

Hidden = tuple[Tensor, ...]
"""(h, c) for each layer, top first; (B, H) each."""

_SPAN = 6  # steps read at once before finished rows are dropped


class LstmConfig(PolicyConfig):
    """The shape of an LSTM language model."""

    name: Literal["lstm"] = "lstm"
    width: int = Field(200, ge=1, le=8192)
    """Of the word vectors and of each layer."""
    layers: int = Field(2, ge=1, le=16)
    cutoffs: Cutoffs = (2000, 10000)
    """Where the adaptive softmax cuts the vocabulary; none gives a full softmax."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """Before, between and after the layers, with one mask for all steps; in likelihood training only."""
    separator: bool = False
    """Read `<eos>` after the prompt, for tasks that answer it rather than continue it."""

    def build(self, vocab: Vocabulary) -> LstmPolicy:
        return LstmPolicy(self, vocab)


@dataclass(frozen=True, eq=False)
class LstmState(State):
    hidden: Hidden
    cache: WeightCache = field(kw_only=True)


class LstmPolicy(Policy):
    """Reads `<eos>`, then the prompt, then its own words."""

    config: LstmConfig
    words: WordLayer

    def __init__(self, config: LstmConfig, vocab: Vocabulary) -> None:
        if vocab.source:
            raise InputError("A language model reads prompts in its own words, so it needs shared_vocabulary=true.")
        super().__init__(config, vocab)
        self.continues = not config.separator
        self.words = WordLayer(len(vocab), config.width, config.cutoffs)
        self.layers = nn.ModuleList(nn.LSTM(config.width, config.width) for _ in range(config.layers))

    def start(self, prompts: Prompts) -> LstmState:
        framed, hidden = self.framed(prompts), self.blank(len(prompts))
        state, shortest = LstmState(hidden[0], hidden, cache=prompts.cache or WeightCache()), int(framed.lengths.min())
        for place, (ids, is_word) in enumerate(zip(framed.ids.T, framed.mask.T, strict=True)):
            if place < shortest:
                state = self.step(state, ids)
            else:
                rows = is_word.nonzero()[:, 0]
                state = state.assign(rows, self.step(state.select(rows), ids[rows]))
        return state

    @torch.no_grad()
    def step(self, state: LstmState, actions: Tensor) -> LstmState:
        below, layers = self.words.embed(actions), state.cache.made("gates", self._merged_gates)
        hidden: Hidden = ()
        for gates_of, last, last_cell in zip(layers, state.hidden[-2::-2], state.hidden[::-2], strict=True):
            admit, keep, candidate, reveal = gates_of(torch.cat([below, last], 1)).sigmoid_().chunk(4, 1)
            cell = (keep * last_cell).addcmul_(admit, candidate, value=2).sub_(admit)
            below = cell.tanh().mul_(reveal)
            hidden = (below, cell, *hidden)
        return LstmState(below, hidden, cache=state.cache)

    def forward(self, prompts: Padded, completions: Padded, *, dropout: bool = False) -> Distribution:
        prompts, (rows, steps) = self.framed(prompts), completions.mask.nonzero().T
        steps = steps + prompts.lengths[rows]  # where each of the completions' words stands
        ids = functional.pad(prompts.ids, (0, completions.ids.shape[1])).index_put((rows, steps), completions.flat)
        outputs, places = self._run_ragged(ids, prompts.lengths + completions.lengths - 1, dropout)
        return self.words.distribution(outputs.index_select(0, places[rows, steps - 1]))

    def blank(self, rows: int) -> Hidden:
        return tuple(torch.zeros(2 * len(self.layers), rows, self.config.width, device=self.device))

    def run(self, vectors: Tensor, state: Hidden, *, dropout: bool = False) -> tuple[Tensor, Hidden]:
        """Read (T, B, H) word vectors from a state; give each step's features and the last state."""
        advanced: Hidden = ()
        rate = self.config.dropout * dropout
        for layer, hidden, cell in zip(self.layers, state[-2::-2], state[::-2], strict=True):
            with lstm_precision():
                vectors, (hidden, cell) = layer(locked_dropout(vectors, rate), (hidden[None], cell[None]))
            advanced = (hidden[0], cell[0], *advanced)
        return locked_dropout(vectors, rate), advanced

    def framed(self, prompts: Padded) -> Padded:
        """`<eos>`, the prompt, and any separator."""
        ids, extra = prompts.filled(self.vocab.eos_id), int(self.config.separator)
        return Padded(functional.pad(ids, (1, extra), value=self.vocab.eos_id), prompts.lengths + 1 + extra)

    def _run_ragged(self, ids: Tensor, lengths: Tensor, dropout: bool) -> tuple[Tensor, Tensor]:
        """Features for the first `lengths` steps of each row, flat, and each (row, step)'s place among them."""
        order = lengths.argsort(descending=True)
        starts = range(0, int(lengths.max()), _SPAN)
        spans = [ids[order[: rounded_up(int((lengths > start).sum()))], start : start + _SPAN].T for start in starts]
        vectors = self.words.embed(torch.cat([span.flatten() for span in spans]))
        state, outputs, places, count = self.blank(len(ids)), [], torch.zeros_like(ids), 0
        for start, span, inputs in zip(starts, spans, vectors.split([s.numel() for s in spans]), strict=True):
            steps, rows = span.shape
            state = tuple(part[:rows] for part in state)
            features, state = self.run(inputs.view(steps, rows, -1), state, dropout=dropout)
            outputs.append(features.flatten(0, 1))
            numbers = torch.arange(count, count := count + span.numel(), device=ids.device)
            places[order[:rows], start : start + steps] = numbers.view(steps, rows).T
        return torch.cat(outputs), places

    def _merged_gates(self) -> list[FrozenLinear]:
        """One product a layer. tanh(x) = 2 * sigmoid(2 * x) - 1, so with the candidate doubled one sigmoid serves."""
        scale = torch.tensor([1, 1, 2, 1], device=self.device).repeat_interleave(self.config.width)
        return [
            FrozenLinear(torch.cat([from_below, recurrent], 1).mul_(scale[:, None]), (bias + other_bias) * scale)
            for from_below, recurrent, bias, other_bias in (layer.parameters() for layer in self.layers)
        ]
