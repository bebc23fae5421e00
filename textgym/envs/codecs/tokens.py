"""For actions that are tokens or characters: the text is decoded, and then cut into words."""

import functools
from itertools import chain

import numpy as np

from textgym.compiled import Array
from textgym.data.corpus import Corpus
from textgym.data.examples import Examples
from textgym.envs.codecs.base import ActionCodec
from textgym.envs.prompts import Prompts
from textgym.text.pieces import PieceVocabulary
from textgym.text.ragged import Ragged

_CACHED_CHUNKS = 1 << 16


class TokenCodec(ActionCodec):
    """A token may change words that were already scored, as `'t` does to `didn`; they are then taken back."""

    _vocab: PieceVocabulary

    def __init__(self, corpus: Corpus, actions: Array, counts: Array, prompts: Prompts) -> None:
        super().__init__(corpus, actions, counts, prompts)
        self.words, self.lengths = np.zeros_like(actions), np.zeros_like(counts)
        self.texts: list[str] = [""] * len(counts)
        self._ids_of = functools.lru_cache(_CACHED_CHUNKS)(
            lambda chunk: corpus.lexicon.add(corpus.word_vocab.split_chunk(chunk)).tolist()
        )

    def decode(self, rows: Array, known: Array) -> None:
        chosen = np.flatnonzero(rows).tolist()
        counts = self._counts
        if self._vocab.other_end_ids:  # one that is not a special token stays in the text
            counts = counts + np.isin(self._actions, self._vocab.other_end_ids).any(1)
        texts = self._vocab.decode_all([self._actions[row, : counts[row]].tolist() for row in chosen])
        for row, text in zip(chosen, texts, strict=True):
            self._set_words(row, [*chain.from_iterable(map(self._ids_of, text.split()))], known)
            self.texts[row] = text

    def encode_references(self, examples: Examples, references: Array) -> Ragged:
        return self._reference_tokens(examples).take(references)

    def reference_lengths(self, examples: Examples) -> Array:
        return self._reference_tokens(examples).lengths

    def encode(self, row: int, text: str | list[str]) -> tuple[list[str], Array]:
        vocab = self._vocab
        prompt = vocab.decode(self._prompts.ids[row])
        actions = vocab.ids_of(text) if isinstance(text, list) else vocab.encode_completions([text], [prompt])[0]
        return self.pieces(row, actions), actions

    def _reference_tokens(self, examples: Examples) -> Ragged:
        def encoded() -> Ragged:
            pairs = [(text, example.prompt) for example in examples for text in example.references]
            return self._vocab.encode_completions([text for text, _ in pairs], [prompt for _, prompt in pairs])

        return examples.derived("reference_tokens", encoded)
