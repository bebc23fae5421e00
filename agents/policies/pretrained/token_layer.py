"""A pretrained model's token vectors, and the tokens that it never says."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from textgym.agents.policies.word_layer import IMPOSSIBLE, Words
from textgym.errors import InputError
from textgym.text.tokens import TokenVocabulary


class TokenLayer(Words):
    banned: Tensor

    def __init__(self, model: Any, vocab: TokenVocabulary) -> None:
        logits, width = model.get_output_embeddings().weight.shape
        super().__init__(width)
        if logits < len(vocab):
            raise InputError(f"The model has {logits:,} logits, too few for its tokenizer's {len(vocab):,} tokens.")
        self._table = model.get_input_embeddings()
        self.register_buffer("banned", torch.zeros(len(vocab), dtype=torch.bool))
        self.banned[list(vocab.suppressed_ids)] = True

    def own_logits(self, logits: Tensor) -> Tensor:
        """Without any surplus logits, for which the tokenizer has no token."""
        logits = logits if logits.shape[1] == len(self.banned) else logits[:, : len(self.banned)]
        return logits.masked_fill(self.banned, IMPOSSIBLE) if self.banned.any() else logits

    def embed(self, ids: Tensor) -> Tensor:
        return functional.embedding(ids, self._table.weight)
