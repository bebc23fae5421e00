"""Sentence BLEU (Papineni et al. 2002), as sacrebleu computes it."""

import math
from typing import ClassVar, Literal, get_args

import numpy as np
from pydantic import Field

from textgym.compiled import Array, in_place_kernel, inlined, kernel
from textgym.rewards.batch import Batch, Scorer
from textgym.rewards.metric import Metric
from textgym.rewards.ngrams import word_matcher

Smoothing = Literal["none", "exp", "floor", "add-k"]
_SMOOTHINGS = get_args(Smoothing)
_NONE, _EXP, _FLOOR, _ADD_K = range(len(_SMOOTHINGS))


class Bleu(Metric):
    """sacrebleu's sentence BLEU, from 0 to 1."""

    name: ClassVar[str] = "bleu"

    order: int = Field(4, ge=1, le=16)
    """The longest n-grams."""
    smooth: Smoothing = "exp"
    """For an order with no match."""
    smooth_value: float | None = Field(None, ge=0)
    """By default 0.1 for `floor` and 1 for `add-k`."""
    effective_order: bool = True
    """Leave out the orders that the completion is too short for."""

    def scorer(self, batch: Batch) -> Scorer:
        matcher = word_matcher(batch, self.order, merged=True)
        value = (0.1 if self.smooth == "floor" else 1.0) if self.smooth_value is None else self.smooth_value
        settings = _SMOOTHINGS.index(self.smooth), value, self.effective_order
        arguments = (matcher.matches, batch.lengths, *batch.reference_arrays, *settings)

        def score(due: Array, known: Array, scores: Array) -> None:
            matcher.update(due, known)
            _bleu(*arguments, due, scores)

        return score


@in_place_kernel
def _bleu(
    matches: Array,
    lengths: Array,
    example: Array,
    groups: Array,
    offsets: Array,
    smoothing: int,
    value: float,
    effective_order: bool,
    due: Array,
    scores: Array,
) -> None:
    for row in range(len(due)):
        if not due[row]:
            continue
        scores[row], length = 0.0, lengths[row]
        if matches[row, 0, 0] == 0:
            continue
        numerator, denominator, orders, halved = 1.0, 1.0, 0, 1.0
        for n in range(matches.shape[2]):
            added = value if smoothing == _ADD_K and n else 0.0
            correct, total = matches[row, 0, n] + added, max(length - n, 0) + added
            if total == 0:
                numerator *= effective_order
                break
            if correct == 0:
                halved /= 2
                correct = halved if smoothing == _EXP else value if smoothing == _FLOOR else 0.0
            numerator, denominator, orders = numerator * correct, denominator * total, orders + 1
        closest = _closest_length(offsets, groups[example[row]], groups[example[row] + 1], length)
        scores[row] = math.exp(math.log(numerator / denominator) / orders + min(0.0, 1 - closest / length))


@inlined
def _closest_length(offsets: Array, first: int, stop: int, length: int) -> int:
    """The length of the reference that is nearest to this, the shorter on a tie."""
    closest = 1 << 30
    for reference in range(first, stop):
        size = offsets[reference + 1] - offsets[reference]
        if 2 * abs(size - length) + (size > length) < 2 * abs(closest - length) + (closest > length):
            closest = size
    return closest


@kernel
def _closest_lengths(lengths: Array, example: Array, groups: Array, offsets: Array) -> Array:
    closest = np.empty(len(lengths))
    for row, each in enumerate(example):
        closest[row] = _closest_length(offsets, groups[each], groups[each + 1], lengths[row])
    return closest


def bleu_counts(batch: Batch) -> Array:
    """What corpus BLEU sums, (B, 10): the matches and the n-grams of each order, the length, and the reference's."""
    matcher = word_matcher(batch, 4, merged=True)
    matcher.update(*batch.all_unread())
    ngrams = np.maximum(batch.lengths[:, None] - np.arange(4), 0)
    closest = _closest_lengths(batch.lengths, *batch.reference_arrays)
    return np.column_stack([matcher.matches[:, 0], ngrams, batch.lengths, closest])
