"""What reward terms see: a batch of completions in progress."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from textgym.compiled import Array
from textgym.data.examples import Example, Examples
from textgym.data.fields import Fields
from textgym.text.conversations import as_written

RUNNING, END_TOKEN, STOP_WORD, MAX_LENGTH = range(4)
ENDINGS = ("", "end_token", "stop_word", "max_length")


@dataclass(slots=True, eq=False)
class Batch:
    """The arrays change in place between calls to a scorer. Ids are those of `examples.lexicon`."""

    words: Array
    """(B, T) int32. Row b's completion is `words[b, :lengths[b]]`; the end token is not a word."""
    lengths: Array
    """(B,) int32."""
    endings: Array
    """(B,) int8: RUNNING, or how the row ended."""
    example: Array
    """(B,) int64: each row's place in `examples`."""
    examples: Examples
    sayable: int
    """Every id in `words` is below this."""
    training: Callable[[], Examples]
    """Gives the examples that statistics, such as CIDEr's frequencies, are taken from."""
    in_env: bool = True
    texts: Sequence[str] | None = None
    """Each row's completion as it was written, where its words were cut from that."""
    source: Batch | None = None
    """The same rows as the env has them, where these words were cut from those."""
    actions: tuple[Array, Array] | None = None
    """In an env, each row's actions, the end token among them, and their counts."""
    skipped: Array | None = None
    """If it is given, a term that does not apply to an example marks that here."""

    def ordinary_texts(self, rows: Array) -> list[str]:
        """The masked rows' completions as people write, whatever the corpus's spelling."""
        batch, lexicon = self.source or self, (self.source or self).examples.lexicon
        if batch.texts is not None and not lexicon.tokenized:
            return list(compress(batch.texts, rows))
        return lexicon.writer_of(lexicon.scheme.ordinary).write(batch.words, batch.lengths, rows)

    def ordinary_example(self, row: int) -> Example:
        examples = (self.source or self).examples
        return examples.written_by(examples.lexicon.writer_of(examples.lexicon.scheme.ordinary), self.example[row])

    def skip(self, row: int) -> float:
        """The score of a row that the term does not apply to."""
        if self.skipped is not None:
            self.skipped[self.example[row]] = True
        return 0.0

    def all_unread(self) -> tuple[Array, Array]:
        """A scorer's `due` and `known` when every row is to be read from its start."""
        return ~np.zeros(len(self.lengths), bool), np.zeros(len(self.lengths), np.int32)

    @property
    def reference_arrays(self) -> tuple[Array, Array, Array]:
        """For kernels: row b has references `groups[example[b]]` up to `groups[example[b] + 1]`, at `offsets`."""
        return self.example, self.examples.groups, self.examples.references.offsets


Scorer = Callable[[Array, Array, Array], object]
"""`scorer(due, known, scores)` sets `scores[b]` wherever `due[b]`.

The first `known[b]` words of row b are as they were when it was last scored, and any later ones are new.
`known[b]` falls when words are taken back, and is 0 when an episode starts.
"""


class Completion:
    """What a reward function receives: it has `text`, `words`, `references` and `ended`, and the members below."""

    def __init__(self, batch: Batch, row: int) -> None:
        self._examples, self._index = batch.examples, int(batch.example[row])
        self._ids: list[int] = batch.words[row, : batch.lengths[row]].tolist()
        self._own_examples, self.ended = (batch.source or batch).examples, bool(batch.endings[row])
        self.ended_by = ENDINGS[batch.endings[row]] or None
        """`end_token`, `stop_word` or `max_length`; None while the episode goes on."""
        if batch.texts is not None:
            self.text = batch.texts[row]
        elif source := batch.source:
            self._written = source.examples.lexicon, source.words[row, : source.lengths[row]].tolist()
        else:
            self._written = batch.examples.lexicon, self._ids

    @cached_property
    def words(self) -> list[str]:
        words = self._examples.lexicon.words
        return [words[word] for word in self._ids]

    @cached_property
    def text(self) -> str:
        lexicon, ids = self._written
        return lexicon.writer.write_one(ids)

    @property
    def prompt(self) -> Any:
        """Text, or a list of messages."""
        return as_written(self._example.prompt)

    @cached_property
    def fields(self) -> Fields:
        """The example's other columns."""
        return self._own_examples.fields(self._index)

    @property
    def references(self) -> list[str]:
        return self._example.references

    @cached_property
    def _example(self) -> Example:
        return self._examples[self._index]
