"""The scorer of any term that adds up a value for each word."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np

from textgym.compiled import Array, in_place_kernel
from textgym.rewards.batch import Batch, Scorer


def word_sum_scorer(batch: Batch, key: Hashable, values_of: Callable[[Sequence[str]], Array]) -> Scorer:
    values = batch.examples.lexicon.table(key, values_of, batch.sayable)
    return partial(_sum_words, batch.words, batch.lengths, values, running_totals(batch))


def running_totals(batch: Batch) -> Array:
    """Room for a total after each word, from 0; taking words back then costs nothing."""
    return np.zeros((batch.words.shape[0], batch.words.shape[1] + 1))


@in_place_kernel
def _sum_words(
    words: Array, lengths: Array, values: Array, totals: Array, due: Array, known: Array, scores: Array
) -> None:
    for row in range(len(due)):
        if due[row]:
            for at in range(known[row], lengths[row]):
                totals[row, at + 1] = totals[row, at] + values[words[row, at]]
            scores[row] = totals[row, lengths[row]]
