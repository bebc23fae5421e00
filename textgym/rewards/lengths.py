"""Rewards for how long a completion is."""

from functools import partial
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from textgym.compiled import Array, in_place_kernel
from textgym.errors import InputError
from textgym.rewards.batch import Batch, Scorer
from textgym.rewards.term import Pay, Term
from textgym.rewards.word_sums import word_sum_scorer
from textgym.text.sentences import are_stops

_CLOSING_MARKS = frozenset("\"')]”’")


class Short(Term):
    """decay^(words before the stop) for a completion that ends in `.`, `!` or `?`; otherwise 0."""

    name: ClassVar[str] = "short"

    decay: float = Field(0.9, ge=0, le=1)
    """1 is the rules paper's form, which leaves the hurry to the agent's discount."""

    def scorer(self, batch: Batch) -> Scorer:
        lexicon, in_pieces = batch.examples.lexicon, batch.texts is not None  # one token may say `."`
        is_stop = lexicon.table("is_stop", are_stops, batch.sayable)
        follows_stop = lexicon.table(
            ("follows_stop", in_pieces),
            lambda words: np.array([in_pieces and word in _CLOSING_MARKS for word in words], bool),
            batch.sayable,
        )
        return partial(_short, batch.words, batch.lengths, is_stop, follows_stop, self.decay)


class Long(Term):
    """1 for each word other than `.`, `!` and `?`, as in the rules paper."""

    name: ClassVar[str] = "long"

    pay: Pay = "dense"

    def scorer(self, batch: Batch) -> Scorer:
        return word_sum_scorer(batch, "is_not_stop", lambda words: 1.0 - are_stops(words))


class Length(Term):
    """0 from `min` to `max` words; outside, minus the distance as a share of the nearer bound."""

    name: ClassVar[str] = "length"

    min: int = Field(10, ge=0)
    """The fewest words that cost nothing."""
    max: int = Field(30, ge=1)
    """The most."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise InputError(f"min ({self.min}) must not exceed max ({self.max}).")
        return self

    def scorer(self, batch: Batch) -> Scorer:
        return partial(_length, batch.lengths, self.min, self.max)


@in_place_kernel
def _short(
    words: Array,
    lengths: Array,
    is_stop: Array,
    follows_stop: Array,
    decay: float,
    due: Array,
    known: Array,
    scores: Array,
) -> None:
    for row in range(len(due)):
        if due[row]:
            last = lengths[row] - 1
            while last > 0 and follows_stop[words[row, last]]:
                last -= 1
            scores[row] = decay**last if last >= 0 and is_stop[words[row, last]] else 0.0


@in_place_kernel
def _length(lengths: Array, fewest: int, most: int, due: Array, known: Array, scores: Array) -> None:
    for row in range(len(due)):
        if due[row]:
            length = lengths[row]
            scores[row] = length / fewest - 1 if length < fewest else 1 - length / most if length > most else 0.0
