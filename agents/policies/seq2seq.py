"""The OTRL paper's translator: a bidirectional LSTM, then an LSTM with attention and input feeding."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.policies.attentive import INPUT_GAIN, AttentiveConfig, AttentivePolicy, AttentiveState, normalised
from textgym.agents.policies.base import locked_dropout
from textgym.agents.policies.layers.attention import Attention, AttentionKind, Memory
from textgym.agents.policies.layers.linear import Linear, lstm_precision
from textgym.agents.policies.padded import Prompts
from textgym.text.vocabulary import Vocabulary


class Seq2SeqConfig(AttentiveConfig):
    name: str = "seq2seq"
    encoder_width: int | None = Field(None, ge=1, le=8192)
    """Of each direction; by default `width`."""
    attention: AttentionKind = "dot"
    coverage: bool = False
    """Tell the attention where it has already been (See et al. 2017)."""

    def build(self, vocab: Vocabulary) -> Seq2SeqPolicy:
        return Seq2SeqPolicy(self, vocab)


class Seq2SeqPolicy(AttentivePolicy):
    """Luong et al. 2015, with each source word's own vector added to its value, and a normalised output.

    The encoder reads the prompt and then `<eos>`, so there is always a place to attend to.
    """

    config: Seq2SeqConfig

    def __init__(self, config: Seq2SeqConfig, vocab: Vocabulary) -> None:
        super().__init__(config, vocab)
        width, half = config.width, config.encoder_width or config.width
        self.source_table = nn.Parameter(0.1 * torch.randn(len(vocab.source), width)) if vocab.source else None
        self.forwards, self.backwards = nn.LSTM(width, half), nn.LSTM(width, half)
        self.bridge = Linear(2 * half, width)
        self.attention = Attention(config.attention, 2 * half, width, coverage=config.coverage)
        self.word_gates, self.state_gates = Linear(width, 4 * width), Linear(2 * width, 4 * width, bias=False)
        # Luong's W_c [context; hidden], with the context's half applied to the memory once.
        self.values, self.from_hidden = Linear(2 * half, width), Linear(width, width, bias=False)

    def encode(self, prompts: Prompts, dropout: float) -> tuple[Memory, Tensor]:
        eos_id, lengths = self.vocab.for_prompts.eos_id, prompts.lengths
        ids = functional.pad(prompts.filled(eos_id), (0, 1), value=eos_id)  # (B, S)
        rows, places = (torch.arange(size, device=ids.device) for size in ids.shape)
        vectors = locked_dropout(self.embed_prompts(ids.T.flatten()).unflatten(0, ids.T.shape), dropout)  # (S, B, H)
        mirror = ((lengths - places[:, None]) % len(places) * len(rows) + rows).flatten()

        def reversed_rows(steps: Tensor) -> Tensor:
            """Each row's words in reverse, and its padding still last."""
            return steps.flatten(0, 1).index_select(0, mirror).view_as(steps)

        with lstm_precision():
            ahead, behind = self.forwards(vectors)[0], self.backwards(reversed_rows(vectors))[0]
        ends = [steps.flatten(0, 1).index_select(0, lengths * len(rows) + rows) for steps in (ahead, behind)]
        states = locked_dropout(torch.cat([ahead, reversed_rows(behind)], 2), dropout).transpose(0, 1).contiguous()
        keys, values = self.attention.keys(states), self.values(states) + vectors.transpose(0, 1)
        memory = Memory(keys, values.contiguous(), places <= lengths[:, None], ids)
        return memory, self.bridge(torch.cat(ends, 1)).tanh()

    def decode(self, last: AttentiveState, word_gates: Tensor) -> AttentiveState:
        state_gates = self.state_gates(torch.cat([last.features, last.hidden], 1), last.cache)
        gates, candidate = (word_gates + state_gates).split(3 * self.config.width, 1)
        admit, keep, reveal = gates.sigmoid().chunk(3, 1)
        cell = torch.addcmul(keep * last.cell, admit, candidate.tanh())
        hidden, coverage = reveal * cell.tanh(), last.coverage + last.attention
        attention, context = self.attention(last.memory, hidden, coverage, last.cache)
        features = normalised(context + self.from_hidden(hidden, last.cache))
        return AttentiveState(features, hidden, cell, attention, coverage, last.memory, cache=last.cache)

    def embed_prompts(self, ids: Tensor) -> Tensor:
        return self.embed(ids) if self.source_table is None else INPUT_GAIN * self.source_table.index_select(0, ids)
