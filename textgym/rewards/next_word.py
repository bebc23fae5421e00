"""The rules paper's reward from the vector of the reference's next word (its section 4.1)."""

from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import Field

from textgym.compiled import Array, kernel
from textgym.rewards.batch import Batch, Scorer
from textgym.rewards.embedded import EmbeddedTerm, cosine
from textgym.rewards.term import Pay


class NextWord(EmbeddedTerm):
    """The sum of each word's cosine with the reference's word in the same place, less a cost for extra words.

    It is that of the best reference.
    """

    name: ClassVar[str] = "next_word"

    pay: Pay = "dense"
    overrun: float = Field(0.5, ge=0, le=100)
    """What each word past the reference's end costs. With the paper's 0, nothing teaches a policy to stop."""

    def scorer(self, batch: Batch) -> Scorer:
        totals = np.empty((len(batch.lengths), batch.examples.most_reference_words()))  # up to each reference word
        references = batch.examples.references.values, *batch.reference_arrays
        return partial(_next_word, batch.words, batch.lengths, *references, *self.vectors(batch), self.overrun, totals)


@kernel
def _next_word(
    words: Array,
    lengths: Array,
    ids: Array,
    example: Array,
    groups: Array,
    offsets: Array,
    vectors: Array,
    scales: Array,
    overrun: float,
    totals: Array,
    due: Array,
    known: Array,
    scores: Array,
) -> None:
    for row in range(len(due)):
        if due[row]:
            first, best = groups[example[row]], -np.inf
            for reference in range(first, groups[example[row] + 1]):
                start, place = offsets[reference], offsets[reference] - offsets[first]
                compared = min(lengths[row], offsets[reference + 1] - start)
                for at in range(known[row], compared):
                    before = totals[row, place + at - 1] if at else 0.0
                    totals[row, place + at] = before + cosine(vectors, scales, words[row, at], ids[start + at])
                earned = totals[row, place + compared - 1] if compared else 0.0
                best = max(best, earned - overrun * (lengths[row] - compared))
            scores[row] = best
