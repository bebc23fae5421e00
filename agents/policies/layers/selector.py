"""Which of a prompt's words a summary may copy (Gehrmann et al. 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import rnn

from textgym.agents.policies.padded import Padded
from textgym.errors import InputError

_WIDTH, _DROPOUT = 64, 0.5


class Selector(nn.Module):
    """A bidirectional LSTM tagger. It shares no weights with the summariser."""

    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.table = nn.Embedding(vocab_size + 1, _WIDTH)
        self.layers, self.tag = nn.LSTM(_WIDTH, _WIDTH, batch_first=True, bidirectional=True), nn.Linear(2 * _WIDTH, 1)

    def forward(self, prompts: Padded, *, dropout: bool = False) -> Tensor:
        """Each word's logit, (B, S)."""
        vectors = functional.dropout(self.table(functional.pad(prompts.ids, (0, 1))), _DROPOUT, dropout)
        with torch.autocast(vectors.device.type, enabled=False):
            logits: Tensor = self.tag(
                functional.dropout(both_ways(self.layers, vectors, prompts.lengths), _DROPOUT, dropout)
            )
        return logits[:, :-1, 0]


def both_ways(layers: nn.LSTM, vectors: Tensor, lengths: Tensor) -> Tensor:
    """A bidirectional LSTM's outputs, (B, S, 2H), with no padding read."""
    packed = rnn.pack_padded_sequence(vectors, lengths.clamp_min(1).cpu(), batch_first=True, enforce_sorted=False)
    return rnn.pad_packed_sequence(layers(packed)[0], batch_first=True, total_length=vectors.shape[1])[0]


def selector_of(policy: nn.Module) -> Selector:
    if not isinstance(selector := getattr(policy, "selector", None), Selector):
        raise InputError("Content selection needs a pointer policy that was made with selector=true.")
    return selector
