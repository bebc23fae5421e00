"""Hypotheses and references given as text, arranged as the batches that terms score."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from textgym.compiled import Array, kernel
from textgym.data.examples import Examples
from textgym.errors import InputError
from textgym.limits import MAX_REFERENCES, MAX_WORDS
from textgym.rewards.batch import END_TOKEN, Batch
from textgym.text.interning import intern
from textgym.text.lexicon import Lexicon
from textgym.text.ragged import Ragged, offsets_of

References = Iterable[str | Iterable[str]]
_WORDS_AT_ONCE = 1 << 14  # padded words in a batch: its scorers' arrays then stay in the cache


class Texts:
    written: list[str] | None = None
    """The hypotheses as they were written, if they have been cut into words since."""

    def __init__(
        self,
        hypotheses: Iterable[str],
        references: References | None = None,
        prompts: Iterable[str] | None = None,
        corpus: References | None = None,
    ) -> None:
        hypotheses = _as_list("hypotheses", hypotheses)
        count = len(hypotheses)
        reference_texts, counts = ([], [0] * count) if references is None else _flat("references", references, count)
        prompts = [] if prompts is None else _as_list("prompts", prompts, count)
        corpus_texts: list[str] = []
        self._corpus_counts: list[int] | None = None
        if corpus is not None:
            corpus_texts, self._corpus_counts = _flat("corpus", corpus, None)
        try:
            interned = intern(hypotheses + reference_texts + prompts + corpus_texts)
        except TypeError:
            raise InputError("Hypotheses, prompts and references must be strings.") from None
        self._all = texts = interned.texts
        self._first_of_corpus = len(texts) - len(corpus_texts)
        groups, offsets, (self._longest, self._sayable, without, empty) = _survey(
            texts.values, texts.offsets, np.array(counts, np.int64)
        )
        if self._longest > MAX_WORDS:
            raise InputError(f"A text has {self._longest:,} words, and the limit is {MAX_WORDS:,}.")
        if empty >= 0:
            raise InputError(f"A reference of hypothesis {empty + 1} is empty.")
        self.first_without_references = None if without < 0 else without
        reference_ids = Ragged(texts.values[texts.offsets[count] :][: offsets[-1]], offsets)
        if prompts:
            prompt_ids = texts.slice(self._first_of_corpus - count, self._first_of_corpus)
        else:
            prompt_ids = Ragged(texts.values, np.zeros(count + 1, np.int64))
        self.examples = Examples(Lexicon(interned), prompt_ids, reference_ids, groups, "this call")

    def batches(self) -> Iterator[Batch]:
        for rows in self._rows():
            words, lengths, endings = _padded(self._all.values, self._all.offsets, rows)
            texts = self.written and [self.written[row] for row in rows]
            yield Batch(words, lengths, endings, rows, self.examples, self._sayable, self._training, False, texts)

    def _rows(self) -> Iterator[Array]:
        """In order; or, where some texts are very long, by length, so that padding stays small."""
        count, at_once = len(self.examples), _WORDS_AT_ONCE // max(self._longest, 1)
        if at_once >= 128:
            for start in range(0, count, at_once):
                yield np.arange(start, min(start + at_once, count))
            return
        lengths = self._all.lengths[:count]
        rows = np.argsort(-lengths, kind="stable")
        while len(rows):
            at_once = max(1, _WORDS_AT_ONCE // max(lengths[rows[0]], 1))
            yield rows[:at_once]
            rows = rows[at_once:]

    def _training(self) -> Examples:
        if (counts := self._corpus_counts) is None:
            return self.examples
        texts, examples = self._all.slice(self._first_of_corpus, len(self._all)), self.examples
        return examples.derived(
            "corpus", lambda: Examples(examples.lexicon, examples.prompts, texts, offsets_of(counts), "the corpus")
        )


def _as_list(name: str, items: Iterable[Any], count: int | None = None) -> list[Any]:
    if isinstance(items, str):
        raise InputError(f"{name} must be a list, with an item for each hypothesis, not one string.")
    items = list(items)
    if count is not None and len(items) != count:
        raise InputError(f"There are {count:,} hypotheses but {name} has {len(items):,} items; give one for each.")
    return items


def _flat(name: str, groups: References, count: int | None) -> tuple[list[str], list[int]]:
    """All the texts, and how many each example has."""
    lists = _as_list(name, groups, count)
    kinds = set(map(type, lists))
    if kinds == {str}:
        return lists, [1] * len(lists)
    if kinds != {list}:
        lists = [[group] if isinstance(group, str) or not np.iterable(group) else list(group) for group in lists]
    texts, counts = list(chain.from_iterable(lists)), list(map(len, lists))
    if len(texts) > MAX_REFERENCES and max(counts) > MAX_REFERENCES:
        raise InputError(f"An example may have at most {MAX_REFERENCES:,} references.")
    return texts, counts


@kernel
def _survey(ids: Array, offsets: Array, counts: Array) -> tuple[Array, Array, tuple[int, int, int, int]]:
    """For hypotheses followed by their references: the references' groups and offsets, and four facts.

    They are the longest text's length, the number of ids that hypotheses use, the first hypothesis with no
    reference, and the first with an empty one (-1 for none).
    """
    groups, longest, sayable, without, empty = np.zeros(len(counts) + 1, np.int64), 0, 0, -1, -1
    for text in range(len(offsets) - 1):
        longest = max(longest, offsets[text + 1] - offsets[text])
    for at in range(offsets[len(counts)]):
        sayable = max(sayable, ids[at] + 1)
    for example in range(len(counts)):
        groups[example + 1] = groups[example] + counts[example]
        if without < 0 and counts[example] == 0:
            without = example
        for text in range(len(counts) + groups[example], len(counts) + groups[example + 1]):
            if empty < 0 and offsets[text] == offsets[text + 1]:
                empty = example
    reference_offsets = np.empty(groups[-1] + 1, np.int64)
    for text in range(len(reference_offsets)):
        reference_offsets[text] = offsets[len(counts) + text] - offsets[len(counts)]
    return groups, reference_offsets, (longest, sayable, without, empty)


@kernel
def _padded(ids: Array, offsets: Array, rows: Array) -> tuple[Array, Array, Array]:
    lengths, width = np.empty(len(rows), np.int32), 1
    for row, text in enumerate(rows):
        lengths[row] = offsets[text + 1] - offsets[text]
        width = max(width, lengths[row])
    words = np.zeros((len(rows), width), np.int32)
    for row, text in enumerate(rows):
        for at in range(lengths[row]):
            words[row, at] = ids[offsets[text] + at]
    return words, lengths, np.full(len(rows), END_TOKEN, np.int8)
