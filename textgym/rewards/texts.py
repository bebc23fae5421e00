"""Hypotheses and references given as text, arranged as the batches that terms score."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from textgym.compiled import Array, kernel
from textgym.data.examples import Example, Examples
from textgym.data.fields import checked_fields
from textgym.errors import InputError
from textgym.limits import MAX_REFERENCES, MAX_WORDS
from textgym.rewards.batch import END_TOKEN, Batch
from textgym.rewards.term import Term
from textgym.text.conversations import as_prompt
from textgym.text.interning import Interned
from textgym.text.lexicon import Lexicon
from textgym.text.ragged import Ragged, offsets_of
from textgym.text.schemes import without_pieces
from textgym.text.scripts import UNSPACED_CHARACTER, unspaced_excess
from textgym.text.tokenizers import NO_WORD, Tokenizer

References = Iterable[str | Iterable[str]]
_LONGEST_UNSPACED_WORD = 4
_WORDS_AT_ONCE = 1 << 14  # padded words in a batch: its scorers' arrays then stay in the cache


class UnscorableError(InputError):
    """The fault lies in the texts, not in one metric or its tools."""


class _RawExamples:
    """Examples as they were written."""

    def __init__(self, prompts: list[str], references: list[str], counts: list[int]) -> None:
        self._prompts, self._references, self._counts = prompts, references, counts

    def __getitem__(self, index: int) -> Example:
        return Example(self._prompts[index] if self._prompts else "", self.groups[index])

    @cached_property
    def groups(self) -> list[list[str]]:
        return [self._references[start:stop] for start, stop in pairwise(accumulate(self._counts, initial=0))]


class Texts:
    """Each term gets them in its own words."""

    def __init__(
        self,
        hypotheses: Iterable[str],
        references: References | None = None,
        prompts: Iterable[Any] | None = None,
        corpus: References | None = None,
        *,
        tokenized: bool = False,
        lowercase: bool = False,
        fields: Iterable[Any] | None = None,
    ) -> None:
        self.hypotheses, self.tokenized, self.lowercase = _as_list("hypotheses", hypotheses), tokenized, lowercase
        count = len(self.hypotheses)
        targets, self.counts = ([], [0] * count) if references is None else _flat("references", references, count)
        self.prompts = [] if prompts is None else [*map(as_prompt, _as_list("prompts", prompts, count))]
        given = () if fields is None else _as_list("fields", fields, count)
        self.fields = [checked_fields(each, "score") for each in given]
        self.skipped: Array | None = None
        """Set it to learn which hypotheses a term does not apply to."""
        self.corpus, self.corpus_counts = _flat("corpus", () if corpus is None else corpus, None)
        self._all = self.hypotheses + targets + self.prompts + self.corpus
        self.examples = _RawExamples(self.prompts, targets, self.counts)
        try:
            joined = "".join(self._all)
        except TypeError:
            raise InputError("Hypotheses, prompts and references must be strings.") from None
        if tokenized and "@@" in joined:
            self._all = [*map(without_pieces, self._all)]
        self._has_unspaced = not joined.isascii() and bool(UNSPACED_CHARACTER.search(joined))
        if tokenized and self._has_unspaced and targets and all(map(_is_unsegmented, targets)):
            raise InputError(
                "The references have no spaces between their words, so they are not tokenized. Leave that out."
            )
        self._joined, self._by_tokenizer = joined, dict[Tokenizer, _Tokenized]()

    def __len__(self) -> int:
        return len(self.hypotheses)

    def require_references(self, needed_by: str) -> None:
        if 0 in self.counts:
            raise InputError(f"{needed_by} needs references, and hypothesis {self.counts.index(0) + 1} has none.")

    def batches(self, term: Term) -> Iterator[Batch]:
        """In the words that the term compares. A batch's `example` numbers its hypotheses."""
        for tokenizer, rows in self.tokenizers(term):
            if tokenizer not in self._by_tokenizer:
                self._by_tokenizer[tokenizer] = _Tokenized(self, tokenizer.intern(self._all, self._joined))
            written = None if tokenizer.of_metric else self.hypotheses
            for batch in self._by_tokenizer[tokenizer].batches(rows, written, term.scores_all_at_once):
                batch.skipped = self.skipped
                yield batch

    def tokenizers(self, term: Term) -> list[tuple[Tokenizer, Array | None]]:
        """Each with the hypotheses that it serves, or None for all."""
        own = term.tokenizer()
        usual = own.for_text(tokenized=self.tokenized, lowercase=self.lowercase)
        if not self._has_unspaced or (other := term.tokenizer(unspaced=True)) is own:
            return [(usual, None)]
        unspaced = np.array([unspaced_excess(" ".join(group)) > 0 for group in self.examples.groups])
        return [(each, rows.nonzero()[0]) for each, rows in ((usual, ~unspaced), (other, unspaced)) if rows.any()]


