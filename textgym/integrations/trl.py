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
from textgym.text.tokenizing import chunk_splitter

Turn = str | Sequence[Mapping[str, Any]]
"""Text, or a conversation's messages."""


class TrlReward:
    def __init__(self, reward: Reward, column: str, corpus: Iterable[Any] | None, lowercase: bool) -> None:
        self.reward, self.__name__ = Reward(term.summed() for term in reward), "+".join(reward.keys)
        self._column, self._lowercase = column, lowercase
        self._corpus = None if corpus is None else [list(map(self._spaced, _listed(group))) for group in corpus]
        if corpus is None and (counting := [term.key for term in reward if term.needs_corpus]):
            raise InputError(
                f"{counting[0]} needs corpus=, the training references, or it would change with each batch."
            )

    def __call__(self, prompts: Sequence[Turn], completions: Sequence[Turn], **columns: Any) -> list[float]:
        if (self.reward.needing_references or self._column != "references") and self._column not in columns:
            raise InputError(
                f"The data set has no column {self._column!r} for the references. "
                "Name yours with trl_reward(..., references='COLUMN')."
            )
        references = columns.get(self._column) or [None] * len(prompts)
        examples = [Example(_text(prompt), _listed(group)) for prompt, group in zip(prompts, references, strict=True)]
        texts, returns = list(map(_text, completions)), np.zeros(len(prompts))
        for key, term in zip(self.reward.keys, self.reward, strict=True):
            score = self._sum_over_words if term.pay == "each_step" else self._score
            returns += (shares := score(Reward([term]), texts, examples))
            if log := columns.get("log_metric"):
                log(f"rewards/{self.__name__}/{key}", float(shares.mean()))
        totals: list[float] = returns.tolist()
        return totals

    def _score(self, reward: Reward, texts: list[str], examples: list[Example]) -> Array:
        references = [list(map(self._spaced, example.references)) for example in examples]
        prompts = [self._spaced(example.prompt) for example in examples]
        words = Texts(map(self._spaced, texts), references, prompts, self._corpus)
        words.written, words.examples.written = texts, examples
        scores: Array = term_scores(reward, words)[0]
        return scores

    def _sum_over_words(self, reward: Reward, texts: list[str], examples: list[Example]) -> Array:
        rows: list[int] = []
        prefixes: list[str] = []
        for row, words in enumerate(self._spaced(text).split() for text in texts):
            rows += [row] * len(words)
            prefixes += (" ".join(words[: end + 1]) for end in range(len(words)))
        scores = self._score(reward, prefixes, [examples[row] for row in rows])
        return np.bincount(np.array(rows, int), scores, len(texts))

    def _spaced(self, text: str) -> str:
        split = chunk_splitter(tokenized=False, lowercase=self._lowercase)
        return " ".join(word for chunk in text.split() for word in split(chunk))


def trl_reward(
    reward: Any, *, references: str = "references", corpus: Iterable[Any] | None = None, lowercase: bool = False
) -> TrlReward:
    """`references` names the data set's column that holds a text or a list of them. `corpus` is `textgym.score`'s.

    Texts are cut into words as an env cuts them, and each gets its return: the sum of what the env would pay.
    """
    return TrlReward(parse_reward(reward), references, corpus, lowercase)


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
    return [] if group is None else list(map(_text, group if is_several else [group]))


def _is_conversation(turn: Any) -> bool:
    return isinstance(turn, list | tuple) and len(turn) > 0 and isinstance(turn[0], Mapping)
