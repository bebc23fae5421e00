"""What a set of episodes is like, beside its reward."""

from collections.abc import Sequence

import numpy as np

from textgym.agents.rollouts import Episodes
from textgym.agents.task import Metrics
from textgym.compiled import Array
from textgym.text.ragged import Ragged, offsets_of
from textgym.text.rules import SENTENCE_STOPS
from textgym.text.vocabulary import Vocabulary

_DANGLING = {"a", "an", "the", "and", "of", "with", "in", "on", "at", "to", "for", "from", "by"}


def words_of(batches: Sequence[Episodes], vocab: Vocabulary) -> Ragged:
    """The completions without their end tokens."""
    actions = Ragged.join([episodes.completions.ragged() for episodes in batches])
    is_word = actions.values != vocab.eos_id
    return Ragged(actions.values[is_word].astype(np.int64), offsets_of(is_word)[actions.offsets])


def describe(batches: Sequence[Episodes], vocab: Vocabulary) -> Metrics:
    words = words_of(batches, vocab)
    ids, owners = words.values, np.repeat(np.arange(len(words)), words.lengths)
    bigrams = (ids[:-1] * len(vocab) + ids[1:])[owners[:-1] == owners[1:]]
    terms = {key: np.concatenate([episodes.terms[key] for episodes in batches]) for key in batches[0].terms}
    return {
        "reward": sum(episodes.rewards.sum().item() for episodes in batches) / len(words),
        **{f"reward/{key}": float(totals.mean()) for key, totals in terms.items()},
        "length": len(ids) / len(words),
        "capped": float(np.concatenate([episodes.capped for episodes in batches]).mean()),
        "dangling": float(np.mean([_dangles(words[row], vocab) for row in range(len(words))])),
        "repetition": 1 - _distinct_share(owners * len(vocab) + ids) if len(ids) else 0.0,
        "distinct_1": _distinct_share(ids),
        "distinct_2": _distinct_share(bigrams),
    }


def _dangles(ids: Array, vocab: Vocabulary) -> bool:
    """Whether the text breaks off on a word such as "a" or "with", as n-gram rewards can teach."""
    last_words = [vocab.words[word] for word in ids[-2:].tolist() if vocab.words[word] not in SENTENCE_STOPS]
    return bool(last_words) and last_words[-1] in _DANGLING


def _distinct_share(keys: Array) -> float:
    return len(np.unique(keys)) / max(len(keys), 1)
