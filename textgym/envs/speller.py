"""From actions to the words that rewards judge."""

from textgym.compiled import Array
from textgym.text.lexicon import Lexicon


class Speller:
    """For actions that are words: the words are the actions themselves, and spelling costs nothing.

    For other actions, such as characters, a subclass keeps `words` and `lengths` of its own. The last word
    may be unfinished: it is scored like any other, and taken back by lowering `known` when it changes.
    """

    def __init__(self, lexicon: Lexicon, actions: Array, counts: Array, action_count: int) -> None:
        self.lexicon = lexicon
        self.words, self.lengths = actions, counts
        self.sayable = action_count
        """Every id in `words` is below this."""

    def spell(self, rows: Array, known: Array) -> None:
        """Bring the masked rows' words up to date with their actions. `known` is the ledger's, (K, B)."""
