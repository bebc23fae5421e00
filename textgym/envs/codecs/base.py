"""The interface between an env's actions and its text."""

from collections.abc import Sequence

import numpy as np

from textgym.compiled import Array
from textgym.data.corpus import Corpus
from textgym.data.examples import Examples
from textgym.envs.prompts import Prompts
from textgym.text.ragged import Ragged


class ActionCodec:
    """Turns a batch's actions into the words that rewards judge, step by step, and turns text back into actions.

    Here the actions are the words, so there is nothing to decode. For other actions, such as characters, a subclass
    keeps `words` and `lengths` of its own. Its last word may be unfinished: it is scored like any other, and taken
    back when it changes.
    """

    texts: list[str] | None = None
    """Each row's text, if its words are cut from that."""

    def __init__(self, corpus: Corpus, actions: Array, counts: Array, prompts: Prompts) -> None:
        """Row b's actions are `actions[b, :counts[b]]`. The env changes both arrays in place."""
        self._vocab, self._word_vocab, self._lexicon = corpus.vocab, corpus.word_vocab, corpus.lexicon
        self._actions, self._counts, self._prompts = actions, counts, prompts
        self.words, self.lengths = actions, counts

    @property
    def id_limit(self) -> int:
        """Every id in `words` is below this."""
        return len((self._vocab if self.words is self._actions else self._lexicon).words)

    def decode(self, rows: Array, known: Array) -> None:
        """Bring the masked rows' words up to date with their actions.

        `known`, (K, B), counts the words of each row that each term has read. It is lowered where one of them changes.
        """

    def encode(self, row: int, text: str | list[str]) -> tuple[list[str], Array]:
        """A text's pieces, and the action for each in the row's episode. A list is taken as the pieces."""
        words = text if isinstance(text, list) else self._vocab.tokenize(text)
        return [*map(self._vocab.bare, words)], self._vocab.ids_of(words)

    def pieces(self, row: int, actions: Array) -> list[str]:
        """The piece of text that each action stands for in the row's episode."""
        return [self._vocab.bare(self._vocab.words[action]) for action in actions.tolist()]

    def encode_references(self, examples: Examples, references: Array) -> Ragged:
        """For each row, the actions that come nearest to one of the examples' references, given by its index."""
        return examples.references.take(references).mapped(examples.lexicon.table("actions", self._nearest_actions))

    def reference_lengths(self, examples: Examples) -> Array:
        """In actions."""
        return examples.references.lengths

    def _nearest_actions(self, words: Sequence[str]) -> Array:
        actions, vocab = self._vocab.ids_of(words), self._vocab
        return np.where((actions < vocab.first_copy_id) & (actions != vocab.eos_id), actions, vocab.unk_id)

    def _set_words(self, row: int, words: list[int], known: Array) -> None:
        """For a subclass with words of its own: make these the row's, taking back any that have changed."""
        if len(words) > self.words.shape[1]:
            self.words = np.pad(self.words, ((0, 0), (0, len(words))))
        before = self.words[row, : self.lengths[row]].tolist()
        kept = len(before)
        if words[:kept] != before:
            pairs = enumerate(zip(before, words, strict=False))
            kept = next((at for at, (old, new) in pairs if old != new), len(words))
            known[:, row] = np.minimum(known[:, row], kept)
        self.words[row, kept : len(words)], self.lengths[row] = words[kept:], len(words)
