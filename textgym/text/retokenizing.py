"""Cut rows of a lexicon's words again, into a tokeniser's words, as the rows grow.

A unit is a stretch of text that can be cut by itself: one of the lexicon's words, or several that the tokeniser's
bonds hold together, as 13a holds `didn` and `'t`. Python cuts each distinct unit once, and a kernel looks it up.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from textgym.compiled import Array, in_place_kernel, inlined, kernel, signed, unsigned
from textgym.text.growing import SHARED, Growing
from textgym.text.interning import intern
from textgym.text.lexicon import Lexicon
from textgym.text.ragged import Ragged
from textgym.text.tokenizers import Tokenizer
from textgym.text.vocabulary import Vocabulary, with_no_match
from textgym.text.writing import JOINS_LEFT, JOINS_RIGHT, Spelling

# Of a unit: its stretch of tokens, and a bit for each bond at either side. A word has its unit's, and two more.
_FIRST, _SIZE, _STARTS, _ENDS, _UNIT, _JOINS = range(6)
_OPEN, _BEFORE = range(2)  # of a place in a row: the unit that ends there, and the number of tokens before that
_LENGTH, _SAME, _READ, _NEED = range(4)  # of a row
_ROOM, _PAIR = 1, 2  # what a row needs; a pair that touches is one more
_EMPTY = -1
_WORDS_AT_ONCE = 1 << 20


class Retokenizer(ABC):
    """From the ids of one lexicon to those of a tokeniser's words, which `lexicon` holds."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.lexicon, self.tokenizer = Lexicon(Vocabulary([])), tokenizer

    @abstractmethod
    def follow(self, words: Array, counts: Array) -> IncrementalRows | TextRows: ...

    @abstractmethod
    def cut_all(self, texts: Ragged) -> Ragged: ...

    def ids_of(self, texts: list[str]) -> Ragged:
        cut = intern([*map(self.tokenizer.cut, texts)])
        return cut.texts.mapped(self.lexicon.add(cut.words()))


