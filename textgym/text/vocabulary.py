"""The words that an agent can say, or be shown."""

import functools
import hashlib
import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from textgym.compiled import Array
from textgym.errors import InputError
from textgym.limits import MAX_VOCABULARY
from textgym.text import joiners, moses
from textgym.text.schemes import SCHEMES, SchemeName
from textgym.text.scripts import UNSPACED_CHARACTER
from textgym.text.writing import JOINS_LEFT, JOINS_RIGHT, Spelling, Writer, spaced

EOS, UNK = "<eos>", "<unk>"
NO_MATCH = "ǂǂǂǂǂ"
"""A generated `<unk>` in a text that is scored: letters that no reference has."""


@functools.cache
def with_no_match(spelling: Spelling) -> Spelling:
    return lambda word: (NO_MATCH, 0) if word == UNK else spelling(word)


class _NearestIds(dict[str, int]):
    """A word that is absent has the id of its first other spelling, such as one with a joiner."""

    @functools.cached_property
    def _variants(self) -> dict[str, list[int]]:
        variants: dict[str, list[int]] = {}
        for word, index in self.items():
            variants.setdefault(joiners.loosely(word), []).append(index)
        return variants

    def variants(self, word: str) -> Sequence[int]:
        """The ids of all its spellings."""
        return self._variants.get(joiners.loosely(word), ())

    def __missing__(self, word: str) -> int:
        return self._variants[joiners.loosely(word)][0]

    def __contains__(self, word: Any) -> bool:
        return self.get(word) is not None

    def get(self, word: str, default: Any = None) -> Any:
        index = super().get(word)
        return next(iter(self.variants(word)), default) if index is None else index


