"""CIDEr-D (Vedantam et al. 2015), as pycocoevalcap computes it, with frozen frequencies."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from textgym.compiled import Array, inlined, kernel
from textgym.data.examples import Examples
from textgym.errors import InputError
from textgym.rewards.batch import END_TOKEN, STOP_WORD, Batch, Scorer
from textgym.rewards.metric import Metric
from textgym.rewards.ngrams import Matcher, ReferenceIndex
from textgym.rewards.repetition import earlier_copies
from textgym.text.ragged import Ragged

_ORDER, _SIGMA = 4, 6.0
_END = np.iinfo(np.int32).max  # the end token, as a word
_ROOT, _RARE = -1, -2  # an n-gram is named by its place among the frequencies' keys


class Cider(Metric):
    """CIDEr-D, from 0 to 10: n-grams weighted by how few training examples have them."""

    name: ClassVar[str] = "cider"
    standard: ClassVar[str] = "ptb"
    needs_corpus: ClassVar[bool] = True

    end_token: bool | None = None
    """Count the ending as a word, so that cutting a sentence off does not pay. By default only in an env."""

    def scorer(self, batch: Batch) -> Scorer:
        with_end = batch.in_env if self.end_token is None else self.end_token
        examples, training = batch.examples, batch.training()
        if len(training) < 2 or not training.have_references:
            raise InputError(
                f"cider takes its frequencies from the references of at least two examples, and {training.origin} "
                "has fewer, so every score would be 0. Give textgym.score a corpus=, or the env more training data."
            )
        frequencies = training.derived(("frequencies", with_end), lambda: _count(training, with_end))
        index, reference_norms = examples.derived(("cider", with_end), lambda: _prepare(examples, with_end))
        rows, width = batch.words.shape
        symbols, lengths = np.zeros((rows, width + 1), np.int32), np.zeros(rows, np.int32)
        matcher, shape = Matcher(index, symbols, lengths, batch), (rows, width + 2, _ORDER)
        weights, norms = np.empty(shape), np.empty(shape)
        state = np.empty(shape, np.int64), weights, norms
        references = index.references.values, batch.example, index.groups, index.references.offsets, reference_norms

        def score(due: Array, known: Array, scores: Array) -> None:
            _read(
                batch.words, batch.lengths, batch.endings, with_end, symbols, lengths, *frequencies, *state, due, known
            )
            matcher.update(due, known, weights)
            _cider(matcher.matches, norms, lengths, *references, *frequencies, due, scores)

        return score


class _Frequencies(NamedTuple):
    """The n-grams of two or more examples; any other weighs as much as an n-gram can."""

    keys: Array  # sorted
    weights: Array  # (log examples - log examples with the n-gram)^2; the last is that of any other n-gram


def _references(examples: Examples, with_end: bool) -> Ragged:
    texts = examples.references
    if not with_end:
        return texts
    return Ragged(np.insert(texts.values, texts.offsets[1:], _END), texts.offsets + np.arange(len(texts) + 1))


def _prepare(examples: Examples, with_end: bool) -> tuple[ReferenceIndex, Array]:
    """The index, and room for each reference's norms, which are worked out when it is first played."""
    index = ReferenceIndex(_references(examples, with_end), examples.groups, _ORDER)
    return index, np.full((len(examples.references), _ORDER), -1.0)


def _count(training: Examples, with_end: bool) -> _Frequencies:
    """Order by order, extending only the n-grams that several examples have."""
    texts = _references(training, with_end)
    owners = np.repeat(np.arange(len(training), dtype=np.int32), np.diff(texts.offsets[training.groups]))
    starts_text = np.zeros(len(owners) + 1, bool)
    starts_text[texts.offsets] = True
    ends, parents = np.arange(len(owners)), np.full(len(owners), _ROOT)
    keys: list[Array] = []
    counts: list[Array] = []
    for _ in range(_ORDER):
        unique, which = np.unique((parents << 32) + texts.values[ends], return_inverse=True)
        count = _count_owners(which, owners[ends], len(unique))
        places = sum(map(len, keys)) + np.cumsum(count > 1) - 1
        keys.append(unique[count > 1])
        counts.append(count[count > 1])
        extends = (count[which] > 1) & ~starts_text[ends + 1]
        ends, parents = ends[extends] + 1, places[which[extends]]
    return _Frequencies(np.concatenate(keys), np.log(len(training) / np.concatenate([*counts, [1]])) ** 2)