class IncrementalRetokenizer(Retokenizer):
    """Keeps the tokens of every unit that it has met."""

    def __init__(self, source: Lexicon, spelling: Spelling, tokenizer: Tokenizer) -> None:
        super().__init__(tokenizer)
        self._source, self._spelling = source, spelling
        bonds = tokenizer.bonds or ()
        self._sides = [(re.compile(bond.start).match, re.compile(rf"(?:{bond.end})\Z").search) for bond in bonds]
        self._across_space = sum(bond.across_space << bit for bit, bond in enumerate(bonds))
        self._texts, self._ids = [""], dict[str, int]()  # unit 0 is a generated <unk>
        self._units = Growing(np.array([[0, 1, 0, 0]], np.int32))
        self._tokens = Growing(np.array([self.lexicon.unk_id], np.int32))
        self._words = Growing(np.zeros((0, 6), np.int32))
        self._pairs, self._pair_count = np.full((64, 2), _EMPTY), 0
        self._collect()

    def _learn_words(self) -> None:
        """Those that the source has gained."""
        with SHARED:
            known = len(self._words.rows)
            if spelled := [*map(self._spelling, self._source.words[known:])]:
                texts, joins = zip(*spelled, strict=True)
                units = self._units_of(texts)
                if known <= self._source.unk_id:
                    units[self._source.unk_id] = 0
                self._words.extend(np.column_stack([self._units.rows[units], units, joins]))
                self._collect()

    def learn_pairs(self, units: Array, words: Array, touching: Array) -> None:
        """The unit that each unit makes with the word after it."""
        with SHARED:
            parts = units.tolist(), self._words.rows[words, _UNIT].tolist(), touching.tolist()
            pairs, texts = dict.fromkeys(zip(*parts, strict=True)), self._texts
            made = self._units_of(
                [f"{texts[first]}{' ' * (not touch)}{texts[second]}" for first, second, touch in pairs]
            )
            keys = [first << 32 | second << 1 | touch for first, second, touch in pairs]
            entries, table = np.column_stack([keys, made]), self._pairs
            self._pair_count += len(pairs)
            if 2 * self._pair_count > len(table):
                entries = np.concatenate([entries, table[table[:, 0] != _EMPTY]])
                table = np.full((4 << self._pair_count.bit_length(), 2), _EMPTY)
            _insert(table, entries)
            self._pairs = table
            self._collect()

    def follow(self, words: Array, counts: Array) -> IncrementalRows:
        self._learn_words()
        return IncrementalRows(self, words, counts)

    def _collect(self) -> None:
        self.tables = self._words.rows, self._units.rows, self._tokens.rows, self._pairs, self._across_space

    def _units_of(self, texts: Sequence[str]) -> list[int]:
        if new := [text for text in dict.fromkeys(texts) if text not in self._ids]:
            tokens, rows = self.ids_of(new), np.zeros((len(new), 4), np.int64)
            rows[:, _FIRST], rows[:, _SIZE] = tokens.offsets[:-1] + len(self._tokens.rows), tokens.lengths
            for bit, (starts, ends) in enumerate(self._sides):
                rows[:, _STARTS] |= np.fromiter(map(bool, map(starts, new)), np.int64, len(new)) << bit
                rows[:, _ENDS] |= np.fromiter(map(bool, map(ends, new)), np.int64, len(new)) << bit
            self._tokens.extend(tokens.values)
            self._units.extend(rows)
            self._ids.update(zip(new, range(len(self._texts), len(self._texts) + len(new)), strict=True))
            self._texts += new
        return [self._ids[text] for text in texts]

    def cut_all(self, texts: Ragged) -> Ragged:
        at_once, parts = max(1, _WORDS_AT_ONCE // max(texts.lengths.max(initial=0), 1)), []
        for start in range(0, max(len(texts), 1), at_once):
            part = texts.slice(start, min(start + at_once, len(texts)))
            rows = self.follow(part.padded(0), part.lengths.astype(np.int32))
            rows.update(np.ones(len(part), bool), np.zeros(len(part), np.int32))
            parts.append(Ragged.of_padded(rows.tokens, rows.lengths))
        return Ragged.join(parts)


class IncrementalRows:
    """Keeps `tokens` and `lengths` up to date with (B, T) `words` and their `counts`. `tokens` may be replaced."""

    def __init__(self, retokenizer: IncrementalRetokenizer, words: Array, counts: Array) -> None:
        self._retokenizer, self.tokens = retokenizer, np.zeros_like(words)
        self._rows = np.zeros((4, len(words)), np.int32)
        self.lengths, self.known = self._rows[_LENGTH], self._rows[_SAME]
        """How many tokens each row has, and how many of them the last update left as they were."""
        self._state = words, counts, np.empty((*words.shape[::-1], 2), np.int32), self._rows

    def update(self, due: Array, known: Array) -> int:
        """`known` counts each row's words that are as they were. Gives the number of units that were new."""
        retokenizer, is_retry, learned = self._retokenizer, False, 0
        while _retokenize(*retokenizer.tables, *self._state, self.tokens, due, known, is_retry):
            needs, is_retry = self._rows[_NEED] * due, True
            if (needs == _ROOM).any():
                self.tokens = np.pad(self.tokens, ((0, 0), (0, self.tokens.shape[1] + 8)))
            if len(rows := np.flatnonzero(needs >= _PAIR)):
                (words, _, places, _), at = self._state, self._rows[_READ, rows]
                retokenizer.learn_pairs(places[at - 1, rows, _OPEN], words[rows, at], needs[rows] - _PAIR)
                learned += len(rows)
        return learned

    def forget(self, due: Array) -> None:
        """For a new reader, just after an update: each row's next tokens count as new."""
        self.known[:], self._rows[_READ, ~due], self.lengths[~due] = 0, -1, 0


class TextRetokenizer(Retokenizer):
    """For a tokeniser that needs a whole text."""

    def __init__(self, source: Lexicon, spelling: Spelling, tokenizer: Tokenizer) -> None:
        super().__init__(tokenizer)
        self._writer, self.output_writer = source.writer_of(spelling), source.writer_of(with_no_match(spelling))

    def follow(self, words: Array, counts: Array) -> TextRows:
        return TextRows(self, words, counts)

    def cut_all(self, texts: Ragged) -> Ragged:
        return self.ids_of(self._writer.write_all(texts))


class TextRows:
    """Like `IncrementalRows`, but writes each row out and cuts it anew."""

    def __init__(self, retokenizer: TextRetokenizer, words: Array, counts: Array) -> None:
        self._retokenizer, self._words, self._counts = retokenizer, words, counts
        self.tokens, self.lengths, self.known = np.zeros_like(words), np.zeros_like(counts), np.zeros_like(counts)

    def update(self, due: Array, known: Array) -> int:
        retokenizer, size = self._retokenizer, len(self._retokenizer.lexicon.words)
        rows = retokenizer.ids_of(retokenizer.output_writer.write(self._words, self._counts, due))
        if (width := (padded := rows.padded(0)).shape[1]) > self.tokens.shape[1]:
            self.tokens = np.pad(self.tokens, ((0, 0), (0, width)))
        self.tokens[due, :width], self.lengths[due], self.known[due] = padded, rows.lengths, 0
        return len(retokenizer.lexicon.words) - size

    def forget(self, due: Array) -> None:
        """All tokens count as new anyway."""


@inlined
def _slot(pairs: Array, pair: int) -> int:
    slot = ((pair ^ pair >> 29) * 0x1E3779B97F4A7C15 >> 32) & (len(pairs) - 1)
    while pairs[slot, 0] != pair and pairs[slot, 0] != _EMPTY:
        slot = (slot + 1) & (len(pairs) - 1)
    return slot


@kernel
def _insert(pairs: Array, entries: Array) -> None:
    for entry in range(len(entries)):
        slot = _slot(pairs, entries[entry, 0])
        pairs[slot, 0], pairs[slot, 1] = entries[entry, 0], entries[entry, 1]


@in_place_kernel
def _retokenize(
    word_table: Array,
    units: Array,
    unit_tokens: Array,
    pairs: Array,
    across_space: int,
    words: Array,
    counts: Array,
    places: Array,
    rows: Array,
    tokens: Array,
    due: Array,
    known: Array,
    is_retry: bool,
) -> bool:
    """True if some row needs more than the tables or `tokens` hold. A retry goes on from where each stuck."""
    stuck = False
    for row in range(unsigned(len(due))):
        if not due[row] or (is_retry and not rows[_NEED, row]):
            continue
        length, need, read = signed(rows[_LENGTH, row]), 0, signed(rows[_READ, row] if is_retry else known[row])
        same = signed(rows[_SAME, row]) if is_retry else length if read else 0
        if read == 0:
            length = 0
        elif read != rows[_READ, row]:  # words since taken back may have changed the last unit
            unit, before = places[read - 1, row, _OPEN], signed(places[read - 1, row, _BEFORE])
            length = before + units[unit, _SIZE]
            same = _put(unit_tokens, units[unit, _FIRST], tokens, row, before, length, same)
        while read < counts[row]:
            word, before = unsigned(words[row, unsigned(read)]), length
            unit, first, size = word_table[word, _UNIT], word_table[word, _FIRST], word_table[word, _SIZE]
            if read:
                joins = word_table[unsigned(words[row, unsigned(read - 1)]), _JOINS] & JOINS_RIGHT
                touch = signed((joins | word_table[word, _JOINS] & JOINS_LEFT) != 0)
                bonds = word_table[word, _STARTS] & (-touch | across_space)
                if bonds:
                    last = signed(places[read - 1, row, _OPEN])
                    if bonds & units[last, _ENDS]:
                        merged = pairs[_slot(pairs, last << 32 | signed(unit) << 1 | touch), 1]
                        if merged == _EMPTY:
                            need = _PAIR + touch
                            break
                        unit, before = np.int32(merged), signed(places[read - 1, row, _BEFORE])
                        first, size = units[merged, _FIRST], units[merged, _SIZE]
            if before + size > tokens.shape[1]:
                need = _ROOM
                break
            places[unsigned(read), row, _OPEN], places[unsigned(read), row, _BEFORE] = unit, before
            length, read = before + size, read + 1
            same = _put(unit_tokens, first, tokens, row, before, length, same)
        rows[_LENGTH, row], rows[_SAME, row] = length, min(same, length)
        rows[_READ, row], rows[_NEED, row], stuck = read, need, stuck or need > 0
    return stuck


@inlined
def _put(unit_tokens: Array, first: int, tokens: Array, row: int, start: int, stop: int, same: int) -> int:
    """Write a unit's tokens, and give how many of the row's are still the same."""
    for place in range(start, stop):
        token = unit_tokens[unsigned(first + place - start)]
        if place < same and tokens[row, unsigned(place)] != token:
            same = place
        tokens[row, unsigned(place)] = token
    return same
