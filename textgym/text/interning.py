"""Split many texts on white space and number their words, without a Python object for each word."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textgym.compiled import Array, inlined, kernel, signed, unsigned
from textgym.text.ragged import Ragged

# Exactly the characters on which `str.split` splits; the last entry stands for all later ones.
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])
_SCATTER = unsigned(0x9E3779B97F4A7C15)
# A word's key is its characters as a number in base 129. Its shape is its length, plus 2^32 for each character
# beyond ASCII. The two name a word of up to 9 ASCII characters exactly; other words are also compared.
_KEY, _SHAPE, _END = range(3)
_LENGTH, _NAMED_BY_KEY = (1 << 32) - 1, 9


def code_points(text: str) -> Array:
    return np.frombuffer(codecs.utf_32_le_encode(text)[0], np.int32)


def text_of(codes: Array) -> str:
    return codecs.utf_32_le_decode(codes.data)[0]


@dataclass(slots=True)
class Interned:
    """Texts as ids, numbered in order of first appearance."""

    texts: Ragged
    spellings: Array  # the code points of each distinct word, and a space after each

    def words(self) -> list[str]:
        return text_of(self.spellings).split()


def intern(texts: Sequence[str]) -> Interned:
    sizes = np.fromiter(map(len, texts), np.int64, len(texts))
    ids, offsets, spellings = _intern(code_points(" ".join(texts) + " "), sizes, _IS_SPACE)
    return Interned(Ragged(ids, offsets), spellings)


@kernel
def _intern(codes: Array, sizes: Array, is_space: Array) -> tuple[Array, Array, Array]:
    ids, offsets = np.empty(len(codes) // 2, np.int32), np.zeros(len(sizes) + 1, np.int64)
    spellings, spelled = np.empty(len(codes), np.int32), 0
    found = np.empty(((sizes.max() if len(sizes) else 0) // 2 + 2, 3), np.int64)  # the words of one text
    distinct, count, slots = np.empty((len(ids), 3), np.int64), 0, np.full(256, -1, np.int32)
    start = 0
    for text, size in enumerate(sizes):
        words = _find_words(codes, start, start + size + 1, is_space, found)
        start += size + 1
        offsets[text + 1] = offsets[text] + words
        while 4 * (count + words) > len(slots):
            slots = _rehashed(distinct[:count], 4 * len(slots))
        for word in range(words):
            slot = _slot(slots, distinct, spellings, found, word, codes)
            if slots[slot] < 0:
                length = found[word, _SHAPE] & _LENGTH
                for place in range(length + 1):
                    spellings[spelled + place] = codes[found[word, _END] - length + place]
                distinct[count, _KEY], distinct[count, _SHAPE] = found[word, _KEY], found[word, _SHAPE]
                distinct[count, _END], slots[slot] = spelled + length, count
                spelled, count = spelled + length + 1, count + 1
            ids[offsets[text] + word] = slots[slot]
    return ids[: offsets[-1]], offsets, spellings[:spelled]


@inlined
def _find_words(codes: Array, start: int, stop: int, is_space: Array, found: Array) -> int:
    """Written without branches: where words end cannot be predicted."""
    count, key, shape = unsigned(0), 0, 0
    for at in range(unsigned(start), unsigned(stop)):
        code = codes[at]
        found[count, _KEY], found[count, _SHAPE], found[count, _END] = key, shape, at
        inside = signed(is_space[min(unsigned(code), unsigned(len(is_space) - 1))]) - 1  # all ones, or 0
        count += unsigned((shape & ~inside) != 0)
        key, shape = (key * 129 + code) & inside, (shape + 1 + (signed(code > 127) << 32)) & inside
    return signed(count)


@inlined
def _slot(slots: Array, distinct: Array, spellings: Array, found: Array, word: int, codes: Array) -> int:
    """The slot that holds this word's id, or the empty one that would."""
    key, shape = found[word, _KEY], found[word, _SHAPE]
    slot = _first_slot(key, slots)
    while slots[slot] >= 0:
        other = unsigned(slots[slot])
        if distinct[other, _KEY] == key and distinct[other, _SHAPE] == shape:
            differing = 0
            for back in range(1, (shape & _LENGTH) + 1 if shape > _NAMED_BY_KEY else 0):
                differing |= spellings[distinct[other, _END] - back] ^ codes[found[word, _END] - back]
            if differing == 0:
                break
        slot = (slot + unsigned(1)) & unsigned(len(slots) - 1)
    return slot


@inlined
def _first_slot(key: int, slots: Array) -> int:
    return ((unsigned(key) * _SCATTER) >> unsigned(32)) & unsigned(len(slots) - 1)


@kernel
def _rehashed(distinct: Array, size: int) -> Array:
    slots = np.full(size, -1, np.int32)
    for word in range(len(distinct)):
        slot = signed(_first_slot(distinct[word, _KEY], slots))
        while slots[slot] >= 0:
            slot = (slot + 1) & (size - 1)
        slots[slot] = word
    return slots
