"""ROUGE-1, ROUGE-2 and ROUGE-L (Lin 2004), as rouge-score computes them."""

from functools import partial
from typing import ClassVar, Literal

import numpy as np

from textgym.compiled import Array, in_place_kernel, inlined, kernel, unsigned
from textgym.rewards.batch import Batch, Scorer
from textgym.rewards.metric import Metric
from textgym.rewards.ngrams import word_matcher

_COCO_BETA, _FEW_WORDS = 1.2, 4
_ONE, _ALL_ONES = unsigned(1), ~unsigned(0)


class Rouge1(Metric):
    """The F1 of shared words, against the best reference."""

    name: ClassVar[str] = "rouge1"
    standard: ClassVar[str] = "rouge"
    order: ClassVar[int] = 1

    def scorer(self, batch: Batch) -> Scorer:
        matcher = word_matcher(batch, self.order)

        def score(due: Array, known: Array, scores: Array) -> None:
            matcher.update(due, known)
            _rouge_n(matcher.matches, batch.lengths, *batch.reference_arrays, due, scores)

        return score


class Rouge2(Rouge1):
    """The F1 of shared pairs of words, against the best reference."""

    name: ClassVar[str] = "rouge2"
    order: ClassVar[int] = 2


class RougeL(Metric):
    """The F1 of the longest common subsequence, against the best reference."""

    name: ClassVar[str] = "rougeL"
    standard: ClassVar[str] = "rouge"

    form: Literal["f1", "coco"] = "f1"
    """`coco` takes the best precision and the best recall apart, and weighs recall by 1.2."""

    def standard_tokenizer(self) -> str:
        return "ptb" if self.form == "coco" else self.standard

    def scorer(self, batch: Batch) -> Scorer:
        examples, rows = batch.examples, len(batch.lengths)
        blocks = examples.most_reference_words() // 64 + examples.most_references()
        state = np.empty((rows, 2, blocks), np.uint64), np.zeros(rows, np.int32)
        work = np.zeros(batch.sayable, np.uint64), np.empty(batch.words.shape[1], np.uint64)
        texts = batch.words, batch.lengths, examples.references.values, *batch.reference_arrays
        return partial(_rouge_l, *texts, *state, *work, self.form == "coco")


@inlined
def f_score(precision: float, recall: float, beta: float) -> float:
    weighted = beta**2 * precision + recall
    return (1 + beta**2) * precision * recall / weighted if weighted > 0 else 0.0


@in_place_kernel
def _rouge_n(
    matches: Array, lengths: Array, example: Array, groups: Array, offsets: Array, due: Array, scores: Array
) -> None:
    n = matches.shape[2] - 1
    for row in range(len(due)):
        if due[row]:
            first, best = groups[example[row]], 0.0
            for reference in range(first, groups[example[row] + 1]):
                shared = matches[row, reference - first, n]
                if shared:
                    best = max(best, 2 * shared / (lengths[row] + offsets[reference + 1] - offsets[reference] - 2 * n))
            scores[row] = best


@kernel
def _rouge_l(
    words: Array,
    lengths: Array,
    ids: Array,
    example: Array,
    groups: Array,
    offsets: Array,
    unmatched: Array,
    newest: Array,
    places: Array,
    carries: Array,
    as_coco: bool,
    due: Array,
    known: Array,
    scores: Array,
) -> None:
    """Bit-parallel LCS (Crochemore et al. 2001): a bit for each reference word, whose zeros count the LCS.

    `unmatched[row, t % 2]` holds the bits after t words, for the two newest t, so one word can be taken back.
    """
    for row in range(len(due)):
        if not due[row]:
            continue
        length, block = lengths[row], 0
        kept = known[row] if known[row] >= newest[row] - 1 else 0
        newest[row] = max(length, newest[row] if kept else 0)
        best = precision = recall = 0.0
        for reference in range(groups[example[row]], groups[example[row] + 1]):
            common, size = 0, offsets[reference + 1] - offsets[reference]
            for start in range(offsets[reference], offsets[reference + 1], 64):
                stop, lowest = min(start + 64, offsets[reference + 1]), start == offsets[reference]
                tabled = length - kept > _FEW_WORDS  # then a table of places repays making it
                if tabled:
                    _toggle_places(places, ids, start, stop)
                bits = unmatched[row, kept & 1, block] if kept else _ALL_ONES
                for at in range(kept, length):
                    word, carry = words[row, at], unsigned(0) if lowest else carries[at]
                    found = bits & (
                        places[word] if tabled and word < len(places) else _places(ids, start, stop - start, word)
                    )
                    total = bits + found + carry
                    carries[at] = (total < bits) | ((total == bits) & (carry == _ONE))
                    unmatched[row, ~at & 1, block] = bits = total | (bits - found)
                if tabled:
                    _toggle_places(places, ids, start, stop)
                common, block = common + _count_ones(~bits), block + 1
            best = max(best, 2 * common / (length + size))
            precision, recall = max(precision, common / max(length, 1)), max(recall, common / size)
        scores[row] = f_score(precision, recall, _COCO_BETA) if as_coco else best


@inlined
def _toggle_places(places: Array, ids: Array, start: int, stop: int) -> None:
    """Set each word's bits in the table, or clear them again."""
    for at in range(start, stop):
        if ids[at] < len(places):
            places[ids[at]] ^= _ONE << unsigned(at - start)


@inlined
def _places(ids: Array, start: int, count: int, word: int) -> int:
    """A bit for each place at which the word stands."""
    places, first = unsigned(0), unsigned(start)
    for place in range(unsigned(count)):  # unsigned, so that no index is tested for wrapping around
        places |= unsigned(ids[first + place] == word) << place
    return places


@inlined
def _count_ones(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - _ONE
        count += 1
    return count
