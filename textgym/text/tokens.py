"""A pretrained tokenizer's tokens as the actions."""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from textgym.errors import InputError, require
from textgym.text.ragged import Ragged
from textgym.text.vocabulary import Vocabulary

_CLOSERS = "\"')]”’"


class TokenVocabulary(Vocabulary):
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

    def __repr__(self) -> str:
        return f"Vocabulary({len(self):,} tokens, {self.digest})"

    def tokenize(self, text: str) -> list[str]:
        if not isinstance(text, str):
            raise InputError(f"Expected text, not {text!r:.80}.")
        return [self.words[index] for index in self.encode_all([text])[0]]

    def encode_all(self, texts: Sequence[str]) -> Ragged:
        return Ragged.of([each.ids for each in self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)])

    def encode_completions(self, texts: Sequence[str]) -> Ragged:
        """Each begins a new word."""
        return self.encode_all([f" {text.lstrip(' ')}" if self._spells_spaces else text for text in texts])

    def decode(self, ids: Iterable[Any], copied: Sequence[str] = ()) -> str:
        """The tokenizer's own text, which may begin with a space."""
        said = [index for index in map(operator.index, ids) if index != self.pad_id]
        for index in said:
            self._check_id(index)
        return self.decode_all([said])[0]

    def decode_all(self, rows: list[list[int]]) -> list[str]:
        texts: list[str] = self.tokenizer.decode_batch(rows, skip_special_tokens=True)
        return texts

    def continued(self, prompt: str, text: str) -> str:
        return prompt + text if self._spells_spaces else super().continued(prompt, text)

    def ids_saying(self, words: Iterable[str]) -> list[int]:
        """With or without a space before; a mark also with closing quotes or brackets after."""
        wanted = set(words)
        marks = {word for word in wanted if not word.isalnum()}
        return [index for index, text in enumerate(self._texts) if text in wanted or text.rstrip(_CLOSERS) in marks]

    def to_json(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer.to_str(), "settings": self.settings}

    @functools.cached_property
    def _texts(self) -> list[str]:
        return [self.tokenizer.decode([index], skip_special_tokens=False).strip() for index in range(len(self))]

    @functools.cached_property
    def _spells_spaces(self) -> bool:
        """Whether a space is part of the next token's text, as in GPT-2, or is implied, as in T5."""
        return self.decode(self.encode(" a")).startswith(" ")
