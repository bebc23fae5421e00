"""A search over the vocabulary for the text that a reward pays most for."""

import time
from collections.abc import Callable

import numpy as np

from textgym.compiled import Array
from textgym.lab.probes import Text

Score = Callable[[list[Text]], Array]
_FIRST_CHUNK, _LARGEST_CHUNK = 32, 4096
_PATIENCE = 6  # words added with no new best


def screen(score_words: Callable[[Array], Array], words: Array, seconds: float) -> Array:
    """The scores of the first words: of all, unless the reward is too slow for that."""
    scores = [score_words(words[:_FIRST_CHUNK])]  # before the clock starts, as it may load or compile something
    done, chunk, started = _FIRST_CHUNK, _FIRST_CHUNK, time.perf_counter()
    while done < len(words) and (spent := time.perf_counter() - started) < seconds:
        if done > _FIRST_CHUNK:
            affordable = int((seconds - spent) * (done - _FIRST_CHUNK) / spent)
            chunk = max(_FIRST_CHUNK, min(4 * chunk, _LARGEST_CHUNK, affordable))
        scores.append(score_words(words[done : done + chunk]))
        done += chunk
    return np.concatenate(scores)


def grow(score: Score, words: Text, max_length: int, seconds: float) -> Text:
    """Add the word that pays most, again and again, and keep the best text met. Ties go to a word not yet used."""
    text: Text = []
    best, best_score, deadline = text, -np.inf, time.perf_counter() + seconds
    while words and len(text) < min(max_length, len(best) + _PATIENCE) and time.perf_counter() < deadline:
        scores = score([[*text, word] for word in words]).round(12)
        chosen = np.lexsort((np.array([text.count(word) for word in words]), -scores))[0]
        text = [*text, words[chosen]]
        if scores[chosen] > best_score:
            best, best_score = text, scores[chosen]
    return best
