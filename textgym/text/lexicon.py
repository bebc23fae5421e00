"""Every word that a reward may meet, each with an id of its own."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property

import numpy as np

from textgym.compiled import Array
from textgym.text.growing import Growing
from textgym.text.interning import Interned
from textgym.text.ragged import Ragged
from textgym.text.vocabulary import Vocabulary
from textgym.text.writing import Writer


class Lexicon:
    """A vocabulary's words, then every other word in the data. It grows, and no id ever changes.

    A `<unk>` in the data gets an id apart from the `<unk>` that an agent can say, so the two never match.
    """

    def __init__(self, source: Vocabulary | Interned) -> None:
        self._source = source
        self.vocab = source if isinstance(source, Vocabulary) else None
        self._tables: dict[Hashable, Growing] = {}
        self.unk_id = -1 if self.vocab is None else self.vocab.unk_id
        """The word that matches nothing, or -1 where texts are scored just as they are."""

    @cached_property
    def words(self) -> list[str]:
        return list(self._source.words) if isinstance(self._source, Vocabulary) else self._source.words()

    @cached_property
    def writer(self) -> Writer:
        """Writes ids as the vocabulary decodes them."""
        return self.readable_writer if self.vocab is not None and self.vocab.readable else self._spaced_writer

    @cached_property
    def _spaced_writer(self) -> Writer:
        return Writer(self.words, readable=False)

    @cached_property
    def readable_writer(self) -> Writer:
        """Writes ids as ordinary text, whatever the corpus's spelling."""
        return Writer(self.words, readable=True)

    @cached_property
    def _ids(self) -> dict[str, int]:
        unmatched = () if self.vocab is None else (self.vocab.unk_id, self.vocab.eos_id)
        return {word: index for index, word in enumerate(self.words) if index not in unmatched}

    def add(self, words: Iterable[str]) -> Array:
        """The ids of these words, giving new ones to words not met before."""
        ids = []
        for word in words:
            if word not in self._ids:
                self._ids[word] = len(self.words)
                self.words.append(word)
            ids.append(self._ids[word])
        return np.array(ids, np.int32)

    def spellings(self) -> Ragged:
        """Each word's code points."""
        return self._spaced_writer.spellings()

    def table(self, key: Hashable, describe: Callable[[Sequence[str]], Array], size: int | None = None) -> Array:
        """A row for each word, or for the first `size` at least. Under one key, `describe` sees each word once."""
        if (table := self._tables.get(key)) is None:
            table = self._tables[key] = Growing(describe(self.words[:size]))
        elif new_words := self.words[len(table.rows) : size]:
            table.extend(describe(new_words))
        return table.rows

    def first(self, count: int) -> "Lexicon":
        """Another lexicon, with only this many of the words."""
        shorter = Lexicon(self._source)
        shorter.words = self.words[:count]
        shorter._tables = {key: Growing(table.rows[:count].copy()) for key, table in self._tables.items()}
        return shorter
