"""Cut text into words by the Moses rules, which WikiText and Multi30k were made with."""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from textgym.text.interning import intern
from textgym.text.ragged import Ragged

ChunkSplitter = Callable[[str], list[str]]
"""Turns one run of characters between spaces into words."""

_BLOCK = 50_000  # texts interned at once, which bounds the memory in use
_ALREADY_A_WORD = re.compile(r"<unk>|<eos>|@[-,.]@|&(\w+|#\d+);\w*")
_CURLY_APOSTROPHE = re.compile(r"(?<=\w)’(?=\w)")
_WORD_AND_MARK = re.compile(r"([A-Za-z]+)([,;:!?])")


@functools.cache
def _moses() -> Any:
    from sacremoses import MosesTokenizer  # slow to import, and most chunks are plain words

    return MosesTokenizer("en")


def split_chunk(chunk: str) -> list[str]:
    """Moses' words for a chunk of raw text; the special words of tokenised corpora stay whole."""
    if (chunk.isascii() and chunk.isalnum()) or len(chunk) == 1 or _ALREADY_A_WORD.fullmatch(chunk):
        return [chunk]
    if simple := _WORD_AND_MARK.fullmatch(chunk):
        return list(simple.groups())
    words: list[str] = _moses().tokenize(_CURLY_APOSTROPHE.sub("'", unicodedata.normalize("NFC", chunk)), escape=False)
    return words or [chunk]


def chunk_splitter(tokenized: bool, lowercase: bool) -> ChunkSplitter:
    """The splitter for text that is raw or already tokenised."""

    def split(chunk: str) -> list[str]:
        words = [chunk] if tokenized else split_chunk(chunk)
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
