"""Rewards against saying the same thing again."""

from functools import partial
from typing import ClassVar, Literal

from pydantic import Field

from textgym.compiled import Array, inlined, kernel
from textgym.rewards.batch import Batch, Scorer
from textgym.rewards.term import Pay, Term
from textgym.rewards.word_sums import running_totals


class Repetition(Term):
    """Minus the number of n-grams that the completion has used before."""

    name: ClassVar[str] = "repetition"

    pay: Pay = "dense"
    order: int = Field(1, ge=1, le=16)
    """The n-grams' length."""
    form: Literal["count", "unique_ratio"] = "count"
    """`unique_ratio` is distinct n-grams over all n-grams; with `pay="each_step"`, the rules paper's form."""

    def scorer(self, batch: Batch) -> Scorer:
        as_ratio = self.form == "unique_ratio"
        return partial(_repetition, batch.words, batch.lengths, running_totals(batch), self.order, as_ratio)


@inlined
def earlier_copies(ids: Array, start: int, end: int, order: int) -> int:
    """How often the n-gram that ends at `end` has ended earlier, in a text that begins at `start`."""
    earlier, copies = ids[start + order - 1 : end], 0
    for at in range(len(earlier)):  # with SIMD; most words are new
        copies += earlier[at] == ids[end]
    if order == 1 or copies == 0:
        return copies
    copies = 0
    for other in range(start + order - 1, end):
        if ids[other] == ids[end]:
            back = 1
            while back < order and ids[other - back] == ids[end - back]:
                back += 1
            copies += back == order
    return copies


@kernel
def _repetition(
    words: Array,
    lengths: Array,
    repeats: Array,
    order: int,
    as_ratio: bool,
    due: Array,
    known: Array,
    scores: Array,
) -> None:
    ids = words.ravel()
    for row in range(len(due)):
        if due[row]:
            start = row * words.shape[1]
            for at in range(known[row], lengths[row]):
                repeats[row, at + 1] = repeats[row, at] + (earlier_copies(ids, start, start + at, order) > 0)
            repeated, ngrams = repeats[row, lengths[row]], lengths[row] - order + 1
            if as_ratio:
                scores[row] = (ngrams - repeated) / ngrams if ngrams > 0 else 0.0
            else:
                scores[row] = 0.0 - repeated
