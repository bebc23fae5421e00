"""The reward for using given words, as in CommonGen (Lin et al. 2020)."""

import functools
from typing import Any, ClassVar

import numpy as np

from textgym.compiled import Array
from textgym.data.examples import Examples
from textgym.data.fields import Fields
from textgym.rewards.batch import Batch, Completion, Scorer
from textgym.rewards.checkers import check_column, values_in
from textgym.rewards.term import Term
from textgym.settings import Words
from textgym.text.tokenizers import WORDS

Phrase = tuple[str, ...]


class Keywords(Term):
    """The share of an example's keywords that the text uses, in any letter case."""

    name: ClassVar[str] = "keywords"
    has_word_tables: ClassVar[bool] = False

    column: str = "keywords"
    """It holds a list of words or phrases, or one text of them between commas or spaces."""
    words: Words = ()
    """Keywords for every example, in place of the column's."""
    stem: bool = True
    """Count English words with the same Porter stem, such as `dogs` for `dog`."""
    every: bool = False
    """Score 1 if all are used, and else 0."""

    @property
    def reads_fields(self) -> bool:
        return not self.words

    def needed_columns(self, has_references: bool) -> list[str]:
        return [] if self.words else [self.column]

    def check_fields(self, examples: Examples) -> None:
        if not self.words:
            check_column(examples, self.column, self.key, self._phrases)

    def scorer(self, batch: Batch) -> Scorer:
        spellings, form = batch.examples.lexicon.words, _stem if self.stem else str.casefold
        ends: dict[int, dict[Phrase, int]] = {}  # for each row and phrase, the words up to its first use, or 0

        def score(due: Array, known: Array, scores: Array) -> None:
            for row in np.flatnonzero(due).tolist():
                if not (read := int(known[row])) or row not in ends:
                    read, ends[row] = 0, dict.fromkeys(self._phrases(Completion(batch, row).fields), 0)
                if not (found := ends[row]):
                    scores[row] = batch.skip(row)
                    continue
                start = max(0, read - max(map(len, found)) + 1)
                words = tuple(form(spellings[word]) for word in batch.words[row, start : batch.lengths[row]].tolist())
                for phrase, end in found.items():
                    if not 0 < end <= read:
                        found[phrase] = _first_end(phrase, words, start)
                share = sum(map(bool, found.values())) / len(found)
                scores[row] = share == 1 if self.every else share

        return score

    def _phrases(self, fields: Fields) -> list[Phrase]:
        texts = self.words or values_in(fields, self.column)
        if not self.words and texts == [fields.get(self.column)]:
            texts = texts[0].split("," if "," in texts[0] else None)
        form = _stem if self.stem else str.casefold
        return [tuple(map(form, words)) for text in texts if (words := WORDS.cut_text(text).split())]


def _first_end(phrase: Phrase, words: Phrase, start: int) -> int:
    """Where its first use ends, in a text whose words from `start` are these; 0 if there is none."""
    size = len(phrase)
    return next((start + end for end in range(size, len(words) + 1) if words[end - size : end] == phrase), 0)


@functools.lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str:
    return str(_stemmer().stem(word.casefold().removesuffix("'s").removesuffix("’s")))


@functools.cache
def _stemmer() -> Any:
    from nltk.stem.porter import PorterStemmer

    return PorterStemmer()
