"""When a score is paid: decided here once, for every term."""

from typing import get_args

import numpy as np

from textgym.compiled import Array, in_place_kernel
from textgym.errors import InputError
from textgym.rewards.batch import Batch, Completion, Scorer
from textgym.rewards.term import Pay, Reward
from textgym.rewards.views import scorers_of

Call = tuple[Scorer, Array, Array]
_PAYS = get_args(Pay)
_FINAL, _DENSE, _SHAPING, _EACH_STEP = range(len(_PAYS))


class RewardManager:
    """Keeps K terms' scores for B rows, and turns them into each step's rewards."""

    def __init__(self, reward: Reward, batch: Batch) -> None:
        self.reward = reward
        shape = len(reward.terms), len(batch.lengths)
        self.known = np.zeros(shape, np.int32)
        """How many of a row's first words each term has read; lower it when a word changes."""
        self.previous = np.zeros(shape)
        """The scores at the last step."""
        self._scores = np.zeros(shape)
        self._terms = np.array([(_PAYS.index(term.pay), term.weight, term.gamma) for term in reward]).reshape(-1, 3)
        self.pays_each_step = any(term.pay != "final" for term in reward)
        self.bind(batch)

    def bind(self, batch: Batch) -> None:
        """Score this batch from now on. New scorers read each row again from its start."""
        self._each_step, self._at_end = (self._calls(batch, is_final) for is_final in (False, True))
        self._batch = batch
        self.known[:] = 0

    def pay(self, moved: Array, finished: Array, final: bool) -> Array:
        """Each term's weighted share of this step's reward, then their sum: (K + 1, B).

        Only with `final` are the terms paid that wait for an episode's end.
        """
        if self._each_step and (not final or moved.any()):
            self._score(self._each_step, moved)
        if final:
            self._score(self._at_end, finished)
        shares = np.zeros((len(self._terms) + 1, len(moved)))
        lengths = self._batch.lengths
        if not _pay(self._terms, self._scores, self.previous, self.known, lengths, moved, finished, final, shares):
            self.known[:] = 0
            raise not_finite(self.reward, self._batch, shares[:-1])
        return shares

    def weighted_score(self, due: Array) -> Array:
        """The sum of the terms' weighted scores as the rows stand, whenever they are paid: (B,)."""
        self._score(self._each_step + self._at_end, due)
        np.copyto(self.known, self._batch.lengths, where=due)
        weighted = np.where(due, self._scores * self._terms[:, 1:2], 0)
        if not np.isfinite(weighted).all():
            raise not_finite(self.reward, self._batch, weighted)
        total: Array = weighted.sum(0)
        return total

    def _calls(self, batch: Batch, is_final: bool) -> list[Call]:
        chosen = {index: term for index, term in enumerate(self.reward) if (term.pay == "final") == is_final}
        scorers = scorers_of([*chosen.values()], batch) if chosen else []
        return [(scorer, self.known[index], self._scores[index]) for index, scorer in zip(chosen, scorers, strict=True)]

    def _score(self, calls: list[Call], due: Array) -> None:
        try:
            for scorer, known, scores in calls:
                scorer(due, known, scores)
        except BaseException:  # some have read more than others
            self.known[:] = 0
            raise


def not_finite(reward: Reward, batch: Batch, values: Array) -> InputError:
    term, row = np.argwhere(~np.isfinite(values))[0]
    return InputError(
        f"The reward {reward.keys[term]!r} gave {values[term, row]} for {Completion(batch, row).text!r:.200}. "
        "It must give a finite number (not NaN) for every completion, even an empty one."
    )


@in_place_kernel
def _pay(
    terms: Array,
    scores: Array,
    previous: Array,
    known: Array,
    lengths: Array,
    moved: Array,
    finished: Array,
    final: bool,
    shares: Array,
) -> bool:
    finite = True
    for term in range(len(terms)):
        pay, weight, gamma = terms[term, 0], terms[term, 1], terms[term, 2]
        for row in range(len(moved)):
            if not (final and finished[row] if pay == _FINAL else moved[row]):
                continue
            amount = score = scores[term, row]
            if pay == _DENSE:
                amount = score - previous[term, row]
            elif pay == _SHAPING:
                amount = (0.0 if finished[row] else gamma) * score - previous[term, row]
            previous[term, row], known[term, row] = score, lengths[row]
            shares[term, row] += weight * amount
            shares[-1, row] += weight * amount
            finite &= np.isfinite(weight * amount)
    return finite
