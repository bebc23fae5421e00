"""A prompt's sentences as the actions."""

from collections.abc import Sequence
from typing import Any, TypeVar

from textgym.text.rules import SENTENCE_STOPS
from textgym.text.vocabulary import Vocabulary
from textgym.text.writing import Writer

Item = TypeVar("Item")


class SentenceVocabulary(Vocabulary):
    """`<eos>`, which stops, `<unk>`, which says nothing, and a slot for each sentence. `source` holds the words."""

    actions_are_words = False
    source: Vocabulary

    def __init__(self, sentences: int, source: Vocabulary) -> None:
        super().__init__([], readable=source.readable, copy_slots=sentences, source=source, slot_name="sentence")

    def sentences_of(self, prompt: str, longest: int) -> list[str]:
        """Those that can be picked, among the first `longest` words."""
        words = self.source.tokenize(prompt)[:longest]
        sentences = cut_after(words, [word in SENTENCE_STOPS for word in words])[: self.copy_slots]
        return [Writer(sentence, self.readable).write_one(range(len(sentence))) for sentence in sentences]

    def to_json(self) -> dict[str, Any]:
        return {"sentences": self.copy_slots, "source": self.source.to_json()}


def cut_after(items: Sequence[Item], is_stop: Sequence[bool]) -> list[Sequence[Item]]:
    ends = [place + 1 for place, stops in enumerate(is_stop) if stops]
    return [items[start:end] for start, end in zip([0, *ends], [*ends, len(items)], strict=True) if end > start]
