"""For actions that are words, or that copy a word of the prompt."""

import numpy as np

from textgym.compiled import Array, kernel
from textgym.data.corpus import Corpus
from textgym.data.examples import Examples
from textgym.envs.codecs.base import ActionCodec
from textgym.envs.prompts import Prompts
from textgym.text.ragged import Ragged
from textgym.text.vocabulary import UNK


class CopyCodec(ActionCodec):
    """A copy slot's action stands for the word that the row's prompt has in that slot, or else `<unk>`."""

    def __init__(self, corpus: Corpus, actions: Array, counts: Array, prompts: Prompts) -> None:
        super().__init__(corpus, actions, counts, prompts)
        self.words, self._copied = actions.copy(), prompts.copied

    def decode(self, rows: Array, known: Array) -> None:
        _decode_copies(rows, self._actions, self.lengths, self._copied, self._vocab.first_copy_id, self.words)

    def encode_references(self, examples: Examples, references: Array) -> Ragged:
        actions, words = super().encode_references(examples, references), examples.references.take(references)
        rare = np.flatnonzero((words.values >= len(self._vocab)) & (actions.values == self._vocab.unk_id))
        copied, wanted = self._copied[np.repeat(np.arange(len(words)), words.lengths)[rare]], words.values[rare, None]
        loose = self._lexicon.table("loose", lambda words: np.array([hash(self._vocab.bare(word)) for word in words]))
        for matches in (loose[copied] == loose[wanted], copied == wanted):  # a slot with the same spacing comes first
            found, slots = np.nonzero(matches & (copied != self._vocab.unk_id))
            actions.values[rare[found]] = self._vocab.first_copy_id + slots
        return actions

    def encode(self, row: int, text: str | list[str]) -> tuple[list[str], Array]:
        words, actions = super().encode(row, text)
        slots = np.arange(self._vocab.first_copy_id, len(self._vocab))
        copies = {word: slot for word, slot in zip(self.pieces(row, slots), slots, strict=True) if word != UNK}
        return words, np.array([copies.get(*pair) for pair in zip(words, actions, strict=True)], np.int32)

    def pieces(self, row: int, actions: Array) -> list[str]:
        words = np.concatenate([np.arange(self._vocab.first_copy_id), self._copied[row]])[actions]
        return [self._vocab.bare(self._lexicon.words[word]) for word in words.tolist()]


@kernel
def _decode_copies(rows: Array, actions: Array, lengths: Array, copied: Array, first_copy: int, words: Array) -> None:
    for row in range(len(rows)):
        if rows[row]:
            for at in range(lengths[row]):
                action = actions[row, at]
                words[row, at] = action if action < first_copy else copied[row, action - first_copy]
