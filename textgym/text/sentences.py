"""A prompt's sentences as the actions."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from textgym.compiled import Array
from textgym.text.joiners import JOINER, bare_words
from textgym.text.rules import SENTENCE_STOPS
from textgym.text.vocabulary import Vocabulary
from textgym.text.writing import Writer

_STOPS, _CLOSES = 1, 2
_CLOSING = "\"'”“’‘»«)）」』"
_CLOSING_MARKS = frozenset(_CLOSING)
_SENTENCE_END = re.compile(rf"(?<!\S)(\S*[.!?।؟۔][{_CLOSING}]{{0,2}})[^\S\n]+(?=\S)")
_UNSPACED_STOP = re.compile(r"(?<=[。！？])(?=.)")


class SentenceVocabulary(Vocabulary):
    """`<eos>`, which stops, `<unk>`, which says nothing, and a slot for each sentence. `source` holds the words."""

    actions_are_words = False
    source: Vocabulary

    def __init__(self, sentences: int, source: Vocabulary) -> None:
        super().__init__([], copy_slots=sentences, source=source, slot_name="sentence")

    def sentences_of(self, prompt: str, longest: int) -> list[str]:
        """Those that can be picked, among the first `longest` words."""
        words = self.source.tokenize(prompt)[:longest]
        sentences = split_sentences(words, roles_of(words))[: self.copy_slots]
        return [Writer(sentence, self.source.spelling).write_one(range(len(sentence))) for sentence in sentences]

    def to_json(self) -> dict[str, Any]:
        return {"sentences": self.copy_slots, "source": self.source.to_json()}


def sentence_lines(text: str) -> str:
    """With a line break after each sentence. The point of an abbreviation ends none."""

    def broken(gap: re.Match[str]) -> str:
        return gap[0] if gap[1].endswith(".") and bare_words(gap[1])[-1].strip(".") else f"{gap[1]}\n"

    return _SENTENCE_END.sub(broken, _UNSPACED_STOP.sub("\n", text))


def are_stops(words: Sequence[str]) -> Array:
    """Which end a sentence."""
    return np.array([word.strip(JOINER) in SENTENCE_STOPS for word in words], bool)


def roles_of(words: Sequence[str]) -> Array:
    """For `sentence_ends`."""
    closes = [word[0] == JOINER and word.strip(JOINER) in _CLOSING_MARKS for word in words]
    roles: Array = np.where(closes, _CLOSES, _STOPS * are_stops(words))
    return roles


def sentence_ends(roles: Array) -> Array:
    """The place after each stop, and after any closing marks that touch it."""
    ends = np.flatnonzero(roles == _STOPS) + 1
    if (closes := roles == _CLOSES).any():
        others = np.append(np.flatnonzero(~closes), len(roles))
        ends = others[np.searchsorted(others, ends)]
    return ends


def split_sentences[Item](items: Sequence[Item], roles: Array) -> list[Sequence[Item]]:
    ends = sentence_ends(roles).tolist()
    return [items[start:end] for start, end in zip([0, *ends], [*ends, len(items)], strict=True) if end > start]
