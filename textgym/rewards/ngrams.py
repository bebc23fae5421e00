"""Clipped n-gram matches between growing completions and their references: the heart of BLEU, ROUGE-N, chrF, CIDEr.

An example's references are indexed once, when it is first played. The index is a trie in one stretch of an int32
arena: a hash table of slots, then entries. An entry names an n-gram by its parent (the entry of its first n - 1
symbols) and its last symbol, and gives its count in one reference; further references hang from it in a list.
A new symbol then costs one look-up for each order.
"""

import numpy as np

from textgym.compiled import Array, in_place_kernel, inlined, signed
from textgym.rewards.batch import Batch
from textgym.text.growing import SHARED
from textgym.text.ragged import Ragged, largest_gap

_PARENT, _SYMBOL, _COUNT, _REFERENCE, _NEXT, _ENTRY = range(6)  # an entry's fields, and its size
_ROOT, _NONE = -1, 0  # entries are named by their place in the example's stretch, which is never 0
_DEPTH, _START, _SLOTS, _TOUCHED = range(4)  # of a row: its symbols counted so far, and its stretch's start and slots
_FIRST_ARENA = 1 << 22
_UNWEIGHTED = np.zeros((0, 0, 0))


class ReferenceIndex:
    """With `merged`, an example's references count as one that has each n-gram as often as any of them has."""

    def __init__(self, references: Ragged, groups: Array, order: int, merged: bool = False) -> None:
        self.references, self.groups, self.order, self.merged = references, groups, order, merged
        self.starts = np.zeros(len(groups), np.int64)
        """Where each example's stretch starts, or 0 before it is built; the last item is where the next will."""
        self.starts[-1] = 1
        room = min(_FIRST_ARENA, (_ENTRY + 4) * (order * len(references.values) + len(groups)))
        self.arena = np.empty(room, np.int32)
        self.most_entries = order * largest_gap(references.offsets[groups])
        self.most_references = 1 if merged else largest_gap(groups)

    def grow(self) -> None:
        arena = np.empty(2 * len(self.arena), np.int32)
        arena[: self.starts[-1]] = self.arena[: self.starts[-1]]
        self.arena = arena


class Matcher:
    """Keeps `matches[b, r, n - 1]`: how many of row b's n-grams reference r has, each at most as often as it does."""

    def __init__(self, index: ReferenceIndex, symbols: Array, lengths: Array, batch: Batch) -> None:
        (rows, width), example = symbols.shape, batch.example
        if not batch.in_env:  # each example is met once, so every batch reuses the arena's start, which stays cached
            index.starts[example], index.starts[-1] = 0, 1
        self._index = index
        self.matches = np.zeros((rows, index.most_references, index.order))
        ending_at = np.empty((rows, width, index.order), np.int32)  # the entry of each n-gram, by its last symbol
        used = np.zeros((rows, index.most_entries), np.int32)  # how often the row has used each entry's n-gram
        held = np.zeros((rows, 4), np.int64)
        references = index.references.values, index.references.offsets, index.groups, index.merged, index.starts
        self._arguments = (*references, symbols, lengths, example, ending_at, used, held, self.matches)

    def update(self, due: Array, known: Array, weights: Array = _UNWEIGHTED) -> None:
        """With `weights`, (B, T, N), a match counts as its weight times the reference's count, as CIDEr wants."""
        with SHARED:
            while not _update(self._index.arena, *self._arguments, weights, due, known):
                self._index.grow()


def word_matcher(batch: Batch, order: int, merged: bool = False) -> Matcher:
    """A matcher of the batch's own words."""
    examples = batch.examples
    index = examples.derived(
        ("ngrams", order, merged), lambda: ReferenceIndex(examples.references, examples.groups, order, merged)
    )
    return Matcher(index, batch.words, batch.lengths, batch)


@in_place_kernel
def _update(
    arena: Array,
    reference_ids: Array,
    offsets: Array,
    groups: Array,
    merged: bool,
    starts: Array,
    symbols: Array,
    lengths: Array,
    example: Array,
    ending_at: Array,
    used: Array,
    held: Array,
    matches: Array,
    weights: Array,
    due: Array,
    known: Array,
) -> bool:
    """False if the arena is full."""
    order = ending_at.shape[2]
    for row in range(len(due)):
        if not due[row]:
            continue
        kept = min(known[row], held[row, _DEPTH])
        if len(weights) and kept < held[row, _DEPTH]:
            kept = 0  # a weight that has been overwritten cannot be taken back
        _take_back(arena, ending_at, used, held, matches, row, kept)
        if kept == 0:
            first, last = groups[example[row]], groups[example[row] + 1]
            entries = order * (offsets[last] - offsets[first])
            slots = _slot_count(entries)
            if starts[example[row]] == 0:
                if starts[-1] + slots + _ENTRY * entries > len(arena):
                    return False
                starts[example[row]] = starts[-1]
                starts[-1] += _build(arena, starts[-1], slots, reference_ids, offsets, first, last, order, merged)
            held[row, _START], held[row, _SLOTS] = starts[example[row]], slots
            # Reading ahead overlaps the cache misses that the episode's look-ups would meet one by one.
            for place in range(held[row, _START], min(held[row, _START] + slots + _ENTRY * entries, starts[-1]), 16):
                held[row, _TOUCHED] ^= arena[place]
            for reference in range(1 if merged else last - first):
                for n in range(order):
                    matches[row, reference, n] = 0
        _count_new(arena, symbols, ending_at, used, held, matches, weights, row, lengths[row])
    return True


