"""For actions that pick a prompt's sentences."""

import functools
import importlib
from collections.abc import Sequence
from itertools import chain, islice

import numpy as np

from textgym.compiled import Array
from textgym.data.corpus import Corpus
from textgym.data.examples import Examples
from textgym.envs.codecs.base import ActionCodec
from textgym.envs.prompts import Prompts
from textgym.rewards.alignment import aligned, sentences_in
from textgym.text.ragged import Ragged
from textgym.text.vocabulary import UNK

_CACHED = 2048  # documents, beyond one for each row


class SentenceCodec(ActionCodec):
    """A pick adds its sentence, or the abstractor's rewrite of it. One that is absent or repeated adds nothing."""

    def __init__(self, corpus: Corpus, actions: Array, counts: Array, prompts: Prompts) -> None:
        super().__init__(corpus, actions, counts, prompts)
        self.words, self.lengths = np.zeros_like(actions), np.zeros_like(counts)
        self._split = functools.lru_cache(_CACHED + len(counts))(
            lambda prompt: sentences_in(np.frombuffer(prompt, np.int32), corpus.lexicon)[: corpus.vocab.copy_slots]
        )

    def decode(self, rows: Array, known: Array) -> None:
        chosen = rows.nonzero()[0].tolist()
        picked = [self._picked(row) for row in chosen]
        rewritten = iter(self._rewritten([sentence for sentences in picked for sentence in sentences]))
        for row, sentences in zip(chosen, picked, strict=True):
            self._set_words(row, [*chain.from_iterable(islice(rewritten, len(sentences)))], known)

    def encode_references(self, examples: Examples, references: Array) -> Ragged:
        lexicon, first = examples.lexicon, self._vocab.first_copy_id
        pairs = (
            (self._sentences(row), sentences_in(examples.references[each], lexicon))
            for row, each in enumerate(references)
        )
        return Ragged.of([[first + pick for pick in aligned(*pair)] for pair in pairs])

    def reference_lengths(self, examples: Examples) -> Array:
        return np.zeros(0, int)  # any reference is approached by some picks

    def _sentences(self, row: int) -> list[Sequence[int]]:
        return self._split(self._prompts.visible_words(row).tobytes())

    def _picked(self, row: int) -> list[Sequence[int]]:
        picks = dict.fromkeys((self._actions[row, : self._counts[row]] - self._vocab.first_copy_id).tolist())
        sentences = self._sentences(row) if picks else []
        return [sentences[pick] for pick in picks if 0 <= pick < len(sentences)]

    def _rewritten(self, sentences: list[Sequence[int]]) -> list[Sequence[int]]:
        if not (abstractor := self._prompts.config.abstractor):
            return sentences
        lexicon, vocab = self._lexicon, self._word_vocab
        rewrite = importlib.import_module("textgym.agents.policies.abstractor").rewrite
        texts = map(vocab.tokenize, rewrite(abstractor, list(map(lexicon.writer.write_one, sentences))))
        return [[vocab.unk_id if word == UNK else int(lexicon.add([word])[0]) for word in words] for words in texts]
