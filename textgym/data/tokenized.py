"""A source's records as ids, cached on disk by content."""

import contextlib
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from textgym.compiled import Array
from textgym.data.sources import Source
from textgym.errors import InputError
from textgym.storage.files import cache_home
from textgym.storage.tensor_files import read_tensors, write_tensors
from textgym.text.conversations import Conversation
from textgym.text.ragged import Ragged, offsets_of, spans
from textgym.text.sentences import roles_of, sentence_ends
from textgym.text.tokenizing import ChunkSplitter, tokenize

_VERSION = 3  # of reading and tokenising: raising it leaves older caches unused
_WORTH_CACHING = 50_000  # words

Cached = tuple[Mapping[str, Array], Mapping[str, Any]]


@dataclass(frozen=True)
class Tokenized:
    """Ids that number `words`. Example i owns references `groups[i]` up to `groups[i + 1]`."""

    words: list[str]
    prompts: Ragged
    references: Ragged
    groups: Array
    has_messages: bool = False

    def counts(self, *parts: Ragged) -> Array:
        """How often each word occurs in the given texts."""
        counts: Array = np.sum([np.bincount(texts.values, minlength=len(self.words)) for texts in parts], axis=0)
        return counts


def tokenize_source(source: Source, split: ChunkSplitter, splitter_key: object) -> Tokenized:
    def compute() -> Cached:
        records = source.read()
        if source.captions:  # an image's name is one word, whatever it holds
            captions, words = tokenize(records.references, split)
            names = Ragged.of([[index] for index in range(len(words), len(words) + len(records.prompts))])
            texts, words = Ragged.join([names, captions]), words + records.prompts
        else:
            texts, words = tokenize(records.prompts + records.references, split)
        arrays = {"ids": texts.values, "offsets": texts.offsets, "groups": offsets_of(records.counts)}
        return arrays, {"words": words, "has_messages": Conversation in set(map(type, records.prompts))}

    arrays, description = cached((source.fingerprint, splitter_key), compute)
    texts, count = Ragged(arrays["ids"], arrays["offsets"]), len(arrays["groups"]) - 1
    prompts, references = texts.slice(0, count), texts.slice(count, len(texts))
    return Tokenized(description["words"], prompts, references, arrays["groups"], description["has_messages"])


def cached(key: object, compute: Callable[[], Cached]) -> Cached:
    """Arrays and their description, kept on disk under a key. A cache that cannot be used is worked out again."""
    name = hashlib.sha256(repr((_VERSION, key)).encode()).hexdigest()[:32]
    path = cache_home() / "derived" / f"{name}.safetensors"
    with contextlib.suppress(OSError, InputError):
        return read_tensors(path)
    arrays, description = compute()
    if sum(array.size for array in arrays.values()) >= _WORTH_CACHING:
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_tensors(path, arrays, description)
    return arrays, description


def cut_sentences(paragraphs: Tokenized, opening: int) -> tuple[Tokenized, int]:
    """An example of each sentence: its first words, then the rest as the reference.

    Also counts what gives no example: `= headings =`, and sentences no longer than an opening.
    """
    ids, offsets = paragraphs.prompts.values, paragraphs.prompts.offsets
    is_rule = np.array([word == "=" for word in paragraphs.words], bool)
    edges = np.union1d(offsets, sentence_ends(roles_of(paragraphs.words)[ids]))
    starts, stops = edges[:-1], edges[1:]
    line = np.searchsorted(offsets, starts, "right") - 1
    in_heading = is_rule[ids[offsets[line]]] & is_rule[ids[offsets[line + 1] - 1]]
    kept = (stops - starts > opening) & ~in_heading
    starts, rest = starts[kept], (stops - starts - opening)[kept]
    firsts = np.full(len(starts), opening)
    prompts = Ragged(ids[spans(starts, firsts)], offsets_of(firsts))
    references = Ragged(ids[spans(starts + opening, rest)], offsets_of(rest))
    return Tokenized(paragraphs.words, prompts, references, np.arange(len(starts) + 1)), int((~kept).sum())
