"""Which examples each update learns from."""

import math

import numpy as np

from textgym.compiled import Array
from textgym.data.examples import Examples
from textgym.text.ragged import spans

_BATCHES_IN_A_POOL = 64  # sorted together: more leave less padding, and less mixing


class Order:
    """An epoch visits each reference once, or each example where there are none, in a new order."""

    def __init__(self, examples: Examples, size: int, seed: int, by_length: tuple[int, int] | None) -> None:
        """With `by_length`, the longest prompt and completion in use, a batch holds examples of like length."""
        counts = np.maximum(np.diff(examples.groups), 1)
        self._examples = np.repeat(np.arange(len(examples)), counts)
        self._references = spans(np.zeros_like(counts), counts)
        self._size, self._seed, self._lengths = size, seed, None
        self.updates_per_epoch = math.ceil(len(self._examples) / size)
        self._epoch: tuple[int, Array] | None = None
        if by_length:
            self._lengths = np.minimum(examples.prompts.lengths, by_length[0])[self._examples].astype(float)
            if examples.have_references:  # a decoder's step costs about twice an encoder's
                self._lengths += 2 * np.minimum(examples.references.lengths, by_length[1])

    def __getitem__(self, update: int) -> tuple[Array, Array]:
        """The update's examples, and which of its references each stands for."""
        epoch, step = divmod(update, self.updates_per_epoch)
        if self._epoch is None or self._epoch[0] != epoch:
            self._epoch = epoch, self._batches(np.random.default_rng([self._seed, epoch]))
        chosen = self._epoch[1][step]
        return self._examples[chosen], self._references[chosen]

    def _batches(self, random: np.random.Generator) -> Array:
        """The last batch is filled up from the first."""
        order = np.resize(random.permutation(len(self._examples)), self.updates_per_epoch * self._size)
        if self._lengths is None:
            return order.reshape(-1, self._size)
        pools = np.arange(len(order)) // (self._size * _BATCHES_IN_A_POOL)
        return random.permutation(order[np.lexsort((self._lengths[order], pools))].reshape(-1, self._size))
