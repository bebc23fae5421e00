"""From actions to the words that rewards judge."""

from collections.abc import Sequence

import numpy as np

from textgym.compiled import Array, kernel
from textgym.data.corpus import Corpus
from textgym.data.examples import Examples
from textgym.envs.prompts import Prompts
from textgym.text.ragged import Ragged
from textgym.text.vocabulary import UNK


class ActionCodec:
    """For actions that are words: the words are the actions themselves, and spelling costs nothing.

    For other actions, such as characters, a subclass keeps `words` and `lengths` of its own. The last word
    may be unfinished: it is scored like any other, and taken back by lowering `known` when it changes.
    """

    texts: list[str] | None = None
    """Each row's text, if its words are cut from that."""

    def __init__(self, corpus: Corpus, actions: Array, counts: Array, prompts: Prompts) -> None:
        self._vocab = corpus.vocab
        self.words, self.lengths = actions, counts
        self.sayable = len(corpus.vocab)
        """Every id in `words` is below this."""

    def spell(self, rows: Array, known: Array) -> None:
        """Bring the masked rows' words up to date with their actions. `known` is the reward_manager's, (K, B)."""

    def write(self, row: int, words: list[int], known: Array) -> None:
        """For a codec with words of its own: make these the row's, taking back any that have changed."""
        if len(words) > self.words.shape[1]:
            self.words = np.pad(self.words, ((0, 0), (0, len(words))))
        before = self.words[row, : self.lengths[row]].tolist()
        kept = len(before)
        if words[:kept] != before:
            pairs = enumerate(zip(before, words, strict=False))
            kept = next((at for at, (old, new) in pairs if old != new), len(words))
            known[:, row] = np.minimum(known[:, row], kept)
        self.words[row, kept : len(words)], self.lengths[row] = words[kept:], len(words)

    def saying(self, examples: Examples, references: Array) -> Ragged:
        """The actions that say one of the examples' references in each row, as far as any can."""
        return examples.references.take(references).mapped(examples.lexicon.table("said_by", self._nearest_actions))

    def _nearest_actions(self, words: Sequence[str]) -> Array:
        actions, vocab = self._vocab.ids_of(words), self._vocab
        return np.where((actions < vocab.first_copy_id) & (actions != vocab.eos_id), actions, vocab.unk_id)

    def reference_lengths(self, examples: Examples) -> Array:
        """In actions."""
        return examples.references.lengths

    def pieces(self, row: int, text: str | list[str]) -> tuple[list[str], Array]:
        """A text cut as actions would say it in the row, and those actions."""
        words = text if isinstance(text, list) else self._vocab.tokenize(text)
        return [*map(self._vocab.bare, words)], self._vocab.ids_of(words)

    def shown(self, row: int, actions: Array) -> list[str]:
        """What each action says in the row."""
        return [self._vocab.bare(self._vocab.words[action]) for action in actions.tolist()]


class CopyCodec(ActionCodec):
    """A copy slot's action says the word that the row's prompt has in that slot, or else `<unk>`."""

    def __init__(self, corpus: Corpus, actions: Array, counts: Array, prompts: Prompts) -> None:
        super().__init__(corpus, actions, counts, prompts)
        self.words, self._actions, self._copied = actions.copy(), actions, prompts.copied
        self._lexicon = corpus.lexicon
        self.sayable = len(self._lexicon.words)

    def spell(self, rows: Array, known: Array) -> None:
        self.sayable = len(self._lexicon.words)
        _spell_copies(rows, self._actions, self.lengths, self._copied, self._vocab.first_copy_id, self.words)

    def saying(self, examples: Examples, references: Array) -> Ragged:
        actions, words = super().saying(examples, references), examples.references.take(references)
        rare = np.flatnonzero((words.values >= len(self._vocab)) & (actions.values == self._vocab.unk_id))
        copied, wanted = self._copied[np.repeat(np.arange(len(words)), words.lengths)[rare]], words.values[rare, None]
        loose = self._lexicon.table("loose", lambda words: np.array([hash(self._vocab.bare(word)) for word in words]))
        for matches in (loose[copied] == loose[wanted], copied == wanted):  # a slot with the same spacing comes first
            found, slots = np.nonzero(matches & (copied != self._vocab.unk_id))
            actions.values[rare[found]] = self._vocab.first_copy_id + slots
        return actions

    def pieces(self, row: int, text: str | list[str]) -> tuple[list[str], Array]:
        words, actions = super().pieces(row, text)
        slots = np.arange(self._vocab.first_copy_id, len(self._vocab))
        copies = {word: slot for word, slot in zip(self.shown(row, slots), slots, strict=True) if word != UNK}
        return words, np.array([copies.get(*pair) for pair in zip(words, actions, strict=True)], np.int32)

    def shown(self, row: int, actions: Array) -> list[str]:
        words = np.concatenate([np.arange(self._vocab.first_copy_id), self._copied[row]])[actions]
        return [self._vocab.bare(self._lexicon.words[word]) for word in words.tolist()]


@kernel
def _spell_copies(rows: Array, actions: Array, lengths: Array, copied: Array, first_copy: int, words: Array) -> None:
    for row in range(len(rows)):
        if rows[row]:
            for at in range(lengths[row]):
                action = actions[row, at]
                words[row, at] = action if action < first_copy else copied[row, action - first_copy]
