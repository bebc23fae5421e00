"""The word layer's softmax, frozen for decoding."""

import numpy as np
import torch
from torch import Tensor

from textgym.agents.policies.layers.linear import FrozenLinear, small_linear
from textgym.agents.policies.layers.word_layer import WordLayer, join_bands
from textgym.agents.policies.tape import Tape
from textgym.compiled import Array, inlined_sum, kernel

_BLOCK = 256


class WordChooser:
    """From features, (B, H), to next words, with the weights as they were when it was made."""

    def __init__(self, layer: WordLayer) -> None:
        self._head, *tails = map(FrozenLinear, layer.tables, layer.biases, strict=True)
        self._head_size = layer.head_size
        gates = range(layer.head_size, layer.head_size + len(tails))
        starts = (start for start, _ in layer.tails)
        self._tails = list(zip(gates, starts, layer.projections, tails, strict=True))
        self._layer, self._arrays = layer, []
        if layer.tables[0].is_cpu:
            weights = zip(layer.tails, list(layer.tables)[1:], layer.projections, strict=True)
            self._arrays = [
                (start, table.numpy(force=True), wide.numpy(force=True)) for (start, _), table, wide in weights
            ]
        self._head_vectors = layer.tables[0].detach()

    def embed(self, ids: Tensor) -> Tensor:
        """The layer's, in a few calls: for one step's words, calls cost more than arithmetic."""
        if not self._arrays:
            return self._layer.embed(ids)
        vectors: Tensor = self._head_vectors.index_select(0, ids.clamp_max(self._head_size - 1))
        words, filled = ids.contiguous().numpy(), vectors.numpy()
        for start, table, projection in self._arrays:
            _fill_tail(words, start, table, projection, filled)
        return vectors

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
    # Above 0, so that a column of probability 0 is never the first to reach it.
    uniform = torch.empty(len(probs), 1, device=probs.device).uniform_(1e-30, 1, generator=generator)
    if probs.is_cpu:
        return torch.from_numpy(_reaching(probs.float().contiguous().numpy(force=True), uniform.numpy()))
    cumulative = probs.float().cumsum(1)
    return torch.searchsorted(cumulative, uniform.mul_(cumulative[:, -1:])).squeeze(1)


@inlined_sum
def _total(values: Array) -> float:
    total = np.float32(0)
    for at in range(len(values)):
        total += values[at]
    return float(total)


@kernel
def _reaching(probs: Array, shares: Array) -> Array:
    """The column at which each row reaches this share of its sum: first its block, then its place in that."""
    columns, blocks = np.zeros(len(probs), np.int64), np.empty(-(-probs.shape[1] // _BLOCK))
    for row in range(len(probs)):
        values, left, start = probs[row], 0.0, 0
        for block in range(len(blocks)):
            blocks[block] = _total(values[block * _BLOCK : (block + 1) * _BLOCK])
            left += shares[row, 0] * blocks[block]
        while start + _BLOCK < len(values) and blocks[start // _BLOCK] < left:
            left, start = left - blocks[start // _BLOCK], start + _BLOCK
        while start < len(values) - 1 and values[start] < left:
            left, start = left - values[start], start + 1
        while start and values[start] == 0:  # rounding has carried it past the last word that can be said
            start -= 1
        columns[row] = start
    return columns


@kernel
def _fill_tail(ids: Array, start: int, table: Array, projection: Array, vectors: Array) -> None:
    """Give the ids that lie in one tail their vectors."""
    for row, word in enumerate(ids):
        if start <= word < start + len(table):
            vector = vectors[row]
            vector[:] = 0
            for axis, amount in enumerate(table[word - start]):
                for at in range(len(vector)):
                    vector[at] += amount * projection[axis, at]
