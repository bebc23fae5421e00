"""Any textgym reward as an entry of TRL's `reward_funcs`. TRL itself is not imported."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from textgym.compiled import Array
from textgym.data.examples import Example
from textgym.errors import InputError
from textgym.rewards import Reward, parse_reward
from textgym.rewards.scoring import term_scores
from textgym.rewards.texts import Texts
from textgym.text.tokenizers import WORDS

Turn = str | Sequence[Mapping[str, Any]]
"""Text, or a conversation's messages."""


class TrlReward:
    def __init__(
        self, reward: Reward, column: str, corpus: Iterable[Any] | None, language: str | None, lowercase: bool
    ) -> None:
        self.reward = Reward(term.summed() for term in reward).reading(False, language, lowercase)
        self.__name__, self._column, self._lowercase = "+".join(reward.keys), column, lowercase
        self._corpus = None if corpus is None else [group for group in map(_listed, corpus) if group]
        if corpus is None and (counting := [term.key for term in reward if term.needs_corpus]):
            raise InputError(
                f"{counting[0]} needs corpus=, the training references, or it would change with each batch."
            )

    def __call__(self, prompts: Sequence[Turn], completions: Sequence[Turn], **columns: Any) -> list[float | None]:
        if (self.reward.needing_references or self._column != "references") and self._column not in columns:
            raise InputError(
                f"The data set has no column {self._column!r} for the references. "
                "Name yours with trl_reward(..., references='COLUMN')."
            )
        references = columns.get(self._column, [None] * len(prompts))
        examples = [Example(_text(prompt), _listed(group)) for prompt, group in zip(prompts, references, strict=True)]
        rows = [row for row, each in enumerate(examples) if each.references or not self.reward.needing_references]
        texts, examples = [_text(completions[row]) for row in rows], [examples[row] for row in rows]
        returns = np.zeros(len(rows))
        for key, term in zip(self.reward.keys, self.reward, strict=True) if rows else ():
            score = self._sum_over_words if term.pay == "each_step" else self._score
            returns += (shares := score(Reward([term]), texts, examples))
            if log := columns.get("log_metric"):
                log(f"rewards/{self.__name__}/{key}", float(shares.mean()))
        return [*map(dict(zip(rows, returns.tolist(), strict=True)).get, range(len(prompts)))]

    def _score(self, reward: Reward, texts: list[str], examples: list[Example]) -> Array:
        references, prompts = [each.references for each in examples], [each.prompt for each in examples]
        batch = Texts(texts, references, prompts, self._corpus, lowercase=self._lowercase)
        scores: Array = term_scores(reward, batch)[0]
        return scores

    def _sum_over_words(self, reward: Reward, texts: list[str], examples: list[Example]) -> Array:
        rows: list[int] = []
        prefixes: list[str] = []
        for row, text in enumerate(texts):
            end = 0
            for word in WORDS.cut_text(text).split():
                end = text.index(word, end) + len(word)
                rows.append(row)
                prefixes.append(text[:end])
        scores = self._score(reward, prefixes, [examples[row] for row in rows])
        return np.bincount(np.array(rows, int), scores, len(texts))


def trl_reward(
    reward: Any,
    *,
    references: str = "references",
    corpus: Iterable[Any] | None = None,
    language: str | None = None,
    lowercase: bool = False,
) -> TrlReward:
    """`references` names the data set's column that holds a text or a list of them. The rest are `textgym.score`'s.

    Each text gets its return, the sum of what an env would pay; or None, if it lacks the references that a term needs.
    """
    return TrlReward(parse_reward(reward), references, corpus, language, lowercase)


def _text(turn: Any) -> str:
    """Of a conversation, the last message's."""
    if isinstance(turn, str | numbers.Number):
        return str(turn)
    if not _is_conversation(turn):
        raise InputError(f"Expected text or a conversation, not {turn!r:.80}. Give references a column of their own.")
    content = turn[-1].get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


def _listed(group: Any) -> list[str]:
    is_several = isinstance(group, list | tuple | np.ndarray) and not _is_conversation(group)
    texts = (_text(each) for each in (group if is_several else [group]) if each is not None and each == each)  # not NaN
    return [text for text in texts if text.strip()]


def _is_conversation(turn: Any) -> bool:
    return isinstance(turn, list | tuple) and len(turn) > 0 and isinstance(turn[0], Mapping)
