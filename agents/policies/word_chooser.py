"""The word layer's softmax, frozen for decoding."""

import torch
from torch import Tensor

from textgym.agents.policies.linear import FrozenLinear, small_linear
from textgym.agents.policies.tape import Tape
from textgym.agents.policies.word_layer import WordLayer, join_bands


class WordChooser:
    """From features, (B, H), to next words, with the weights as they were when it was made."""

    def __init__(self, layer: WordLayer) -> None:
        self._head, *tails = map(FrozenLinear, layer.tables, layer.biases)
        self._head_size = layer.head_size
        gates = range(layer.head_size, layer.head_size + len(tails))
        starts = (start for start, _ in layer.tails)
        self._tails = list(zip(gates, starts, layer.projections, tails, strict=True))

    def log_probs(self, features: Tensor) -> Tensor:
        """The whole distribution, (B, V)."""
        tails = (tail(small_linear(features, projection)) for _, _, projection, tail in self._tails)
        return join_bands(self._head(features).log_softmax(1), *tails)

    def sample(self, features: Tensor, generator: torch.Generator | None = None, tape: Tape | None = None) -> Tensor:
        """Draw a word for each row, entering a tail only where its gate is drawn."""

        def draw_from(band: int, logits: Tensor) -> Tensor:
            return draw(tape.softmax(band, logits) if tape is not None else logits.softmax(1), generator)

        ids = draw_from(0, self._head(features))
        for gate, start, projection, tail in reversed(self._tails):  # last first: no id drawn is a gate to come
            rows = (ids == gate).nonzero().squeeze(1)
            if rows.numel():
                narrow = small_linear(features.index_select(0, rows), projection)
                ids.index_copy_(0, rows, draw_from(gate - self._head_size + 1, tail(narrow)).add_(start))
        return ids

    def most_likely(self, features: Tensor) -> Tensor:
        """The exact argmax, entering a tail only where its gate beats the best word so far."""
        head = self._head(features)
        best, ids = head[:, : self._head_size].max(1)
        for gate, start, projection, tail in self._tails:
            rows = (head[:, gate] > best).nonzero().squeeze(1)
            if rows.numel():
                log_prob, within = tail(small_linear(features[rows], projection)).log_softmax(1).max(1)
                logit = head[rows, gate] + log_prob
                ids[rows] = torch.where(logit > best[rows], start + within, ids[rows])
                best[rows] = torch.maximum(logit, best[rows])
        return ids


def draw(probs: Tensor, generator: torch.Generator | None) -> Tensor:
    """One column for each row, by inverse CDF: far faster on wide rows than `torch.multinomial`."""
    cumulative = probs.cumsum(1)
    # Above 0, so that a column of probability 0 is never the first to reach it.
    uniform = probs.new_empty(probs.shape[0], 1).uniform_(1e-30, 1, generator=generator)
    return torch.searchsorted(cumulative, uniform.mul_(cumulative[:, -1:])).squeeze(1)
