"""A pretrained tokenizer's tokens as the actions."""

import functools
from collections.abc import Sequence
from typing import Any

from textgym.errors import require
from textgym.text.pieces import PieceVocabulary
from textgym.text.ragged import Ragged


class TokenVocabulary(PieceVocabulary):
    """`words` are the tokens as the tokenizer names them.

    `tokenizer` is the JSON of a `tokenizers.Tokenizer`; `settings` holds its `eos_token`, and what else
    transformers needs to make it again.
    """

    def __init__(self, tokenizer: str, settings: dict[str, Any]) -> None:
        require("hf", "tokenizers")
        from tokenizers import Tokenizer

        self.tokenizer, self.settings = Tokenizer.from_str(tokenizer), settings
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.ids = self.tokenizer.get_vocab()
        names = {index: token for token, index in self.ids.items()}
        self.words = [names.get(index, f"<unused:{index}>") for index in range(max(names) + 1)]
        self.eos_id = self.ids[settings["eos_token"]]
        self.unk_id = self.ids.get(settings.get("unk_token", ""), self.eos_id)
        self.pad_id = self.first_copy_id = len(self.words)
        self.readable, self.lowercase, self.copy_slots, self.source = True, False, 0, None
        self.spells_spaces = self.decode(self.encode(" a")).startswith(" ")

    def encode_all(self, texts: Sequence[str]) -> Ragged:
        return Ragged.of([each.ids for each in self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)])

    def decode_all(self, rows: list[list[int]]) -> list[str]:
        texts: list[str] = self.tokenizer.decode_batch(rows, skip_special_tokens=True)
        return texts

    def to_json(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer.to_str(), "settings": self.settings}

    @functools.cached_property
    def texts(self) -> list[str]:  # type: ignore[override]
        return [self.tokenizer.decode([index], skip_special_tokens=False) for index in range(len(self))]
