"""Score finished texts, outside any env."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from textgym.compiled import Array, kernel
from textgym.rewards.parsing import parse_reward
from textgym.rewards.reward_manager import not_finite
from textgym.rewards.term import Reward
from textgym.rewards.texts import References, Texts
from textgym.rewards.user_code import names_code


def score(
    reward: Any,
    hypotheses: Iterable[str],
    references: References | None = None,
    *,
    prompts: Iterable[Any] | None = None,
    fields: Iterable[Mapping[str, Any]] | None = None,
    corpus: References | None = None,
    tokenized: bool = False,
    language: str | None = None,
    lowercase: bool = False,
) -> list[float]:
    """The weighted sum of the terms' scores for each hypothesis. A metric cuts the text as its standard tool does.

    `references` holds a text or a list of texts for each hypothesis. `corpus`, in the same form, gives CIDEr
    its frequencies, which otherwise come from `references`, and transport its word vectors.
    `fields` holds a dict of other columns for each. `tokenized`, `language` and `lowercase` are as for an env.
    """
    parsed = _named(reward) if isinstance(reward, str) and not names_code(reward) else parse_reward(reward)
    texts = Texts(hypotheses, references, prompts, corpus, tokenized=tokenized, lowercase=lowercase, fields=fields)
    scores = term_scores(parsed.reading(tokenized, language, lowercase), texts)
    totals: list[float] = (scores[0] if len(scores) == 1 else scores.sum(0)).tolist()
    return totals


def term_scores(reward: Reward, texts: Texts) -> Array:
    """Each term's weighted score of each hypothesis: (K, N)."""
    if reward.needing_references:
        texts.require_references(f"The reward {reward.needing_references!r}")
    if reward.reads_fields:
        columns = dict.fromkeys(name for fields in texts.fields for name in fields)
        reward.check_columns(columns, "this call", has_references=0 not in texts.counts)
    weighted = np.empty((len(reward.terms), len(texts)))
    for index, term in enumerate(reward.terms):
        for batch in texts.batches(term):
            scores = np.zeros((len(reward.terms), len(batch.lengths)))
            term.scorer(batch)(*batch.all_unread(), scores[index])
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
