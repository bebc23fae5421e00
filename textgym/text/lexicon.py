"""Every word that a reward may meet, each with an id of its own."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from textgym.compiled import Array
from textgym.text.growing import SHARED, Growing, made_once
from textgym.text.interning import Interned
from textgym.text.ragged import Ragged
from textgym.text.schemes import SCHEMES, within_words
from textgym.text.vocabulary import Vocabulary
from textgym.text.writing import Spelling, Writer, spaced


class Lexicon:
    """A vocabulary's words, then every other word in the data. It grows, and no id ever changes.

    A `<unk>` in the data gets an id apart from the `<unk>` that an agent can say, so the two never match.
    """

    def __init__(self, source: Vocabulary | Interned, tokenized: bool = False) -> None:
        self._source, self.tokenized = source, tokenized
        self.vocab = source if isinstance(source, Vocabulary) else None
        self.scheme = SCHEMES["moses" if self.vocab is None else self.vocab.scheme]
        self.unk_id = -1 if self.vocab is None else self.vocab.unk_id
        """The word that matches nothing, or -1 where texts are scored just as they are."""
        self.derived_entries = 0
        """How many entries the results of `derived` hold for words that agents have generated."""
        self._tables: dict[Hashable, Growing] = {}
        self._derived: dict[Hashable, Any] = {}

    @cached_property
    def words(self) -> list[str]:
        return list(self._source.words) if isinstance(self._source, Vocabulary) else self._source.words()

    @cached_property
    def writer(self) -> Writer:
        """Writes ids as the vocabulary decodes them."""
        return self.writer_of(spaced if self.vocab is None else self.vocab.spelling)

    @property
    def scored_spelling(self) -> Spelling:
        """That of the text which metrics are given: ordinary, unless the data is tokenised."""
        if self.tokenized:
            return self.scheme.as_words
        return self.scheme.ordinary if self.vocab and self.vocab.readable else within_words(self.scheme.ordinary)

    def writer_of(self, spelling: Spelling) -> Writer:
        return self.derived(spelling, lambda: Writer(self.words, spelling))

    def derived[Derived](self, key: Hashable, make: Callable[[], Derived]) -> Derived:
        """Something that follows the words as they grow, made once."""
        return made_once(self._derived, key, make)

    def has_derived(self, key: Hashable) -> bool:
        return key in self._derived

    @cached_property
    def _ids(self) -> dict[str, int]:
        unmatched = () if self.vocab is None else (self.vocab.unk_id, self.vocab.eos_id)
        return {word: index for index, word in enumerate(self.words) if index not in unmatched}

    def add(self, words: Iterable[str]) -> Array:
        """The ids of these words, giving new ones to words not met before."""
        ids = []
        with SHARED:
            for word in words:
                if word not in self._ids:
                    self._ids[word] = len(self.words)
                    self.words.append(word)
                ids.append(self._ids[word])
        return np.array(ids, np.int32)

    def spellings(self) -> Ragged:
        """Each word's code points."""
        return self.writer_of(spaced).spellings()

    def table(self, key: Hashable, describe: Callable[[Sequence[str]], Array], size: int | None = None) -> Array:
        """A row for each word, or for the first `size` at least. Under one key, `describe` sees each word once."""
        with SHARED:
            if (table := self._tables.get(key)) is None:
                table = self._tables[key] = Growing(describe(self.words[:size]))
            elif new_words := self.words[len(table.rows) : size]:
                table.extend(describe(new_words))
            return table.rows

    def first(self, count: int) -> Lexicon:
        """Another lexicon, with only this many of the words."""
        shorter = Lexicon(self._source, self.tokenized)
        shorter.words = self.words[:count]
        shorter._tables = {key: Growing(table.rows[:count].copy()) for key, table in self._tables.items()}
        return shorter
