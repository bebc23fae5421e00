"""Score finished texts, outside any env."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from textgym.compiled import Array, kernel
from textgym.errors import InputError
from textgym.rewards.ledger import not_finite
from textgym.rewards.parsing import parse_reward
from textgym.rewards.term import Reward
from textgym.rewards.texts import References, Texts
from textgym.rewards.user_code import names_code


def score(
    reward: Any,
    hypotheses: Iterable[str],
    references: References | None = None,
    *,
    prompts: Iterable[str] | None = None,
    corpus: References | None = None,
) -> list[float]:
    """The weighted sum of the terms' scores for each hypothesis. Texts are split on white space and not changed.

    `references` holds a text or a list of texts for each hypothesis. `corpus`, in the same form, gives CIDEr
    its frequencies, which otherwise come from `references`, and transport its word vectors.
    """
    parsed = _named(reward) if isinstance(reward, str) and not names_code(reward) else parse_reward(reward)
    scores = term_scores(parsed, Texts(hypotheses, references, prompts, corpus))
    totals: list[float] = (scores[0] if len(scores) == 1 else scores.sum(0)).tolist()
    return totals


def term_scores(reward: Reward, texts: Texts) -> Array:
    """Each term's weighted score of each hypothesis: (K, N)."""
    if reward.needing_references and texts.first_without_references is not None:
        raise InputError(
            f"The reward {reward.needing_references!r} needs references, "
            f"and hypothesis {texts.first_without_references + 1} has none."
        )
    weighted = np.empty((len(reward.terms), len(texts.examples)))
    for batch in texts.batches():
        (due, known), scores = batch.all_unread(), np.zeros((len(reward.terms), len(batch.lengths)))
        for index, term in enumerate(reward.terms):
            term.scorer(batch)(due, known, scores[index])
            if not _place(scores, index, term.weight, batch.example, weighted):
                raise not_finite(reward, batch, scores)
    return weighted


@functools.cache
def _named(name: str) -> Reward:
    return parse_reward(name)


@kernel
def _place(scores: Array, term: int, weight: float, hypotheses: Array, weighted: Array) -> bool:
    finite = True
    for row, hypothesis in enumerate(hypotheses):
        weighted[term, hypothesis] = weight * scores[term, row]
        finite &= np.isfinite(scores[term, row])
    return finite
