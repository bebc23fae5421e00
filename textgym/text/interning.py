"""Split many texts on white space and number their words, without a Python object for each word."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from textgym.compiled import Array, inlined, kernel, signed, unsigned
from textgym.errors import InputError
from textgym.text.ragged import Ragged

_WIDE_SPACE = re.compile(r"[^\S\x00-\x7f]")  # the characters beyond ASCII on which `str.split` splits
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_SCATTER, _GATHER_BITS = unsigned(0x9E3779B97F4A7C15), unsigned(0x0102040810204080)
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_CHUNK = 1 << 12  # bytes that are cut into words at once
_PADDING = " " * 96  # so that a block of 64 bytes, and 24 from a word's start, can always be read
# A word's first 16 bytes and its length name it exactly, unless it is longer; then the rest is compared too.
_LOW, _HIGH, _LENGTH, _START = range(4)


def code_points(text: str) -> Array:
    return np.frombuffer(codecs.utf_32_le_encode(text)[0], np.int32)


def text_of(codes: Array) -> str:
    return codecs.utf_32_le_decode(codes.data)[0]


@dataclass(slots=True)
class Interned:
    """Texts as ids, numbered in order of first appearance."""

    texts: Ragged
    spellings: Array  # each distinct word in UTF-8, and a space after each

    def words(self) -> list[str]:
        return str(self.spellings.data, "utf-8").split()


def intern(texts: Sequence[str]) -> Interned:
    joined = " ".join([*texts, _PADDING])
    if joined.isascii():
        sizes = map(len, texts)
    else:
        if _WIDE_SPACE.search(joined):
            return intern([_WIDE_SPACE.sub(" ", text) for text in texts])
        if broken := _SURROGATE.search(joined):
            raise InputError(f"A text holds {broken[0]!r}, which is half of a character. Decode it as UTF-8.")
        sizes = map(len, map(str.encode, texts))
    ids, offsets, spellings = _intern(
        np.frombuffer(joined.encode(), np.uint8), np.fromiter(sizes, np.int64, len(texts))
    )
    return Interned(Ragged(ids, offsets), spellings)


@kernel
def _intern(text: Array, sizes: Array) -> tuple[Array, Array, Array]:
    ids, offsets = np.empty(len(text) // 2, np.int32), np.zeros(len(sizes) + 1, np.int64)
    distinct, count, slots = np.empty((len(ids), 4), np.int64), 0, np.full(64, -1, np.int32)
    eights = text[: len(text) // 8 * 8].view(np.uint64)
    flags, edges = np.empty(min(_CHUNK, len(text) // 64 * 64), np.uint8), np.empty(min(_CHUNK, len(text)) + 1, np.int64)
    total, finished, text_end, open_edges = 0, 0, sizes[0] if len(sizes) else 0, 0
    for begin in range(0, (len(text) - 32) // 64 * 64, _CHUNK):
        size = min(_CHUNK, (len(text) - 32) // 64 * 64 - begin)
        found = _find_edges(text[begin : begin + size], begin, flags, flags.view(np.uint64), edges, open_edges)
        while 2 * count + found > len(slots):
            slots = _rehashed(text, distinct[:count], 4 * len(slots))
        for word in range(found // 2):
            start, length = edges[2 * word], edges[2 * word + 1] - edges[2 * word]
            while start > text_end:
                finished += 1
                offsets[finished], text_end = total, text_end + 1 + sizes[finished]
            low, high = (
                _bytes_at(eights, start, min(length, 8)),
                _bytes_at(eights, start + 8, min(max(length - 8, 0), 8)),
            )
            slot = _slot(slots, distinct, text, low, high, length, start)
            if slots[slot] < 0:
                distinct[count, _LOW], distinct[count, _HIGH] = low, high
                distinct[count, _LENGTH], distinct[count, _START] = length, start
                slots[slot], count = count, count + 1
            ids[unsigned(total)], total = slots[slot], total + 1
        open_edges = found % 2
        if open_edges:
            edges[0] = edges[found - 1]
    for later in range(finished + 1, len(offsets)):
        offsets[later] = total
    return ids[:total], offsets, _spelled(text, distinct[:count])


@inlined
def _find_edges(chunk: Array, begin: int, flags: Array, eight_flags: Array, edges: Array, count: int) -> int:
    """Add the places at which words start and stop, by turns, to the `count` edges so far. 64 bytes are one number."""
    for at in range(len(chunk)):
        flags[at] = (np.uint8(chunk[at] - 9) > 4) & (np.uint8(chunk[at] - 28) > 4)  # no white space
    for block in range(len(chunk) // 64):
        inside = unsigned(0)
        for part in range(8):
            inside |= (eight_flags[8 * block + part] * _GATHER_BITS) >> unsigned(56) << unsigned(8 * part)
        changes = inside ^ (inside << unsigned(1) | unsigned(count & 1))
        while changes:
            edges[unsigned(count)] = begin + 64 * block + signed(trailing_zeros(changes))
            changes, count = changes & (changes - unsigned(1)), count + 1
    return count


@inlined
def _bytes_at(eights: Array, start: int, count: int) -> int:
    """Up to 8 bytes as one number."""
    index, shift = unsigned(start >> 3), unsigned(8 * (start & 7))
    joined = eights[index] >> shift | eights[index + unsigned(1)] << unsigned(1) << (unsigned(63) - shift)
    return signed(joined & _FIRST_BYTES[unsigned(count)])


@inlined
def _slot(slots: Array, distinct: Array, text: Array, low: int, high: int, length: int, start: int) -> int:
    """The slot that holds this word's id, or the empty one that would."""
    slot = _first_slot(slots, text, low, high, length, start)
    while slots[slot] >= 0:
        other = unsigned(slots[slot])
        differing = (
            (distinct[other, _LOW] ^ low) | (distinct[other, _HIGH] ^ high) | (distinct[other, _LENGTH] ^ length)
        )
        if differing == 0:
            for at in range(16, length):
                differing |= text[distinct[other, _START] + at] ^ text[start + at]
            if differing == 0:
                break
        slot = (slot + unsigned(1)) & unsigned(len(slots) - 1)
    return slot


@inlined
def _first_slot(slots: Array, text: Array, low: int, high: int, length: int, start: int) -> int:
    for at in range(start + 16, start + length):
        high = high * 257 + text[at]
    mixed = (unsigned(low) ^ unsigned(high) * _GATHER_BITS ^ unsigned(high)) * _SCATTER
    return ((mixed ^ mixed >> unsigned(32)) * _SCATTER >> unsigned(32)) & unsigned(len(slots) - 1)


@kernel
def _rehashed(text: Array, distinct: Array, size: int) -> Array:
    slots = np.full(size, -1, np.int32)
    for word, (low, high, length, start) in enumerate(distinct):
        slots[_slot(slots, distinct, text, low, high, length, start)] = word
    return slots


@kernel
def _spelled(text: Array, distinct: Array) -> Array:
    size = 0
    for word in range(len(distinct)):
        size += distinct[word, _LENGTH] + 1
    spellings, size = np.empty(size, np.uint8), 0
    for word in range(len(distinct)):
        for at in range(distinct[word, _LENGTH] + 1):
            spellings[size + at] = text[distinct[word, _START] + at]
        size += distinct[word, _LENGTH] + 1
    return spellings
