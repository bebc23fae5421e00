"""A pretrained model's token vectors, and which of its tokens may come next."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.policies.layers.word_layer import BANNED_LOGIT, Words
from textgym.errors import InputError
from textgym.text.tokens import TokenVocabulary


class TokenLayer(Words):
    banned: Tensor

    def __init__(self, model: Any, vocab: TokenVocabulary) -> None:
        super().__init__()
        self._table, (logits, self.width) = model.get_input_embeddings(), model.get_output_embeddings().weight.shape
        if logits < len(vocab):
            raise InputError(f"The model has {logits:,} logits, too few for its tokenizer's {len(vocab):,} tokens.")
        self.biases, self._special = nn.ParameterList(), vocab.special
        self.register_buffer("banned", torch.zeros(len(vocab), dtype=torch.bool))
        self.ban(vocab.suppressed_ids)

    def ban(self, ids: Sequence[int]) -> None:
        self.banned[list(ids)] = True

    def allowed(self, logits: Tensor) -> Tensor:
        """Without any surplus logits, for which the tokenizer has no token."""
        logits = logits if logits.shape[1] == len(self.banned) else logits[:, : len(self.banned)]
        return logits.masked_fill(self.banned, BANNED_LOGIT) if self.banned.any() else logits

    def forced(
        self, logits: Tensor, steps: Tensor | int, is_lone: Tensor, max_length: int, said: Tensor | None = None
    ) -> Tensor:
        """The (N, V) logits of these steps, with the generation config's rules for the first and the last.

        A first token is forced only where `is_lone` says that the model starts from a single token. Where the token
        that was `said` is not the forced one, as in a target that is cut short, the model's own logits stay.
        """
        special = self._special
        if special.suppressed_first:
            is_barred = torch.zeros_like(self.banned)
            is_barred[list(special.suppressed_first)] = True
            first_free = is_lone.long() * len(special.forced_first)
            logits = logits.masked_fill((first_free == steps)[:, None] & is_barred, BANNED_LOGIT)
        for tokens, step, rows in (
            (special.forced_first, 0, is_lone),
            (special.forced_last, max_length - 1, torch.ones_like(is_lone)),
        ):
            if tokens and (isinstance(steps, Tensor) or steps == step):
                certain = logits.new_full(logits.shape[1:], BANNED_LOGIT)
                certain[tokens[0]] = 0
                is_forced = rows & (steps == step) & (said is None or said == tokens[0])
                logits = torch.where(is_forced[:, None], certain, logits)
        return logits

    def embed(self, ids: Tensor) -> Tensor:
        return functional.embedding(ids, self._table.weight)

    def embed_mixtures(self, shares: Tensor) -> Tensor:
        vectors: Tensor = shares @ self._table.weight[: len(self.banned)]
        return vectors
