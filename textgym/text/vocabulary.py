"""The words that an agent can say, or be shown."""

import functools
import hashlib
import operator
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from textgym.compiled import Array
from textgym.errors import InputError
from textgym.limits import MAX_VOCABULARY
from textgym.text.tokenizing import split_chunk
from textgym.text.writing import Writer

EOS, UNK = "<eos>", "<unk>"
_INNER_MARK = re.compile(r"(?<=\w)(-)(?=\w)|(?<=\d)([,.])(?=\d)")
_MOSES_ESCAPES = str.maketrans({"&": "&amp;", "'": "&apos;", '"': "&quot;", "<": "&lt;", ">": "&gt;"})


class Vocabulary:
    """An ordered list of words that holds `<eos>` and `<unk>`. `pad_id` lies just past the last word.

    `readable` makes `decode` write ordinary text; otherwise it keeps the corpus's spelling, a space between
    all words. `lowercase` makes `encode` ignore case. The last `copy_slots` words stand for a prompt's first,
    second and later unknown words. `source` holds the prompts' words, where they are not the same as these.
    """

    actions_are_words = True

    def __init__(
        self,
        words: Iterable[str],
        *,
        readable: bool = False,
        lowercase: bool = False,
        copy_slots: int = 0,
        source: "Vocabulary | None" = None,
        slot_name: str = "copy",
    ) -> None:
        self.words = list(words)
        if len(self.words) > MAX_VOCABULARY:
            raise InputError(f"A vocabulary may hold at most {MAX_VOCABULARY:,} words. Set vocab_size or min_count.")
        self.words += [special for special in (EOS, UNK) if special not in self.words]
        self.first_copy_id = len(self.words)
        self.words += [f"<{slot_name}:{slot}>" for slot in range(copy_slots)]
        self.readable, self.lowercase, self.copy_slots, self.source = readable, lowercase, copy_slots, source
        self.ids = dict(zip(self.words, range(len(self.words)), strict=True))
        if len(self.ids) < len(self.words) or " ".join(self.words).split() != self.words:
            raise InputError("A vocabulary's words must be distinct, not empty, and hold no white space.")
        self.eos_id, self.unk_id, self.pad_id = self.ids[EOS], self.ids[UNK], len(self.words)
        self._writer = Writer(self.words, readable)

    @property
    def for_prompts(self) -> "Vocabulary":
        """The vocabulary that prompts are shown in."""
        return self.source or self

    @classmethod
    def by_frequency(
        cls, words: Sequence[str], counts: Array, *, min_count: int, size: int | None, **keywords: Any
    ) -> "Vocabulary":
        """The most frequent words first. `<unk>` ranks by the words that it stands for."""
        frequency = {word: count for word, count in zip(words, counts.tolist(), strict=True) if count}
        special = {word: frequency.pop(word, 0) for word in (EOS, UNK)}
        ranked = sorted(frequency, key=frequency.__getitem__, reverse=True)
        kept = {word: frequency[word] for word in ranked[: size and size - 2] if frequency[word] >= min_count}
        special[UNK] += sum(frequency.values()) - sum(kept.values())
        kept |= special
        return cls(sorted(kept, key=kept.__getitem__, reverse=True), **keywords)

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return word in self.ids

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and (self.words, self.source) == (other.words, other.source)

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"Vocabulary({len(self):,} words, {self.digest})"

    def __deepcopy__(self, memo: dict[int, Any]) -> "Vocabulary":
        return self

    @functools.cached_property
    def digest(self) -> str:
        """A short fingerprint of the words and their order."""
        words = self.words + self.source.words if self.source else self.words
        return hashlib.sha256(" ".join(words).encode()).hexdigest()[:12]

    def encode(self, text: str) -> list[int]:
        """The ids of text as people type it or as the corpus spells it; unknown words become `unk_id`."""
        return [self.ids.get(word, self.unk_id) for word in self.tokenize(text)]

    def decode(self, ids: Iterable[Any], copied: Sequence[str] = ()) -> str:
        """The text of these ids, without padding and end tokens. `copied` holds the words of the copy slots."""
        said = [index for index in map(operator.index, ids) if index not in (self.pad_id, self.eos_id)]
        for index in said:
            self._check_id(index)
        if max(said, default=0) < self.first_copy_id:
            return self._writer.write_one(said)
        slots = dict(enumerate(copied, self.first_copy_id))
        words = [self.words[index] if index < self.first_copy_id else slots.get(index, UNK) for index in said]
        return Writer(words, self.readable).write_one(range(len(words)))

    def continued(self, prompt: str, text: str) -> str:
        """A prompt and its completion as one text."""
        return " ".join([*prompt.split(), text])

    def ids_saying(self, words: Iterable[str]) -> list[int]:
        """The actions that say any of these words."""
        return [self.ids[word] for word in words if word in self.ids]

    def endings(self, stop_words: Iterable[str]) -> list[int]:
        """The actions that end an episode, the end token last."""
        return [*self.ids_saying(stop_words), self.eos_id]

    def show(self, words: Sequence[str]) -> tuple[list[int], list[str]]:
        """A prompt's ids as an env shows them, and the unknown words that took copy slots."""
        copied = [*dict.fromkeys(word for word in words if word not in self.ids)][: self.copy_slots]
        slots = {word: index for index, word in enumerate(copied, self.first_copy_id)}
        return [self.ids.get(word, slots.get(word, self.unk_id)) for word in words], copied

    def tokenize(self, text: str) -> list[str]:
        """The words of a text, spelled as this vocabulary would spell them."""
        if not isinstance(text, str):
            raise InputError(f"Expected text, not {text!r:.80}.")
        return [word for chunk in text.split() for word in self.split_chunk(chunk)]

    def ids_of(self, words: Iterable[str]) -> Array:
        return np.array([self.ids.get(word, self.unk_id) for word in words], np.int32)

    def split_chunk(self, chunk: str) -> list[str]:
        """The words in one run of characters between spaces."""
        cased = str.lower if self.lowercase else str
        if cased(chunk) in self.ids:
            return [cased(chunk)]
        return [piece for word in split_chunk(chunk) for piece in self._respelled(cased(word))]

    def _check_id(self, index: int) -> None:
        if not 0 <= index < len(self):
            raise InputError(f"Id {index} is outside the vocabulary, whose ids are 0 to {len(self) - 1}.")

    def _respelled(self, word: str) -> list[str]:
        """A word in the conventions that this vocabulary follows: `&apos;s`, or `well @-@ known`."""
        if word in self.ids:
            return [word]
        if (escaped := word.translate(_MOSES_ESCAPES)) in self.ids:
            return [escaped]
        if "@-@" in self.ids:
            return _INNER_MARK.sub(lambda mark: f" @{mark[0]}@ ", word).split()
        return [word]

    def to_json(self) -> dict[str, Any]:
        plain = {"words": self.words[: self.first_copy_id], "readable": self.readable, "lowercase": self.lowercase}
        return plain | {"copy_slots": self.copy_slots, "source": self.source and self.source.to_json()}

    @classmethod
    def from_json(cls, plain: dict[str, Any]) -> "Vocabulary":
        from textgym.text import characters, sentences, tokens

        if "tokenizer" in plain:
            return tokens.TokenVocabulary(**plain)
        if "characters" in plain:
            return characters.CharacterVocabulary(**plain)
        if "sentences" in plain:
            return sentences.SentenceVocabulary(plain["sentences"], cls.from_json(plain["source"]))
        source = plain.get("source")
        keywords: dict[str, Any] = plain | {"source": source and cls.from_json(source)}
        return cls(**keywords)
