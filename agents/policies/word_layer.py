"""Word vectors and the softmax over them: one set of weights for input and output."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.policies.linear import chosen_log_probs, linear

BANNED_LOGIT = -1e4  # its probability is exactly 0, yet no sum of logits becomes NaN


class WordLayer(nn.Module):
    """A tied adaptive embedding and softmax (Grave et al. 2017; Baevski and Auli 2019).

    Ids are ranked by frequency and cut into bands. The head holds the first band and one gate for each
    later band, or tail; p(word) = p(gate) * p(word | tail). Each tail's vectors are half as wide as the
    last's. With no cutoffs this is a full softmax.
    """

    def __init__(self, vocab_size: int, width: int, cutoffs: Sequence[int]) -> None:
        super().__init__()
        edges = [0, *(cutoff for cutoff in cutoffs if cutoff < vocab_size), vocab_size]
        self.head_size = edges[1]
        self.tails = list(pairwise(edges[1:]))
        sizes = [self.head_size + len(self.tails), *(stop - start for start, stop in self.tails)]
        widths = [max(1, width >> band) for band in range(len(sizes))]
        self.tables = nn.ParameterList(0.06 * torch.randn(shape) for shape in zip(sizes, widths, strict=True))
        self.biases = nn.ParameterList(torch.zeros(size) for size in sizes)
        self.projections = nn.ParameterList(torch.randn(narrow, width) / width**0.5 for narrow in widths[1:])

    @torch.no_grad()
    def ban(self, ids: Sequence[int]) -> None:
        """Give these words no probability; theirs goes to the other words of their band."""
        banned = torch.tensor(list(ids), dtype=torch.long)
        self.biases[0][banned[banned < self.head_size]] = BANNED_LOGIT
        for tail, (start, stop) in enumerate(self.tails):
            bias = self.biases[tail + 1]
            bias[banned[(banned >= start) & (banned < stop)] - start] = BANNED_LOGIT
            if (bias == BANNED_LOGIT).all():
                self.biases[0][self.head_size + tail] = BANNED_LOGIT

    def embed(self, ids: Tensor) -> Tensor:
        """(N,) to (N, H)."""
        vectors = functional.embedding(ids.clamp_max(self.head_size - 1), self.tables[0])
        for tail, rows, within in self._in_tails(ids):
            wide = functional.embedding(within, self.tables[tail + 1]) @ self.projections[tail]
            vectors.index_copy_(0, rows, wide.to(vectors.dtype))
        return vectors

    def log_probs_of(self, features: Tensor, ids: Tensor) -> Tensor:
        """log p(ids | features): (N, H) and (N,) to (N,)."""
        in_head, in_tails = ids.clone(), self._in_tails(ids)
        for tail, rows, _ in in_tails:
            in_head[rows] = self.head_size + tail
        log_probs = chosen_log_probs(features, self.tables[0], self.biases[0], in_head)
        for tail, rows, within in in_tails:
            narrow = linear(features[rows], self.projections[tail])
            in_tail = chosen_log_probs(narrow, self.tables[tail + 1], self.biases[tail + 1], within)
            log_probs = log_probs.index_add(0, rows, in_tail)
        return log_probs

    def log_probs(self, features: Tensor) -> Tensor:
        """The whole distribution: (N, H) to (N, V)."""
        head = self._head_logits(features).log_softmax(1)
        tails = [
            self._tail_logits(features, tail).log_softmax(1) + head[:, self.head_size + tail, None]
            for tail in range(len(self.tails))
        ]
        return torch.cat([head[:, : self.head_size], *tails], 1)

    def sample(self, features: Tensor, generator: torch.Generator | None) -> Tensor:
        """Draw a word for each row, entering a tail only where its gate is drawn."""
        in_head = draw(self._head_logits(features), generator)
        ids = in_head.clone()
        for tail, (start, _) in enumerate(self.tails):
            rows = (in_head == self.head_size + tail).nonzero()[:, 0]
            if len(rows):
                ids[rows] = start + draw(self._tail_logits(features[rows], tail), generator)
        return ids

    def most_likely(self, features: Tensor) -> Tensor:
        """The exact argmax, entering a tail only where its gate beats the best word so far."""
        head = self._head_logits(features)
        best, ids = head[:, : self.head_size].max(1)
        for tail, (start, _) in enumerate(self.tails):
            gate = head[:, self.head_size + tail]
            rows = (gate > best).nonzero()[:, 0]
            if len(rows):
                log_prob, within = self._tail_logits(features[rows], tail).log_softmax(1).max(1)
                logit = gate[rows] + log_prob
                ids[rows] = torch.where(logit > best[rows], start + within, ids[rows])
                best[rows] = torch.maximum(logit, best[rows])
        return ids

    def _head_logits(self, features: Tensor) -> Tensor:
        return linear(features, self.tables[0], self.biases[0]).to(self.tables[0].dtype)

    def _tail_logits(self, features: Tensor, tail: int) -> Tensor:
        narrow = linear(features, self.projections[tail])
        return linear(narrow, self.tables[tail + 1], self.biases[tail + 1]).to(self.tables[0].dtype)

    def _in_tails(self, ids: Tensor) -> list[tuple[int, Tensor, Tensor]]:
        """For each tail that holds any of the ids: its number, those rows, and their places within it."""
        found = []
        for tail, (start, stop) in enumerate(self.tails):
            rows = ((ids >= start) & (ids < stop)).nonzero()[:, 0]
            if len(rows):
                found.append((tail, rows, ids[rows] - start))
        return found


def draw(logits: Tensor, generator: torch.Generator | None) -> Tensor:
    """One column for each row, by inverse CDF: far faster on wide rows than `torch.multinomial`."""
    cumulative = logits.softmax(1).cumsum_(1)
    # In (0, 1], so that a column of probability 0 is never the first to reach it.
    uniform = 1 - torch.rand(len(logits), 1, generator=generator, device=logits.device)
    return torch.searchsorted(cumulative, uniform * cumulative[:, -1:])[:, 0]
