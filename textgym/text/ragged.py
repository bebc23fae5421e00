"""Many sequences in one flat array."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from textgym.compiled import Array, kernel


def offsets_of(lengths: Array | Sequence[int]) -> Array:
    """Where each of several sequences starts when they are laid end to end, then where the last stops."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:], dtype=np.int64)
    return offsets


@kernel
def largest_gap(offsets: Array) -> int:
    """The length of the longest sequence."""
    largest = 0
    for index in range(1, len(offsets)):
        largest = max(largest, offsets[index] - offsets[index - 1])
    return largest


def spans(starts: Array, lengths: Array) -> Array:
    """The indices start, start + 1, ... of every span, end to end."""
    offsets = offsets_of(lengths)
    indices: Array = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
    return indices


@dataclass(frozen=True, slots=True, eq=False)
class Ragged:
    """Sequence i is `values[offsets[i]:offsets[i + 1]]`."""

    values: Array  # int32
    offsets: Array  # int64, one longer than the number of sequences

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]]) -> Ragged:
        values = np.fromiter(chain.from_iterable(sequences), np.int32)
        return cls(values, offsets_of([len(sequence) for sequence in sequences]))

    @classmethod
    def of_padded(cls, rows: Array, lengths: Array) -> Ragged:
        """The first `lengths[i]` values of each row i."""
        return cls(rows[np.arange(rows.shape[1]) < lengths[:, None]], offsets_of(lengths))

    @classmethod
    def join(cls, parts: Sequence[Ragged]) -> Ragged:
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), offsets_of(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Array:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    @property
    def lengths(self) -> Array:
        lengths: Array = self.offsets[1:] - self.offsets[:-1]
        return lengths

    def slice(self, start: int, stop: int) -> Ragged:
        """Sequences `start` up to `stop`, without copying their values."""
        offsets = self.offsets[start : stop + 1]
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def take(self, indices: Array) -> Ragged:
        """The chosen sequences, in the order given."""
        if indices.min(initial=0) < 0:
            raise IndexError("Sequences are numbered from 0.")
        offsets = offsets_of(self.offsets[indices + 1] - self.offsets[indices])
        return Ragged(_gathered(self.values, self.offsets[indices], offsets), offsets)

    def mapped(self, table: Array) -> Ragged:
        """Each value replaced by its entry in the table."""
        return Ragged(table[self.values], self.offsets)

    def expanded(self, table: Ragged) -> Ragged:
        """Each value replaced by its whole sequence in the table."""
        pieces = table.take(self.values)
        return Ragged(pieces.values, pieces.offsets[self.offsets])

    def emptied(self) -> Ragged:
        return Ragged(self.values[:0], np.zeros_like(self.offsets))

    def never_empty(self, filler: int) -> Ragged:
        """With this value as each sequence that has none."""
        lengths = self.lengths
        return Ragged(np.insert(self.values, self.offsets[:-1][lengths == 0], filler), offsets_of(lengths.clip(1)))

    def padded(self, fill: int) -> Array:
        """One row for each sequence, as wide as the longest."""
        lengths = self.lengths
        rows = np.full((len(self), lengths.max(initial=0)), fill, np.int32)
        rows[np.arange(rows.shape[1]) < lengths[:, None]] = self.values
        return rows


@kernel
def _gathered(values: Array, starts: Array, offsets: Array) -> Array:
    gathered = np.empty(offsets[-1], values.dtype)
    for index, start in enumerate(starts):
        for place in range(offsets[index + 1] - offsets[index]):
            gathered[offsets[index] + place] = values[start + place]
    return gathered
