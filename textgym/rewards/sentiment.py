"""The reward for saying something positive."""

import copy
import functools
import importlib.util
import string
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from textgym.compiled import Array
from textgym.rewards.batch import Batch, Scorer
from textgym.rewards.term import Term


class Sentiment(Term):
    """nltk's VADER compound score, from -1 to 1, of the completion as ordinary text."""

    name: ClassVar[str] = "sentiment"

    def scorer(self, batch: Batch) -> Scorer:
        def score_texts(due: Array, known: Array, scores: Array) -> None:
            scores[due] = list(map(_compound, batch.ordinary_texts(due)))

        return score_texts


def _compound(text: str) -> float:
    words, lexicon = text.lower().split(), _analyzer().lexicon.keys()
    if lexicon.isdisjoint(words) and lexicon.isdisjoint([word.strip(string.punctuation) for word in words]):
        return 0.0
    # nltk spends most of its time pairing every word with every mark; a mark that is absent changes nothing.
    marks = tuple(mark for mark in _analyzer().constants.PUNC_LIST if mark in text)
    return _scoring_with(marks)(text)["compound"]


@functools.cache
def _scoring_with(marks: tuple[str, ...]) -> Callable[[str], dict[str, float]]:
    analyzer = copy.copy(_analyzer())
    analyzer.constants = copy.copy(analyzer.constants)
    analyzer.constants.PUNC_LIST = marks
    return analyzer.polarity_scores  # type: ignore[no-any-return]


@functools.cache
def _analyzer() -> Any:
    """nltk's analyser, on the lexicon that the vaderSentiment package ships."""
    import nltk.data
    from nltk.sentiment.vader import SentimentIntensityAnalyzer

    folder = str(Path(importlib.util.find_spec("vaderSentiment").origin).parent)  # type: ignore[union-attr, arg-type]
    nltk.data.path.insert(0, folder)  # nltk reads from nowhere else
    try:
        return SentimentIntensityAnalyzer("vader_lexicon.txt")
    finally:
        nltk.data.path.remove(folder)
