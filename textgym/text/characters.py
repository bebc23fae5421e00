"""Characters as the actions."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from textgym.text.pieces import PieceVocabulary
from textgym.text.ragged import Ragged
from textgym.text.vocabulary import EOS, UNK, Vocabulary

SPACE = "<space>"


class CharacterVocabulary(PieceVocabulary):
    """Any run of white space is one `<space>`. A character that it lacks is `<unk>`, which is written as U+FFFD."""

    spells_spaces = True

    def __init__(self, characters: str) -> None:
        Vocabulary.__init__(self, [SPACE, *characters], readable=True, scheme="joiners")
        self._characters = characters
        self.texts = [{SPACE: " ", EOS: "", UNK: "\ufffd"}.get(word, word) for word in self.words]
        self._ids_of_text = {text: index for index, text in enumerate(self.texts)}

    @classmethod
    def of(cls, texts: Iterable[str]) -> CharacterVocabulary:
        """The commonest first."""
        counts = Counter("".join("".join(texts).split()))
        return cls("".join(character for character, _ in counts.most_common()))

    def encode_all(self, texts: Sequence[str]) -> Ragged:
        spaced = (" " * text[:1].isspace() + " ".join(text.split()) for text in texts)
        return Ragged.of([[self._ids_of_text.get(character, self.unk_id) for character in text] for text in spaced])

    def decode_all(self, rows: list[list[int]]) -> list[str]:
        return ["".join([self.texts[index] for index in row]) for row in rows]

    def to_json(self) -> dict[str, Any]:
        return {"characters": self._characters, "scheme": self.scheme}
