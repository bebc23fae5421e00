"""Which actions end an episode: an end token, a stop word, or the last of a stop string's."""

import functools
import json
import re

import numpy as np

from textgym.compiled import Array
from textgym.envs.grammars import Grammar, grammar_of
from textgym.rewards.batch import END_TOKEN, STOP_WORD
from textgym.text.pieces import PieceVocabulary
from textgym.text.rules import CompletionRules
from textgym.text.vocabulary import Vocabulary

_UNFINISHED = "\ufffd"  # what a part of a character decodes to


class Stops:
    """Under a grammar, a stop ends an episode only where the text so far is whole."""

    def __init__(self, vocab: Vocabulary, stops: tuple[str, ...], grammar: Grammar | None) -> None:
        self._vocab, self._grammar = vocab, grammar
        self._is_stop = np.isin(np.arange(len(vocab)), vocab.ids_saying(stops))
        self.ending_of = (self._is_stop * (0 if grammar else STOP_WORD)).astype(np.int8)
        """(V,): how each action ends an episode whatever came before it, or 0."""
        self.ending_of[vocab.endings(())] = END_TOKEN
        strings = self._strings(stops)
        self._pattern = re.compile("|".join(strings.values())) if strings else None
        self._window = 2 + max((len(stop.encode()) for stop in strings), default=0)
        self._may_end = (self._is_stop | self._may_complete({stop[-1] for stop in strings})) & (self.ending_of == 0)
        self.look_back = bool(self._may_end.any())
        """Whether some ending depends on more than the last action."""

    def ended(self, actions: Array, lengths: Array) -> Array:
        """Which of the rows `actions[b, :lengths[b]]` end with their last action."""
        last = actions[np.arange(len(actions)), lengths - 1] * (lengths > 0)
        ended: Array = (self.ending_of[last] > 0) & (lengths > 0)
        for row in np.flatnonzero(self._may_end[last] & (lengths > 0)).tolist():
            prefix = actions[row, : lengths[row]]
            if self._is_stop[last[row]] or self._completes_string(prefix[-self._window :].tolist()):
                ended[row] = self._grammar is None or self._grammar.accepts(prefix.tolist())
        return ended

    def _strings(self, stops: tuple[str, ...]) -> dict[str, str]:
        """The stops that several actions may spell, each with its pattern. A word that one token says stays a word."""
        vocab = self._vocab
        if not isinstance(vocab, PieceVocabulary):
            phrases = [[*map(vocab.bare, vocab.tokenize(stop))] for stop in stops if not vocab.ids_saying([stop])]
            return {" ".join(words): rf"(?<!\S){re.escape(' '.join(words))}$" for words in phrases if len(words) > 1}
        has_token = {stop: bool(vocab.ids_saying([stop])) for stop in stops if stop}
        return {
            stop: rf"\b{re.escape(stop)}\b" if has_token[stop] and stop.isalnum() else re.escape(stop)
            for stop in has_token
            if len(stop) > 1 or not has_token[stop]
        }

    def _may_complete(self, last_characters: set[str]) -> Array:
        vocab = self._vocab
        if not last_characters:
            return np.zeros(len(vocab), bool)
        texts = vocab.texts if isinstance(vocab, PieceVocabulary) else vocab.words
        signs = last_characters | {_UNFINISHED}
        return np.array(
            [" " in signs or not signs.isdisjoint(text) for text in texts]
        )  # a lone token may lose its space

    def _completes_string(self, tail: list[int]) -> bool:
        vocab = self._vocab
        if isinstance(vocab, PieceVocabulary):
            before, text = vocab.decode_all([tail[:-1], tail])
        else:
            before, text = (" ".join(vocab.bare(vocab.words[word]) for word in ids) for ids in (tail[:-1], tail))
        starts = range(len(text)) if self._pattern else ()
        matches = (self._pattern.match(text, start) for start in starts)  # type: ignore[union-attr]
        return any(match and match.end() > len(before.rstrip(_UNFINISHED)) for match in matches)


def stops_of(vocab: Vocabulary, rules: CompletionRules) -> Stops:
    compiled = isinstance(rules.constraint, dict)  # a function leaves the stops as they are
    return _stops(vocab, rules.stop_words, json.dumps(rules.constraint if compiled else None))


@functools.lru_cache(maxsize=16)
def _stops(vocab: Vocabulary, stops: tuple[str, ...], constraint: str) -> Stops:
    return Stops(vocab, stops, grammar_of(vocab, json.loads(constraint)))