class Vocabulary:
    """An ordered list of words that holds `<eos>` and `<unk>`. `pad_id` lies just past the last word.

    `readable` makes `decode` write ordinary text; otherwise it keeps the corpus's spelling, a space between
    all words. `lowercase` makes `encode` ignore case. The last `copy_slots` words stand for a prompt's first,
    second and later unknown words. `source` holds the prompts' words, where they are not the same as these.
    `scheme` says how text is cut: `joiners` loses nothing, `spaces` cuts at white space, `moses` by Moses' rules.
    """

    actions_are_words = True
    scheme: SchemeName = "joiners"
    """Where actions are not words, that by which their text is cut into words."""
    other_end_ids: Sequence[int] = ()
    """Actions that end a completion as `eos_id` does."""
    has_chat_template = False

    def __init__(
        self,
        words: Iterable[str],
        *,
        readable: bool = False,
        lowercase: bool = False,
        copy_slots: int = 0,
        source: Vocabulary | None = None,
        slot_name: str = "copy",
        scheme: SchemeName = "moses",
    ) -> None:
        self.words = list(words)
        if len(self.words) > MAX_VOCABULARY:
            raise InputError(f"A vocabulary may hold at most {MAX_VOCABULARY:,} words. Set vocab_size or min_count.")
        self.words += [special for special in (EOS, UNK) if special not in self.words]
        self.first_copy_id = len(self.words)
        self.words += [f"<{slot_name}:{slot}>" for slot in range(copy_slots)]
        self.readable, self.lowercase, self.copy_slots, self.source = readable, lowercase, copy_slots, source
        self.scheme, numbered = scheme, zip(self.words, range(len(self.words)), strict=True)
        self.ids = _NearestIds(numbered) if scheme == "joiners" else dict(numbered)
        if len(self.ids) < len(self.words) or " ".join(self.words).split() != self.words:
            raise InputError("A vocabulary's words must be distinct, not empty, and hold no white space.")
        self.eos_id, self.unk_id, self.pad_id = self.ids[EOS], self.ids[UNK], len(self.words)
        self.spelling: Spelling = SCHEMES[scheme].ordinary if readable else spaced
        self._writer = Writer(self.words, self.spelling)

    @property
    def for_prompts(self) -> Vocabulary:
        """The vocabulary that prompts are shown in."""
        return self.source or self

    @classmethod
    def by_frequency(
        cls, words: Sequence[str], counts: Array, *, min_count: int, size: int | None, **keywords: Any
    ) -> Vocabulary:
        """The most frequent words first. `<unk>` ranks by the words that it stands for.

        A word's spellings with and without joiners count together towards `min_count`.
        """
        frequency = {word: count for word, count in zip(words, counts.tolist(), strict=True) if count}
        special = {word: frequency.pop(word, 0) for word in (EOS, UNK)}
        ranked = sorted(frequency, key=frequency.__getitem__, reverse=True)
        together: Counter[str] = Counter()
        for word, count in frequency.items():
            together[word.strip(joiners.JOINER)] += count
        common = [word for word in ranked if together[word.strip(joiners.JOINER)] >= min_count]
        kept = {word: frequency[word] for word in common[: size and size - 2]}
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

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Stable-Baselines3 pickles a prior into its saved models, and those of format 1 name no scheme."""
        vars(self).update(state)
        if type(self) is Vocabulary and "scheme" not in state:
            keywords: dict[str, Any] = self.to_json() | {"source": self.source, "scheme": "moses"}
            Vocabulary.__init__(self, **keywords)

    def __deepcopy__(self, memo: dict[int, Any]) -> Vocabulary:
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
        kept = self._checked(ids, without=(self.pad_id, self.eos_id))
        if max(kept, default=0) < self.first_copy_id:
            return self._writer.write_one(kept)
        slots = dict(enumerate(copied, self.first_copy_id))
        words = [self.words[index] if index < self.first_copy_id else slots.get(index, UNK) for index in kept]
        return Writer(words, self.spelling).write_one(range(len(words)))

    def continued(self, prompt: str, text: str) -> str:
        """A prompt and its completion as one text."""
        chunks = prompt.split()
        if self.scheme == "joiners" and chunks and text.strip() and self._usually_touch(chunks[-1], text):
            return " ".join(chunks) + text
        return " ".join([*chunks, text])

    def _usually_touch(self, before: str, after: str) -> bool:
        meeting = self.tokenize(before)[-1], self.tokenize(after)[0]
        last, first = (self.words[(self.ids_saying([word]) or [self.unk_id])[0]] for word in meeting)
        joins = self.spelling(last)[1] & JOINS_RIGHT or self.spelling(first)[1] & JOINS_LEFT
        return bool(joins) or all(map(UNSPACED_CHARACTER.search, meeting))

    def wraps_text(self, chat: bool | str | None) -> bool:
        """Whether a prompt of text becomes a user's message under this setting of `chat`."""
        return self.has_chat_template if chat == "auto" else bool(chat)

    def bare(self, word: str) -> str:
        """Without any joiners."""
        return joiners.spelling(word)[0] if self.scheme == "joiners" and self.actions_are_words else word

    def ids_saying(self, words: Iterable[str]) -> list[int]:
        """The actions that say any of these words."""
        if isinstance(self.ids, _NearestIds):
            return [index for word in words for index in self.ids.variants(word)]
        return [self.ids[word] for word in words if word in self.ids]

    def endings(self, stop_words: Iterable[str]) -> list[int]:
        """The actions that end an episode, the end token last."""
        return [*self.ids_saying(stop_words), *self.other_end_ids, self.eos_id]

    def show(self, words: Sequence[str]) -> tuple[list[int], list[str]]:
        """A prompt's ids as an env shows them, and the unknown words that took copy slots."""
        copied = [*dict.fromkeys(word for word in words if word not in self.ids)][: self.copy_slots]
        slots = {word: index for index, word in enumerate(copied, self.first_copy_id)}
        return [self.ids.get(word, slots.get(word, self.unk_id)) for word in words], copied

    def tokenize(self, text: str) -> list[str]:
        """The words of a text, spelled as this vocabulary would spell them."""
        if not isinstance(text, str):
            raise InputError(f"Expected text, not {text!r:.80}.")
        if self.scheme == "spaces":
            return (text.lower() if self.lowercase else text).split()
        words = [word for chunk in text.split() for word in self.split_chunk(chunk)]
        if self.scheme == "joiners" and "<" in text:  # the special words, unless the data had them as text
            return [bare if (bare := self.bare(word)) in (EOS, UNK) and word not in self else word for word in words]
        return words

    def ids_of(self, words: Iterable[str]) -> Array:
        return np.array([self.ids.get(word, self.unk_id) for word in words], np.int32)

    def split_chunk(self, chunk: str) -> list[str]:
        """The words in a run of raw text between spaces."""
        cased = str.lower if self.lowercase else str
        if self.scheme == "joiners":
            return [*map(cased, joiners.with_joiners(chunk))]
        if cased(chunk) in self.ids:
            return [cased(chunk)]
        return [piece for word in moses.split_chunk(chunk) for piece in moses.respelled(cased(word), self.ids)]

    def _checked(self, ids: Iterable[Any], without: tuple[int, ...]) -> list[int]:
        kept = [index for index in map(operator.index, ids) if index not in without]
        if outside := [index for index in kept if not 0 <= index < len(self.words)]:
            raise InputError(f"Id {outside[0]} is outside the vocabulary, whose ids are 0 to {len(self) - 1}.")
        return kept

    def to_json(self) -> dict[str, Any]:
        plain = {"words": self.words[: self.first_copy_id], "readable": self.readable, "lowercase": self.lowercase}
        source = self.source and self.source.to_json()
        return plain | {"copy_slots": self.copy_slots, "source": source, "scheme": self.scheme}
