"""Where a decoder looks."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from textgym.agents.policies.layers.linear import Linear, WeightCache
from textgym.agents.policies.rows import Rows
from textgym.agents.policies.word_layer import IMPOSSIBLE

AttentionKind = Literal["dot", "additive"]


@dataclass(frozen=True, eq=False)
class Memory(Rows):
    """The S places of each of P prompts, encoded."""

    keys: Tensor  # (P, S, K)
    values: Tensor  # (P, S, H)
    mask: Tensor  # (P, S): which places may be attended to
    ids: Tensor  # (P, S)
    copyable: Tensor | None = None  # (P, S), where a pointer's content selector has chosen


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

    def forward(
        self, memory: Memory, hidden: Tensor, coverage: Tensor, cache: WeightCache | None
    ) -> tuple[Tensor, Tensor]:
        """The attention, (B, S), and the values' mean under it, (B, H). Each prompt has W = B / P adjacent rows."""
        queries = hidden if self.query is None else self.query(hidden, cache)
        queries, coverage = (part.unflatten(0, (len(memory.keys), -1)) for part in (queries, coverage))
        with torch.autocast(hidden.device.type, enabled=False):  # these products are too thin to gain from bfloat16
            scores = self._scores(memory.keys, queries, coverage)  # (P, W, S)
            attention = torch.where(memory.mask[:, None], scores, IMPOSSIBLE).softmax(2)
            return attention.flatten(0, 1), torch.bmm(attention, memory.values).flatten(0, 1)

    def _scores(self, keys: Tensor, queries: Tensor, coverage: Tensor) -> Tensor:
        if self.direction is None:
            matches: Tensor = torch.bmm(queries, keys.mT) * keys.shape[2] ** -0.5
            return matches if self.coverage is None else matches + self.coverage * coverage
        sums = keys[:, None] + queries[:, :, None]  # (P, W, S, K)
        if self.coverage is not None:
            sums = sums.addcmul_(coverage[..., None], self.coverage)
        return sums.tanh_() @ self.direction