class _Tokenized:
    """The texts in one tokeniser's words."""

    def __init__(self, given: Texts, interned: Interned) -> None:
        count, counts, texts = len(given), np.array(given.counts, np.int64), interned.texts
        groups, offsets, (self._longest, self._sayable, has_empty) = _survey(texts.values, texts.offsets, counts)
        if self._longest > MAX_WORDS:
            raise UnscorableError(f"A text has {self._longest:,} words, and the limit is {MAX_WORDS:,}.")
        self._all, self._corpus_counts = texts, given.corpus_counts
        self._first_of_corpus = len(texts) - len(given.corpus)
        lexicon = Lexicon(interned, given.tokenized)
        references = Ragged(texts.values[texts.offsets[count] :][: offsets[-1]], offsets)
        if has_empty:
            for index, group in enumerate(given.examples.groups):
                if not all(map(str.strip, group)):
                    raise UnscorableError(f"A reference of hypothesis {index + 1} is empty.")
            references = references.never_empty(lexicon.add([NO_WORD])[0])  # such as punctuation alone, for ROUGE
        if given.prompts:
            prompts = texts.slice(self._first_of_corpus - count, self._first_of_corpus)
        else:
            prompts = Ragged(texts.values, np.zeros(count + 1, np.int64))
        self._examples = Examples(lexicon, prompts, references, groups, "this call", given.examples, given.fields.copy)

    def batches(self, chosen: Array | None, written: list[str] | None, at_once: bool) -> Iterator[Batch]:
        chosen = np.arange(len(self._examples)) if chosen is None else chosen
        for rows in [chosen] if at_once else self._rows(chosen):
            words, lengths, endings = _padded(self._all.values, self._all.offsets, rows)
            texts = written and [*map(written.__getitem__, rows.tolist())]
            yield Batch(words, lengths, endings, rows, self._examples, self._sayable, self._training, False, texts)

    def _rows(self, rows: Array) -> Iterator[Array]:
        """In order; or, where some texts are very long, by length, so that padding stays small."""
        if (at_once := _WORDS_AT_ONCE // max(self._longest, 1)) >= 128:
            for start in range(0, len(rows), at_once):
                yield rows[start : start + at_once]
            return
        lengths = self._all.lengths
        rows = rows[np.argsort(-lengths[rows], kind="stable")]
        while len(rows):
            at_once = max(1, _WORDS_AT_ONCE // max(lengths[rows[0]], 1))
            yield rows[:at_once]
            rows = rows[at_once:]

    def _training(self) -> Examples:
        if not (counts := self._corpus_counts):
            return self._examples
        texts, examples = self._all.slice(self._first_of_corpus, len(self._all)), self._examples
        return examples.derived(
            "corpus", lambda: Examples(examples.lexicon, examples.prompts, texts, offsets_of(counts), "the corpus")
        )


def _is_unsegmented(text: str) -> bool:
    return len(text.split()) == 1 and unspaced_excess(text) > _LONGEST_UNSPACED_WORD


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
def _survey(ids: Array, offsets: Array, counts: Array) -> tuple[Array, Array, tuple[int, int, bool]]:
    """For hypotheses followed by their references: the references' groups and offsets, and three facts.

    They are the longest text's length, the number of ids that hypotheses use, and whether a reference has no words.
    """
    groups, longest, sayable, has_empty = np.zeros(len(counts) + 1, np.int64), 0, 0, False
    for text in range(len(offsets) - 1):
        longest = max(longest, offsets[text + 1] - offsets[text])
    for at in range(offsets[len(counts)]):
        sayable = max(sayable, ids[at] + 1)
    for example in range(len(counts)):
        groups[example + 1] = groups[example] + counts[example]
    for text in range(len(counts), len(counts) + groups[-1]):
        has_empty |= offsets[text] == offsets[text + 1]
    reference_offsets = np.empty(groups[-1] + 1, np.int64)
    for text in range(len(reference_offsets)):
        reference_offsets[text] = offsets[len(counts) + text] - offsets[len(counts)]
    return groups, reference_offsets, (longest, sayable, has_empty)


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
