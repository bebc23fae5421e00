"""For actions that are a tokenizer's tokens: the text is decoded, and then cut into words."""

import functools
from itertools import chain

import numpy as np

from textgym.compiled import Array
from textgym.data.corpus import Corpus
from textgym.data.examples import Examples
from textgym.envs.prompts import Prompts
from textgym.envs.speller import Speller
from textgym.text.ragged import Ragged
from textgym.text.tokens import TokenVocabulary

_REMEMBERED_CHUNKS = 1 << 16


class TokenSpeller(Speller):
    """A token may change words that were already scored, as `'t` does to `didn`; they are then taken back."""

    _vocab: TokenVocabulary

    def __init__(self, corpus: Corpus, actions: Array, counts: Array, prompts: Prompts) -> None:
        super().__init__(corpus, actions, counts, prompts)
        self.words, self.lengths = np.zeros_like(actions), np.zeros_like(counts)
        self.texts: list[str] = [""] * len(counts)
        self._actions, self._counts, self._lexicon = actions, counts, corpus.lexicon
        self.sayable = len(self._lexicon.words)
        self._ids_of = functools.lru_cache(_REMEMBERED_CHUNKS)(
            lambda chunk: corpus.lexicon.add(corpus.word_vocab.split_chunk(chunk)).tolist()
        )

    def spell(self, rows: Array, known: Array) -> None:
        chosen = np.flatnonzero(rows).tolist()
        texts = self._vocab.decode_all([self._actions[row, : self._counts[row]].tolist() for row in chosen])
        for row, text in zip(chosen, texts, strict=True):
            words = [*chain.from_iterable(map(self._ids_of, text.split()))]
            if len(words) > self.words.shape[1]:
                self.words = np.pad(self.words, ((0, 0), (0, len(words))))
            pairs = zip(self.words[row, : self.lengths[row]].tolist(), words, strict=False)
            unchanged = next((at for at, (old, new) in enumerate(pairs) if old != new), len(words))
            known[:, row] = np.minimum(known[:, row], unchanged)
            self.words[row, : len(words)], self.lengths[row], self.texts[row] = words, len(words), text
        self.sayable = len(self._lexicon.words)

    def saying(self, examples: Examples, references: Array) -> Ragged:
        return self._reference_tokens(examples).take(references)

    def reference_lengths(self, examples: Examples) -> Array:
        return self._reference_tokens(examples).lengths

    def pieces(self, row: int, text: str | list[str]) -> tuple[list[str], Array]:
        actions = self._vocab.ids_of(text) if isinstance(text, list) else self._vocab.encode_completions([text])[0]
        return self.shown(row, actions), actions

    def _reference_tokens(self, examples: Examples) -> Ragged:
        texts = (text for example in examples for text in example.references)
        return examples.derived("reference_tokens", lambda: self._vocab.encode_completions([*texts]))