@inlined
def _take_back(arena: Array, ending_at: Array, used: Array, held: Array, matches: Array, row: int, kept: int) -> None:
    for at in range(kept, held[row, _DEPTH]):
        for n in range(ending_at.shape[2]):
            entry = ending_at[row, at, n]
            if entry != _NONE:
                number = (entry - held[row, _SLOTS]) // _ENTRY
                if kept:
                    _credit(arena, held[row, _START], entry, used[row, number], matches, row, n, -1.0, False)
                used[row, number] -= 1
    held[row, _DEPTH] = kept


@inlined
def _count_new(
    arena: Array,
    symbols: Array,
    ending_at: Array,
    used: Array,
    held: Array,
    matches: Array,
    weights: Array,
    row: int,
    length: int,
) -> None:
    start, slots, weighted = held[row, _START], held[row, _SLOTS], len(weights) > 0
    for at in range(held[row, _DEPTH], length):
        found = True  # a reference that lacks an n-gram lacks every longer one that ends with it
        for n in range(ending_at.shape[2]):
            parent = _ROOT if n == 0 else ending_at[row, at - 1, n - 1] if at else _NONE
            entry = arena[_slot(arena, start, slots, parent, symbols[row, at])] if found and parent != _NONE else _NONE
            ending_at[row, at, n], found = entry, entry != _NONE
            if found:
                number = (entry - slots) // _ENTRY
                used[row, number] += 1
                amount = weights[row, at, n] if weighted else 1.0
                _credit(arena, start, entry, used[row, number], matches, row, n, amount, weighted)
    held[row, _DEPTH] = length


@inlined
def _credit(
    arena: Array, start: int, entry: int, copy: int, matches: Array, row: int, n: int, amount: float, by_count: bool
) -> None:
    """Add to the matches of each reference that has at least `copy` copies of the n-gram."""
    link = signed(entry)
    while link != _NONE:
        count = arena[start + link + _COUNT]
        if copy <= count:
            matches[row, arena[start + link + _REFERENCE], n] += amount * count if by_count else amount
        link = signed(arena[start + link + _NEXT])


@inlined
def _slot_count(entries: int) -> int:
    slots = 4
    while 2 * slots < 3 * entries:
        slots *= 2
    return slots


@inlined
def _slot(arena: Array, start: int, slots: int, parent: int, symbol: int) -> int:
    """The place of the slot that holds this n-gram, or of the empty slot that would."""
    probe = ((parent * 0x632BE5AB + symbol) * 0x1E3779B97F4A7C15) >> 32
    while True:
        slot = start + (probe & (slots - 1))
        entry = start + arena[slot]
        if entry == start or (arena[entry + _SYMBOL] == symbol and arena[entry + _PARENT] == parent):
            return slot
        probe += 1


@inlined
def _build(
    arena: Array, start: int, slots: int, ids: Array, offsets: Array, first: int, last: int, order: int, merged: bool
) -> int:
    """Index references `first` up to `last`, and give the size of their stretch."""
    for slot in range(slots):
        arena[start + slot] = _NONE
    size = slots
    for reference in range(last - first):
        stop = offsets[first + reference + 1]
        for begin in range(offsets[first + reference], stop):
            parent = _ROOT
            for at in range(begin, min(begin + order, stop)):
                slot = _slot(arena, start, slots, parent, ids[at])
                head = signed(arena[slot])
                # References come in order, so this one's entry, if it has one, is the head or stands next to it.
                own = head
                if head != _NONE and arena[start + head + _REFERENCE] != reference:
                    own = signed(arena[start + head + _NEXT])
                if own == _NONE or arena[start + own + _REFERENCE] != reference:
                    new = start + size
                    arena[new + _PARENT], arena[new + _SYMBOL], arena[new + _COUNT] = parent, ids[at], 0
                    arena[new + _REFERENCE], arena[new + _NEXT] = reference, own
                    arena[slot if head == _NONE else start + head + _NEXT] = own = size
                    size += _ENTRY
                arena[start + own + _COUNT] += 1
                parent = signed(arena[slot])
    if merged and last - first > 1:
        _merge(arena, start, slots)
    return size


@inlined
def _merge(arena: Array, start: int, slots: int) -> None:
    """Fold each n-gram's list into its head, keeping the largest count."""
    for slot in range(start, start + slots):
        if arena[slot] != _NONE:
            head = start + arena[slot]
            while arena[head + _NEXT] != _NONE:
                other = start + arena[head + _NEXT]
                arena[head + _COUNT] = max(arena[head + _COUNT], arena[other + _COUNT])
                arena[head + _NEXT] = arena[other + _NEXT]
            arena[head + _REFERENCE] = 0
