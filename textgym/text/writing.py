"""Write rows of word ids as text."""

from collections.abc import Callable, Sequence

import numpy as np

from textgym.compiled import Array, kernel
from textgym.text.growing import SHARED, Growing
from textgym.text.interning import code_points, text_of
from textgym.text.ragged import Ragged, offsets_of

Spelling = Callable[[str], tuple[str, int]]
"""From a word to its text, and the sum of the flags below."""
JOINS_LEFT, JOINS_RIGHT, QUOTE = 1, 2, 4  # a quote opens and closes by turns
_SPACE, _NEWLINE = ord(" "), ord("\n")


def spaced(word: str) -> tuple[str, int]:
    """The spelling that leaves words as they are, with a space between all."""
    return word, 0


def _spell(words: Sequence[str]) -> Ragged:
    return Ragged(code_points("".join(words)).copy(), offsets_of(list(map(len, words))))


class Writer:
    """Writes the ids of a growing list of words."""

    def __init__(self, words: Sequence[str], spelling: Spelling) -> None:
        self._words, self._spelling, self._learned = words, spelling, 0
        self._spellings = none = _spell([])
        self._codes, self._offsets, self._joins = map(Growing, (none.values, none.offsets, np.zeros(0, np.uint8)))

    def write(self, ids: Array, lengths: Array, chosen: Array) -> list[str]:
        """The text of each chosen row: `ids` is (B, T), `lengths` and the mask `chosen` are (B,)."""
        spellings = self.spellings()
        codes = _write(ids, lengths, chosen, spellings.values, spellings.offsets, self._joins.rows)
        return text_of(codes).split("\n")[:-1]

    def write_one(self, ids: Array | Sequence[int]) -> str:
        row = np.array([ids], np.int32)
        return self.write(row, np.array([len(ids)], np.int32), np.ones(1, bool))[0]

    def write_all(self, texts: Ragged) -> list[str]:
        return [self.write_one(texts[index]) for index in range(len(texts))]

    def spellings(self) -> Ragged:
        """Each word's code points."""
        if self._learned < len(self._words):
            with SHARED:
                if new := self._words[self._learned :]:
                    self._learn(new)
        return self._spellings

    def _learn(self, words: Sequence[str]) -> None:
        joins = np.zeros(len(words), np.uint8)
        if self._spelling is not spaced:
            words, joins[:] = zip(*map(self._spelling, words), strict=True)
        spelled = _spell(words)
        self._offsets.extend(spelled.offsets[1:] + len(self._codes.rows))
        self._codes.extend(spelled.values)
        self._joins.extend(joins)
        self._spellings = Ragged(self._codes.rows, self._offsets.rows)
        self._learned += len(words)


@kernel
def _write(ids: Array, lengths: Array, chosen: Array, codes: Array, offsets: Array, joins: Array) -> Array:
    size = 0
    for row in range(len(ids)):
        if chosen[row]:
            size += lengths[row] + 1
            for word in ids[row, : lengths[row]]:
                size += offsets[word + 1] - offsets[word]
    text, at = np.empty(size, np.int32), 0
    for row in range(len(ids)):
        if not chosen[row]:
            continue
        touching, quoted = True, False
        for word in ids[row, : lengths[row]]:
            join = joins[word]
            if join == QUOTE:
                join, quoted = JOINS_LEFT if quoted else JOINS_RIGHT, not quoted
            if not touching and not join & JOINS_LEFT:
                text[at] = _SPACE
                at += 1
            for place in range(offsets[word], offsets[word + 1]):
                text[at] = codes[place]
                at += 1
            touching = (join & JOINS_RIGHT) != 0
        text[at] = _NEWLINE
        at += 1
    return text[:at]
