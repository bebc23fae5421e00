"""Write rows of word ids as text: spaced as tokens, or as people write."""

import html
import re
from collections.abc import Sequence

import numpy as np

from textgym.compiled import Array, kernel
from textgym.text.growing import Growing
from textgym.text.interning import code_points, text_of
from textgym.text.ragged import Ragged, offsets_of

_JOINS_LEFT, _JOINS_RIGHT, _QUOTE = 1, 2, 4
_SPACE, _NEWLINE = ord(" "), ord("\n")
_CLOSING = re.compile(r"[.!?]+|[,;:%)\]}”’»…。，、！？]|'[^\W\d]+|n't")
_OPENING = re.compile(r"[(\[{“‘„«¿¡$£#]")
_MOSES_ESCAPE = re.compile(r"&(amp|apos|quot|lt|gt|#91|#93|#124);")


def _as_written(word: str) -> tuple[str, int]:
    """A token's ordinary spelling, and which neighbours it touches."""
    if word.isalnum():
        return word, 0
    if word in ("@-@", "@,@", "@.@"):
        return word[1], _JOINS_LEFT | _JOINS_RIGHT
    word = _MOSES_ESCAPE.sub(lambda escape: html.unescape(escape[0]), word)
    if word == "/":
        return word, _JOINS_LEFT | _JOINS_RIGHT
    if word == '"':
        return word, _QUOTE
    return word, _JOINS_LEFT if _CLOSING.fullmatch(word) else _JOINS_RIGHT if _OPENING.fullmatch(word) else 0


def _spell(words: Sequence[str]) -> Ragged:
    """Each word's code points."""
    return Ragged(code_points("".join(words)).copy(), offsets_of(list(map(len, words))))


class Writer:
    """Writes the ids of a growing list of words. `readable` undoes tokenising; else spaces part all words."""

    def __init__(self, words: Sequence[str], readable: bool) -> None:
        self._words, self._readable = words, readable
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

    def spellings(self) -> Ragged:
        if (learned := len(self._joins.rows)) < len(self._words):
            self._learn(self._words[learned:])
        return self._spellings

    def _learn(self, words: Sequence[str]) -> None:
        joins = np.zeros(len(words), np.uint8)
        if self._readable:
            words, joins[:] = zip(*map(_as_written, words), strict=True)
        spelled = _spell(words)
        self._offsets.extend(spelled.offsets[1:] + len(self._codes.rows))
        self._codes.extend(spelled.values)
        self._joins.extend(joins)
        self._spellings = Ragged(self._codes.rows, self._offsets.rows)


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
            if join == _QUOTE:
                join, quoted = _JOINS_LEFT if quoted else _JOINS_RIGHT, not quoted
            if not touching and not join & _JOINS_LEFT:
                text[at] = _SPACE
                at += 1
            for place in range(offsets[word], offsets[word + 1]):
                text[at] = codes[place]
                at += 1
            touching = (join & _JOINS_RIGHT) != 0
        text[at] = _NEWLINE
        at += 1
    return text[:at]
