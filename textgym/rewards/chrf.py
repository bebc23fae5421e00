"""chrF (Popović 2015), as sacrebleu computes it."""

from collections.abc import Iterable
from typing import ClassVar

import numpy as np
from pydantic import Field

from textgym.compiled import Array, kernel
from textgym.rewards.batch import Batch, Scorer
from textgym.rewards.metric import Metric
from textgym.rewards.ngrams import Matcher, ReferenceIndex
from textgym.rewards.rouge import f_score

_MATCHES_NOTHING = -1


class Chrf(Metric):
    """sacrebleu's F-score of character n-grams, from 0 to 1, against the best reference."""

    name: ClassVar[str] = "chrf"
    standard: ClassVar[str] = "characters"
    has_word_tables: ClassVar[bool] = True

    order: int = Field(6, ge=1, le=16)
    """The longest n-grams."""
    beta: float = Field(2.0, gt=0)
    """How many times recall outweighs precision."""

    def scorer(self, batch: Batch) -> Scorer:
        return _ChrfScorer(batch, self.order, self.beta)


def corpus_chrf(term: Chrf, batches: Iterable[Batch]) -> float:
    """From the counts of all the examples."""
    totals = []
    for batch in batches:
        scorer = _ChrfScorer(batch, term.order, term.beta)
        scorer(*batch.all_unread(), np.empty(len(batch.lengths)))
        totals.append(scorer.counts().sum(0))
    counts = np.sum(totals, 0)
    matches, generated, expected = counts[:, counts[1] > 0]
    return f_score((matches / generated).mean(), (matches / expected).mean(), term.beta) if len(generated) else 0.0


class _ChrfScorer:
    """Spells each row's words out, without spaces, and matches the characters."""

    def __init__(self, batch: Batch, order: int, beta: float) -> None:
        examples, (rows, width) = batch.examples, batch.words.shape
        self._batch, self._beta, self._spellings = batch, beta, examples.lexicon.spellings()
        self._index = examples.derived(
            ("characters", order),
            lambda: ReferenceIndex(examples.references.expanded(self._spellings), examples.groups, order),
        )
        self._ends = np.zeros((rows, width + 1), np.int32)  # characters after each number of words
        self._lengths, self._known = np.zeros(rows, np.int32), np.zeros(rows, np.int32)
        self._characters, self._best = np.zeros((rows, 0), np.int32), np.zeros(rows, np.int64)
        self._make_room(6 * width)

    def __call__(self, due: Array, known: Array, scores: Array) -> None:
        batch, spellings = self._batch, self._spellings
        words = batch.words, batch.lengths, spellings.values, spellings.offsets, batch.examples.lexicon.unk_id
        while needed := _spell_out(*words, self._characters, self._ends, self._lengths, self._known, due, known):
            self._make_room(2 * needed)
        self._matcher.update(due, self._known)
        references = batch.example, self._index.groups, self._index.references.offsets
        _chrf(self._matcher.matches, self._lengths, *references, self._beta, self._best, due, scores)

    def counts(self) -> Array:
        """Against each row's best reference, (B, 3, N): the matches, the row's n-grams, and the reference's."""
        matches, offsets = self._matcher.matches[np.arange(len(self._best)), self._best], self._index.references.offsets
        best = self._index.groups[self._batch.example] + self._best
        sizes = self._lengths, offsets[best + 1] - offsets[best]
        generated, expected = (np.maximum(size[:, None] - np.arange(matches.shape[1]), 0) for size in sizes)
        return np.stack([matches, generated * (expected > 0), expected], 1)

    def _make_room(self, width: int) -> None:
        characters = np.zeros((len(self._lengths), width), np.int32)
        characters[:, : self._characters.shape[1]] = self._characters
        self._characters = characters
        self._matcher = Matcher(self._index, characters, self._lengths, self._batch)


@kernel
def _spell_out(
    words: Array,
    lengths: Array,
    codes: Array,
    offsets: Array,
    unk_id: int,
    characters: Array,
    ends: Array,
    character_lengths: Array,
    known_characters: Array,
    due: Array,
    known: Array,
) -> int:
    """0, or the width that some row needs and `characters` lacks."""
    for row in range(len(due)):
        if due[row]:
            for at in range(known[row], lengths[row]):
                word = words[row, at]
                ends[row, at + 1] = ends[row, at] + offsets[word + 1] - offsets[word]
                if ends[row, at + 1] > characters.shape[1]:
                    return int(ends[row, at + 1])
                for place in range(offsets[word + 1] - offsets[word]):
                    code = _MATCHES_NOTHING if word == unk_id else codes[offsets[word] + place]
                    characters[row, ends[row, at] + place] = code
            known_characters[row], character_lengths[row] = ends[row, known[row]], ends[row, lengths[row]]
    return 0


@kernel
def _chrf(
    matches: Array,
    lengths: Array,
    example: Array,
    groups: Array,
    offsets: Array,
    beta: float,
    best_reference: Array,
    due: Array,
    scores: Array,
) -> None:
    for row in range(len(due)):
        if due[row]:
            first, best = groups[example[row]], -1.0
            for reference in range(first, groups[example[row] + 1]):
                size = offsets[reference + 1] - offsets[reference]
                orders, precision, recall = min(matches.shape[2], lengths[row], size), 0.0, 0.0
                for n in range(orders):
                    precision += matches[row, reference - first, n] / (lengths[row] - n) / orders
                    recall += matches[row, reference - first, n] / (size - n) / orders
                score = f_score(precision, recall, beta)
                if score > best:
                    best, best_reference[row] = score, reference - first
            scores[row] = best
