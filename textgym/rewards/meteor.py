"""METEOR (Banerjee and Lavie 2005): nltk's own, with its look-ups cached.

It aligns words from the end of the text, so one more word can change every match, and each prefix is scored anew.
"""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from textgym.compiled import Array
from textgym.errors import InputError
from textgym.rewards.batch import Batch, Scorer
from textgym.rewards.metric import Metric
from textgym.text.growing import SHARED

_CACHED = 1 << 18  # words
_MATCHES_NOTHING = " "  # no word holds a space


class Meteor(Metric):
    """nltk's METEOR, from 0 to 1: matches by word, stem and WordNet synonym, against the best reference."""

    name: ClassVar[str] = "meteor"

    synonyms: bool = True
    """Needs nltk's WordNet."""

    def model_post_init(self, context: Any) -> None:
        _meteor(self.synonyms)

    def scorer(self, batch: Batch) -> Scorer:
        examples, meteor = batch.examples, _meteor(self.synonyms)

        def words_of(ids: Array) -> list[str]:
            words, unk_id = examples.lexicon.words, examples.lexicon.unk_id
            return [_MATCHES_NOTHING if word == unk_id else words[word] for word in ids.tolist()]

        def score(due: Array, known: Array, scores: Array) -> None:
            for row in np.flatnonzero(due).tolist():
                first, last = examples.groups[batch.example[row] : batch.example[row] + 2]
                references = [words_of(examples.references[reference]) for reference in range(first, last)]
                with SHARED:  # nltk's WordNet reads from one open file
                    scores[row] = meteor(references, words_of(batch.words[row, : batch.lengths[row]]))

        return score


@functools.cache
def _meteor(synonyms: bool) -> Callable[[list[list[str]], list[str]], float]:
    from nltk.corpus import wordnet
    from nltk.stem.porter import PorterStemmer
    from nltk.translate.meteor_score import meteor_score

    try:
        synsets = wordnet.synsets if synonyms else lambda word: ()
    except LookupError:
        raise InputError(
            "meteor needs WordNet. Install it with: python -m nltk.downloader wordnet. "
            "Or match words and stems alone, with synonyms=False."
        ) from None
    cached = functools.lru_cache(_CACHED)
    return functools.partial(
        meteor_score,
        stemmer=SimpleNamespace(stem=cached(PorterStemmer().stem)),
        wordnet=SimpleNamespace(synsets=cached(synsets)),
    )
