"""Prompts and references as ids."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from textgym.compiled import Array
from textgym.data.fields import Fields, own_copy
from textgym.errors import InputError
from textgym.limits import MAX_WORDS
from textgym.text.growing import made_once
from textgym.text.lexicon import Lexicon
from textgym.text.ragged import Ragged, largest_gap, offsets_of, spans
from textgym.text.writing import Writer


class Example(NamedTuple):
    prompt: str
    references: list[str]


class Written(Protocol):
    def __getitem__(self, index: int, /) -> Example: ...


@dataclass(eq=False)
class Examples:
    """A sequence of examples. Example i owns references `groups[i]` up to `groups[i + 1]`."""

    lexicon: Lexicon
    prompts: Ragged
    references: Ragged
    groups: Array
    origin: str = "the data"
    """Names the examples in messages."""
    written: Written | None = None
    """The examples as ordinary text, where more than their words matters."""
    records: Callable[[], Sequence[Fields]] = tuple
    """Reads each example's other columns, if there are any."""
    _derived: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def join(cls, parts: Sequence[Examples]) -> Examples:
        prompts = Ragged.join([part.prompts for part in parts])
        references = Ragged.join([part.references for part in parts])
        groups = offsets_of(np.concatenate([np.diff(part.groups) for part in parts]))
        written = None if parts[0].written is None else [example for part in parts for example in part]

        def records() -> list[Fields]:
            return [part.fields(index) for part in parts for index in range(len(part))]

        return cls(parts[0].lexicon, prompts, references, groups, parts[-1].origin, written, records)

    def __len__(self) -> int:
        return len(self.groups) - 1

    def __getitem__(self, index: int) -> Example:
        return self.written_by(self.lexicon.writer, index)

    def written_by(self, writer: Writer, index: int) -> Example:
        if self.written is not None:
            return self.written[index]
        index, write = range(len(self))[index], writer.write_one
        references = range(self.groups[index], self.groups[index + 1])
        return Example(write(self.prompts[index]), [write(self.references[each]) for each in references])

    def __iter__(self) -> Iterator[Example]:
        return map(self.__getitem__, range(len(self)))

    def take(self, indices: Array) -> Examples:
        counts = self.groups[indices + 1] - self.groups[indices]
        references = self.references.take(spans(self.groups[indices], counts))
        written = None if self.written is None else [self.written[index] for index in indices]
        texts, chosen = (self.prompts.take(indices), references, offsets_of(counts)), indices.tolist()
        return Examples(self.lexicon, *texts, self.origin, written, lambda: [*map(self.fields, chosen)])

    def fields(self, index: int) -> Fields:
        """An example's columns, apart from its prompt."""
        records = self.derived("records", self.records)
        return own_copy(records[index]) if records else Fields()

    def columns(self) -> list[Any]:
        """The names that any example's fields have."""
        records = self.derived("records", self.records)
        return self.derived("columns", lambda: [*dict.fromkeys(name for fields in records for name in fields)])

    def in_lexicon(self, lexicon: Lexicon) -> Examples:
        """For a lexicon that numbers their words alike."""
        kept = {key: result for key, result in self._derived.items() if not isinstance(result, Examples)}
        return replace(self, lexicon=lexicon, _derived=kept)

    def derived[Derived](self, key: Hashable, compute: Callable[[], Derived]) -> Derived:
        """Work on these examples that is done once, however many envs share them."""
        return made_once(self._derived, key, compute)

    @cached_property
    def have_references(self) -> bool:
        return bool((self.groups[1:] > self.groups[:-1]).all())

    def most_references(self) -> int:
        return self.derived("most_references", lambda: largest_gap(self.groups))

    def most_reference_words(self) -> int:
        """In all the references of one example."""
        return self.derived("most_reference_words", lambda: largest_gap(self.references.offsets[self.groups]))

    def longest_reference(self) -> int:
        return self.derived("longest_reference", lambda: largest_gap(self.references.offsets))

    def check_lengths(self) -> None:
        for kind, texts in (("prompt", self.prompts), ("reference", self.references)):
            if len(texts.values) > MAX_WORDS and texts.lengths.max() > MAX_WORDS:
                index = texts.lengths.argmax()
                number = index + 1 if kind == "prompt" else np.searchsorted(self.groups, index, "right")
                raise InputError(
                    f"{self.origin}, example {number}: a {kind} has {texts.lengths[index]:,} words, "
                    f"and the limit is {MAX_WORDS:,}."
                )