@kernel
def _count_owners(ngrams: Array, owners: Array, size: int) -> Array:
    """How many examples have each n-gram; `owners` ascends."""
    counts, last_owner = np.zeros(size, np.int64), np.full(size, -1)
    for at, ngram in enumerate(ngrams):
        counts[ngram] += last_owner[ngram] != owners[at]
        last_owner[ngram] = owners[at]
    return counts


@inlined
def _extended(keys: Array, parent: int, word: int) -> int:
    """The n-gram that is `parent` and then `word`."""
    key, low, size = (parent << 32) + word, 0, len(keys)
    if parent == _RARE or size == 0:
        return _RARE
    while size > 1:
        half = size >> 1
        low += half * (keys[low + half] <= key)
        size -= half
    return low if keys[low] == key else _RARE


@inlined
def _weigh(
    ids: Array, start: int, read: int, length: int, keys: Array, idf: Array, grams: Array, weights: Array, norms: Array
) -> None:
    """From word `read` on: each n-gram and its squared weight, by its last word; and the squared norms so far."""
    for n in range(_ORDER):
        norms[0, n] = 0.0
        for at in range(read, length):
            norms[at + 1, n] = norms[at, n]
            if at >= n:
                grams[at, n] = gram = _extended(keys, grams[at - 1, n - 1] if n else _ROOT, ids[start + at])
                weights[at, n] = idf[-1 if gram == _RARE else gram]
                norms[at + 1, n] += (2 * earlier_copies(ids, start, start + at, n + 1) + 1) * weights[at, n]


@kernel
def _read(
    words: Array,
    word_lengths: Array,
    endings: Array,
    with_end: bool,
    symbols: Array,
    lengths: Array,
    keys: Array,
    idf: Array,
    grams: Array,
    weights: Array,
    norms: Array,
    due: Array,
    known: Array,
) -> None:
    ids = symbols.ravel()
    for row in range(len(due)):
        if due[row]:
            for at in range(known[row], word_lengths[row]):
                symbols[row, at] = words[row, at]
            symbols[row, word_lengths[row]] = _END
            lengths[row] = word_lengths[row] + (with_end and endings[row] in (END_TOKEN, STOP_WORD))
            _weigh(
                ids, row * symbols.shape[1], known[row], lengths[row], keys, idf, grams[row], weights[row], norms[row]
            )


@kernel
def _cider(
    matches: Array,
    norms: Array,
    lengths: Array,
    ids: Array,
    example: Array,
    groups: Array,
    offsets: Array,
    reference_norms: Array,
    keys: Array,
    idf: Array,
    due: Array,
    scores: Array,
) -> None:
    for row in range(len(due)):
        if not due[row]:
            continue
        first, last, length, total = groups[example[row]], groups[example[row] + 1], lengths[row], 0.0
        for reference in range(first, last):
            size = offsets[reference + 1] - offsets[reference]
            if reference_norms[reference, 0] < 0:
                grams, weights = np.empty((size, _ORDER), np.int64), np.empty((size, _ORDER))
                running = np.empty((size + 1, _ORDER))
                _weigh(ids, offsets[reference], 0, size, keys, idf, grams, weights, running)
                for n in range(_ORDER):
                    reference_norms[reference, n] = running[size, n]
            cosines = 0.0
            for n in range(_ORDER):
                if matches[row, reference - first, n] > 0:
                    cosines += matches[row, reference - first, n] / math.sqrt(
                        norms[row, length, n] * reference_norms[reference, n]
                    )
            total += cosines * math.exp(-((length - size) ** 2) / (2 * _SIGMA**2))
        scores[row] = 10 * total / _ORDER / (last - first)
