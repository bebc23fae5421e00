"""Any textgym reward as an entry of TRL's `reward_funcs`. TRL itself is not imported."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from textgym.compiled import Array
from textgym.errors import InputError
from textgym.rewards import Reward, Term, parse_reward
from textgym.rewards.batch_functions import call
from textgym.rewards.scoring import term_scores
from textgym.rewards.term import BatchFunction
from textgym.rewards.texts import Texts
from textgym.text.tokenizers import WORDS

Turn = str | Sequence[Mapping[str, Any]]
"""Text, or a conversation's messages."""


class _Row(NamedTuple):
    text: str
    prompt: str
    references: list[str]
    fields: dict[str, Any]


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
        named = {name: values for name, values in columns.items() if isinstance(values, list | tuple)}
        rows = [
            _Row(_text(completion), _text(prompt), _listed(group), {name: named[name][at] for name in named})
            for at, (prompt, completion, group) in enumerate(zip(prompts, completions, references, strict=True))
        ]
        returns = np.full((len(self.reward.terms), len(rows)), np.nan)
        for shares, key, term in zip(returns, self.reward.keys, self.reward, strict=True):
            if isinstance(term, BatchFunction) and term.pay == "final":
                values = call(term.function, key, {"prompts": prompts, "completions": completions, **columns})
                shares[:] = term.weight * np.array(values, float)
            elif chosen := [at for at, row in enumerate(rows) if row.references or not term.needs_references]:
                score = self._sum_over_words if term.pay == "each_step" else self._score
                shares[chosen] = score(term, [rows[at] for at in chosen])
            if (log := columns.get("log_metric")) and not np.isnan(shares).all():
                log(f"rewards/{self.__name__}/{key}", float(np.nanmean(shares)))
        has_all = [bool(row.references or not self.reward.needing_references) for row in rows]
        applies = has_all & ~np.isnan(returns).all(0)
        return [float(total) if paid else None for total, paid in zip(np.nansum(returns, 0), applies, strict=True)]

    def _score(self, term: Term, rows: list[_Row]) -> Array:
        """NaN where the term does not apply."""
        texts, prompts, references, fields = ([row[part] for row in rows] for part in range(4))
        batch = Texts(texts, references, prompts, self._corpus, lowercase=self._lowercase, fields=fields)  # type: ignore[arg-type]
        batch.skipped = np.zeros(len(rows), bool)
        scores = term_scores(Reward([term]), batch)[0]
        return np.where(batch.skipped, np.nan, scores)

    def _sum_over_words(self, term: Term, rows: list[_Row]) -> Array:
        owners: list[int] = []
        prefixes: list[_Row] = []
        for at, row in enumerate(rows):
            end = 0
            for word in WORDS.cut_text(row.text).split():
                end = row.text.index(word, end) + len(word)
                owners.append(at)
                prefixes.append(row._replace(text=row.text[:end]))
        return np.bincount(np.array(owners, int), self._score(term, prefixes), len(rows))


def trl_reward(
    reward: Any,
    *,
    references: str = "references",
    corpus: Iterable[Any] | None = None,
    language: str | None = None,
    lowercase: bool = False,
) -> TrlReward:
    """`references` names the data set's column that holds a text or a list of them. The rest are `textgym.score`'s.

    Each text gets its return, the sum of what an env would pay; or None, if no term applies to it, or if it lacks
    the references that one needs.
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
