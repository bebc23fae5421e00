"""Cut many texts into words."""

import functools
from collections.abc import Callable, Sequence

from textgym.text.interning import intern
from textgym.text.joiners import with_joiners
from textgym.text.ragged import Ragged

ChunkSplitter = Callable[[str], list[str]]
"""Turns one run of characters between spaces into words."""

_BLOCK = 50_000  # texts interned at once, which bounds the memory in use


def chunk_splitter(tokenized: bool, lowercase: bool) -> ChunkSplitter:
    """That which a new vocabulary is built with."""

    def split(chunk: str) -> list[str]:
        words = [chunk] if tokenized else with_joiners(chunk)
        return [word.lower() for word in words] if lowercase else words

    return split


def tokenize(texts: Sequence[str], split: ChunkSplitter) -> tuple[Ragged, list[str]]:
    """The texts as ids, and the words that those ids number. Each distinct chunk is split once."""
    word_ids: dict[str, int] = {}

    @functools.cache
    def ids_of(chunk: str) -> list[int]:
        return [word_ids.setdefault(word, len(word_ids)) for word in split(chunk)]

    blocks = []
    for start in range(0, max(len(texts), 1), _BLOCK):
        chunks = intern(texts[start : start + _BLOCK])
        blocks.append(chunks.texts.expanded(Ragged.of([ids_of(chunk) for chunk in chunks.words()])))
    return Ragged.join(blocks), list(word_ids)
