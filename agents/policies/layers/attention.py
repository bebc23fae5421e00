"""Where a decoder looks."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

from textgym.agents.policies.layers.linear import Linear
from textgym.agents.policies.layers.recurring import Product, recurring

AttentionKind = Literal["dot", "additive"]
Scores = Callable[[Tensor, Tensor], Tensor]
"""From the decoder's hidden state, (B, H), and the coverage, (B, S), to a score for each place, (B, S)."""


class Attention(nn.Module):
    """Luong's key . hidden, scaled, or Bahdanau's v . tanh(key + W hidden); with a term for any coverage."""

    def __init__(self, kind: AttentionKind, memory_width: int, width: int, *, coverage: bool = False) -> None:
        super().__init__()
        additive = kind == "additive"
        key_width = max(1, width // 2) if additive else width
        self.keys = Linear(memory_width, key_width, bias=additive)
        self.query = Linear(width, key_width, bias=False) if additive else None
        self.direction = nn.Parameter(torch.randn(key_width) / key_width**0.5) if additive else None
        self.coverage = nn.Parameter(torch.zeros(key_width if additive else 1)) if coverage else None

    def scorer(self) -> Callable[[Tensor], Scores]:
        """With the present weights, a function from keys, (B, S, K), to their scores."""
        if self.query is None:
            return self._dot_scores
        query = recurring(self.query.weight)
        return lambda keys: self._additive_scores(query, keys)

    def _dot_scores(self, keys: Tensor) -> Scores:
        product, scale = recurring(keys), keys.shape[2] ** -0.5

        def scores(hidden: Tensor, coverage: Tensor) -> Tensor:
            matches: Tensor = product(hidden) * scale
            return matches if self.coverage is None else matches + self.coverage * coverage

        return scores

    def _additive_scores(self, query: Product, keys: Tensor) -> Scores:
        def scores(hidden: Tensor, coverage: Tensor) -> Tensor:
            sums = (keys[:, None] + query(hidden).unflatten(0, (len(keys), -1, 1))).flatten(0, 1)  # (B, S, K)
            if self.coverage is not None:
                sums = sums.addcmul_(coverage[:, :, None], self.coverage)
            with torch.autocast(keys.device.type, enabled=False):
                scored: Tensor = sums.tanh_() @ self.direction
            return scored

        return scores
