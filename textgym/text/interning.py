"""Split many texts on white space and number their words, without a Python object for each word."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textgym.compiled import Array, inlined, kernel
from textgym.text.ragged import Ragged

# Exactly the characters on which `str.split` splits; the last entry stands for all later ones.
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])
_SCATTER = np.uint64(0x9E3779B97F4A7C15)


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
    ids = np.empty(len(codes) // 2, np.int32)
    offsets = np.zeros(len(sizes) + 1, np.int64)
    spellings = np.empty(len(codes), np.int32)
    starts = np.zeros(len(ids) + 1, np.int64)  # of each distinct word in `spellings`
    hashes = np.empty(len(ids), np.uint64)
    slots = np.full(256, -1, np.int32)
    count = distinct = at = 0
    for text in range(len(sizes)):
        stop = at + sizes[text]
        while at <= stop:
            start, hashed = at, np.uint64(0)
            while not is_space[min(codes[at], len(is_space) - 1)]:
                hashed = (hashed + np.uint64(codes[at])) * _SCATTER
                at += 1
            size = at - start
            at += 1
            if size == 0:
                continue
            slot = _slot_of(hashed, slots)
            while slots[slot] >= 0:
                word = slots[slot]
                if hashes[word] == hashed and _spelled(spellings, starts, word, codes, start, size):
                    break
                slot = (slot + 1) & (len(slots) - 1)
            if slots[slot] >= 0:
                ids[count] = slots[slot]
            else:
                ids[count] = slots[slot] = distinct
                hashes[distinct] = hashed
                for place in range(size + 1):
                    spellings[starts[distinct] + place] = codes[start + place]
                starts[distinct + 1] = starts[distinct] + size + 1
                distinct += 1
                if 4 * distinct > len(slots):
                    slots = _rehashed(hashes[:distinct], 4 * len(slots))
            count += 1
        offsets[text + 1] = count
    return ids[:count], offsets, spellings[: starts[distinct]]


@inlined
def _slot_of(hashed: np.uint64, slots: Array) -> int:
    return int(np.int64(hashed >> np.uint64(32)) & (len(slots) - 1))


@inlined
def _spelled(spellings: Array, starts: Array, word: int, codes: Array, start: int, size: int) -> bool:
    if starts[word + 1] - starts[word] != size + 1:
        return False
    place = 0
    while place < size and spellings[starts[word] + place] == codes[start + place]:
        place += 1
    return place == size


@kernel
def _rehashed(hashes: Array, size: int) -> Array:
    slots = np.full(size, -1, np.int32)
    for word in range(len(hashes)):
        slot = _slot_of(hashes[word], slots)
        while slots[slot] >= 0:
            slot = (slot + 1) & (size - 1)
        slots[slot] = word
    return slots
