"""The reward for saying real words."""

import hashlib
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator

from textgym.compiled import Array
from textgym.data.word_lists import read_words
from textgym.rewards.batch import Batch, Scorer
from textgym.rewards.spelling import REJECTED_FILE, is_english, is_valid
from textgym.rewards.term import Pay, Term
from textgym.rewards.word_sums import word_sum_scorer
from textgym.settings import ExistingFile, check_words
from textgym.storage.files import content_hash


def _file_or_words(value: Any) -> Any:
    return value if value is None or isinstance(value, str | Path) else sorted(check_words(list(value)))


def _folded(word: str) -> str:
    """Editors differ in how they spell accents and apostrophes."""
    return unicodedata.normalize("NFC", word.casefold()).replace("’", "'")


@lru_cache(maxsize=4)
def _listed(words: Path | tuple[str, ...], version: str) -> frozenset[str]:
    return frozenset(map(_folded, read_words(words) if isinstance(words, Path) else words))


class Validity(Term):
    """`valid` for each dictionary word, punctuation mark or number, and `invalid` for any other word."""

    name: ClassVar[str] = "validity"

    pay: Pay = "dense"
    valid: float = 0.0
    """The rules paper pays 0.1, which also pays for rambling."""
    invalid: float = -1.0
    """The rules paper pays -0.1."""
    words: Annotated[ExistingFile | tuple[str, ...] | None, BeforeValidator(_file_or_words)] = None
    """A word list, or a file that holds one, in place of Hunspell's en_US dictionary; case is ignored."""

    def scorer(self, batch: Batch) -> Scorer:
        def values_of(words: Sequence[str]) -> Array:
            return np.where(np.fromiter(map(self._judge(), words), bool, len(words)), self.valid, self.invalid)

        return word_sum_scorer(batch, (self.name, self.valid, self.invalid, self._digest()), values_of)

    def details(self) -> dict[str, Any]:
        return super().details() | {"words": f"{'en_US' if self.words is None else 'list'}:{self._digest()[:8]}"}

    def _judge(self) -> Callable[[str], bool]:
        if self.words is None:
            return is_english
        listed = _listed(self.words, self._digest())
        return partial(is_valid, in_dictionary=lambda word: _folded(word) in listed)

    def _digest(self) -> str:
        if isinstance(self.words, tuple):
            return hashlib.sha256(" ".join(self.words).encode()).hexdigest()
        return content_hash(self.words or REJECTED_FILE)
