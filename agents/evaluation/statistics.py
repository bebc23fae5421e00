"""What a set of episodes is like, beside its reward."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from textgym.agents.generation.episodes import Episodes
from textgym.compiled import Array
from textgym.text.interning import intern
from textgym.text.joiners import bare_words
from textgym.text.ragged import Ragged, offsets_of
from textgym.text.rules import SENTENCE_STOPS
from textgym.text.tokenizing import tokenize
from textgym.text.vocabulary import Vocabulary

Metrics = dict[str, Any]

_DANGLING = {"a", "an", "the", "and", "of", "with", "in", "on", "at", "to", "for", "from", "by"}


def words_of(batches: Sequence[Episodes], vocab: Vocabulary) -> tuple[Ragged, list[str]]:
    """The completions without their end tokens, and the words that their ids stand for."""
    if not vocab.actions_are_words:
        return tokenize([text for episodes in batches for text in episodes.texts], bare_words)
    actions = Ragged.join([episodes.completions.ragged() for episodes in batches])
    is_word = actions.values != vocab.eos_id
    words, spellings = _bare_words(vocab)
    return Ragged(words[actions.values[is_word]], offsets_of(is_word)[actions.offsets]), spellings


@functools.lru_cache(maxsize=4)
def _bare_words(vocab: Vocabulary) -> tuple[Array, list[str]]:
    """Each action's number among the words without their joiners, and those."""
    bare = intern([*map(vocab.bare, vocab.words)])
    return bare.texts.values, bare.words()


def describe(batches: Sequence[Episodes], vocab: Vocabulary) -> Metrics:
    words, spellings = words_of(batches, vocab)
    ids, owners = words.values.astype(np.int64), np.repeat(np.arange(len(words)), words.lengths)
    bigrams = (ids[:-1] * len(spellings) + ids[1:])[owners[:-1] == owners[1:]]
    terms = {key: np.concatenate([episodes.terms[key] for episodes in batches]) for key in batches[0].terms}
    return {
        "reward": sum(episodes.rewards.sum().item() for episodes in batches) / len(words),
        **{f"reward/{key}": float(totals.mean()) for key, totals in terms.items()},
        "length": len(ids) / len(words),
        "capped": float(np.concatenate([episodes.capped for episodes in batches]).mean()),
        "dangling": float(np.mean([_dangles(words[row], spellings) for row in range(len(words))])),
        "repetition": 1 - _distinct_share(owners * len(spellings) + ids) if len(ids) else 0.0,
        "distinct_1": _distinct_share(ids),
        "distinct_2": _distinct_share(bigrams),
    }


def _dangles(ids: Array, spellings: list[str]) -> bool:
    """Whether the text breaks off on a word such as "a" or "with", as n-gram rewards can teach."""
    last_words = [spellings[word] for word in ids[-2:].tolist() if spellings[word] not in SENTENCE_STOPS]
    return bool(last_words) and last_words[-1] in _DANGLING


def _distinct_share(keys: Array) -> float:
    return len(np.unique(keys)) / max(len(keys), 1)
