"""Word vectors and the softmax over them: one set of weights for input and output."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

import torch
from pydantic import AfterValidator, PositiveInt
from torch import Tensor, nn

from textgym.agents.policies.distributions import Distribution
from textgym.agents.policies.layers.adaptive_softmax import AdaptiveSoftmax
from textgym.agents.policies.layers.linear import WeightCache, linear, small_linear
from textgym.errors import InputError

IMPOSSIBLE = -1e4  # as a logit, its probability is exactly 0, yet no sum of logits becomes NaN
Cutoffs = Annotated[tuple[PositiveInt, ...], AfterValidator(lambda cutoffs: tuple(sorted(set(cutoffs))))]


class Words(nn.Module):
    """What objectives and the trainer ask of a policy's word vectors. This base has none."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def embed(self, ids: Tensor) -> Tensor:
        """(N,) to (N, H)."""
        raise InputError("This objective needs word vectors, and this policy's actions have none.")

    def embed_mixtures(self, shares: Tensor) -> Tensor:
        """The mean vector under each row's distribution: (N, V) to (N, H)."""
        return shares @ self.embed(torch.arange(shares.shape[1], device=shares.device))


class WordLayer(Words):
    """A tied adaptive embedding and softmax (Grave et al. 2017; Baevski and Auli 2019).

    Ids are ranked by frequency and cut into bands. The head holds the first band and one gate for each
    later band, or tail; p(word) = p(gate) * p(word | tail). Each tail's vectors are half as wide as the
    last's. With no cutoffs this is a full softmax.
    """

    def __init__(self, vocab_size: int, width: int, cutoffs: Sequence[int]) -> None:
        super().__init__(width)
        edges = [0, *(cutoff for cutoff in cutoffs if cutoff < vocab_size), vocab_size]
        self.head_size, self.tails = edges[1], list(pairwise(edges[1:]))
        sizes = [self.head_size + len(self.tails), *(stop - start for start, stop in self.tails)]
        widths = [max(1, width >> band) for band in range(len(sizes))]
        self.tables = nn.ParameterList(0.06 * torch.randn(shape) for shape in zip(sizes, widths, strict=True))
        self.biases = nn.ParameterList(torch.zeros(size) for size in sizes)
        self.projections = nn.ParameterList(torch.randn(narrow, width) / width**0.5 for narrow in widths[1:])

    def embed(self, ids: Tensor) -> Tensor:
        """(N,) to (N, H)."""
        vectors: Tensor = self.tables[0].index_select(0, ids.clamp_max(self.head_size - 1))
        if not ids.is_cpu:  # finding each tail's rows would wait for the device, which costs more than doing all
            for tail, (start, stop) in enumerate(self.tails):
                narrow = self.tables[tail + 1].index_select(0, ids.clamp(start, stop - 1) - start)
                vectors = torch.where(ids[:, None] >= start, narrow @ self.projections[tail], vectors)
            return vectors
        for tail, rows, within in self.in_tails(ids):
            wide = small_linear(self.tables[tail + 1].index_select(0, within), self.projections[tail].T)
            vectors.index_copy_(0, rows, wide.to(vectors.dtype))
        return vectors

    def embed_mixtures(self, shares: Tensor) -> Tensor:
        head, *tails = torch.split(shares, [self.head_size, *(stop - start for start, stop in self.tails)], 1)
        vectors = linear(head, self.tables[0][: self.head_size].T)
        for tail, within in enumerate(tails):
            vectors = vectors + small_linear(linear(within, self.tables[tail + 1].T), self.projections[tail].T)
        return vectors

    def distribution(self, features: Tensor, cache: WeightCache | None = None) -> Distribution:
        """Over the words, from (N, H) features."""
        return AdaptiveSoftmax(features, self, cache)

    def in_tails(self, ids: Tensor) -> list[tuple[int, Tensor, Tensor]]:
        """For each tail that holds any of the ids: its number, those rows, and their places within it."""
        found = []
        for tail, (start, stop) in enumerate(self.tails):
            rows = ((ids >= start) & (ids < stop)).nonzero().squeeze(1)
            if rows.numel():
                found.append((tail, rows, ids.index_select(0, rows) - start))
        return found
