"""A pretrained tokenizer's tokens as the actions."""

import functools
import json
import re
import zlib
from collections.abc import Hashable, Sequence
from typing import Any

from textgym.errors import InputError, require
from textgym.text.chat_template import ChatTemplate
from textgym.text.conversations import Conversation
from textgym.text.generation_tokens import GenerationTokens
from textgym.text.pieces import PieceVocabulary
from textgym.text.ragged import Ragged
from textgym.text.rules import PromptWindow
from textgym.text.seams import space_between

_SILENT = ("bos_token", "eos_token", "pad_token", "unk_token", "cls_token", "sep_token", "mask_token")
_MARKER = re.compile(r"<(extra_id|mask|unk)_\d+>|[a-z]{2,3}_[A-Z]\w+|__\w+__")  # of a gap or of a language


class TokenVocabulary(PieceVocabulary):
    """`words` are the tokens as the tokenizer names them.

    `tokenizer` is the JSON of a `tokenizers.Tokenizer`; `settings` holds its `eos_token`, and what else
    transformers needs to make it again. `generation` is the model's generation config, and `has_encoder` whether its
    completions begin a text of their own.
    """

    def __init__(
        self,
        tokenizer: str,
        settings: dict[str, Any],
        generation: dict[str, Any] | None = None,
        has_encoder: bool = False,
    ) -> None:
        require("hf", "tokenizers")
        from tokenizers import Tokenizer

        self.tokenizer, self.settings = Tokenizer.from_str(tokenizer), settings
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.ids = self.tokenizer.get_vocab()
        names = {index: token for token, index in self.ids.items()}
        self.words = [names.get(index, f"<unused:{index}>") for index in range(max(names) + 1)]
        self.generation, self.has_encoder = generation, has_encoder
        self.as_written = generation is not None
        """False if it was stored without a generation config. It then keeps its own rules for spaces and the BOS."""
        self.special = GenerationTokens.of(generation or {}, len(self), has_encoder=has_encoder)
        own_end = [self.ids[settings["eos_token"]]] if "eos_token" in settings else []
        if not (ends := [*dict.fromkeys([*own_end, *self.special.ends])]):
            raise InputError("Neither its tokenizer nor its generation config names an end token.")
        self.eos_id, *self.other_end_ids = ends
        self.suppressed_ids = self.special.suppressed
        self.unk_id = self.ids.get(settings.get("unk_token", ""), self.eos_id)
        self.pad_id = self.first_copy_id = len(self.words)
        self.readable, self.lowercase, self.copy_slots, self.source = True, False, 0, None
        self.has_chat_template = bool(settings.get("chat_template"))
        self.silent_ids = self._silent_ids()
        """Special tokens that leave no text."""
        word, decode = self.encode("a"), self.tokenizer.decode
        if self.as_written:
            self.spells_spaces = decode(word * 2) == decode(word) * 2
        else:
            self.spells_spaces = decode(self.encode(" a")).startswith(" ")
        self._mid_text = self._mid_text_tokenizer() if self.as_written and not has_encoder else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TokenVocabulary) and (self.words, self._bounds) == (other.words, other._bounds)

    __hash__ = PieceVocabulary.__hash__

    @functools.cached_property
    def digest(self) -> str:
        is_plain = self._bounds == ((self.ids.get(self.settings.get("eos_token", "")),), ())
        return super().digest + ("" if is_plain else f"-{zlib.crc32(repr(self._bounds).encode()):08x}")

    @property
    def conventions(self) -> Hashable:
        return self.special, self.has_encoder, self.as_written, repr(self.settings)

    @property
    def _bounds(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """What ends a completion, and what it must begin with."""
        return (self.eos_id, *sorted(self.other_end_ids)), self.special.forced_first if self.has_encoder else ()

    def encode_all(self, texts: Sequence[str]) -> Ragged:
        return Ragged.of(_encoded(self.tokenizer, texts))

    @functools.cached_property
    def chat_template(self) -> ChatTemplate:
        return ChatTemplate(self.for_transformers(), self.encode)

    def for_transformers(self) -> Any:
        from transformers import PreTrainedTokenizerFast

        return PreTrainedTokenizerFast(tokenizer_object=self.tokenizer, **self.settings)

    def encode_prompts(self, prompts: Sequence[str], window: PromptWindow, *, whole: bool = False) -> Ragged:
        if not self.has_chat_template:
            return super().encode_prompts(prompts, window)
        rows = _encoded(self.tokenizer, [self._as_read(prompt, window.chat_template_kwargs) for prompt in prompts])
        for row, prompt in enumerate(prompts):
            if isinstance(prompt, Conversation) and len(rows[row]) > window.max_prompt_length and not whole:
                rows[row] = self.chat_template.fitted(prompt.messages, window)
        return Ragged.of(rows)

    def encode_completions(self, texts: Sequence[str], prompts: Sequence[str]) -> Ragged:
        """Each as it is written, after any token that the model must say first, or any space that parts two words."""
        if not self.as_written:
            return super().encode_completions(texts, prompts)
        if self.has_encoder:
            first = list(self.special.forced_first)
            return Ragged.of([first + without_start(ids, first) for ids in _encoded(self.tokenizer, texts)])
        if self._mid_text is None:
            return self.encode_all(texts)
        opening = "" if self.spells_spaces else " "  # what the tokenizer puts before a text
        pairs = zip(map(self._as_read, prompts), texts, strict=True)
        spaced = [(space_between(prompt, text) if prompt else opening) + text for prompt, text in pairs]
        return Ragged.of(_encoded(self._mid_text, spaced))

    def decode_all(self, rows: list[list[int]]) -> list[str]:
        rows = [
            row if self.silent_ids.isdisjoint(row) else [i for i in row if i not in self.silent_ids] for row in rows
        ]
        texts: list[str] = (self._mid_text or self.tokenizer).decode_batch(rows, skip_special_tokens=False)
        if self._mid_text is None or self.spells_spaces:
            return texts
        return [text if text[1:2].isspace() else text.removeprefix(" ") for text in texts]  # an indent stays whole

    def continued(self, prompt: str, text: str) -> str:
        if self.spells_spaces or self._mid_text is None:
            return super().continued(prompt, text)
        return prompt + space_between(prompt, text) + text

    def to_json(self) -> dict[str, Any]:
        plain = {"tokenizer": self.tokenizer.to_str(), "settings": self.settings, "scheme": self.scheme}
        return plain | {"generation": self.generation, "has_encoder": self.has_encoder}

    @functools.cached_property
    def texts(self) -> list[str]:  # type: ignore[override]
        return [self.tokenizer.decode([index], skip_special_tokens=False) for index in range(len(self))]

    def _as_read(self, prompt: str, options: dict[str, Any] | None = None) -> str:
        is_chat = isinstance(prompt, Conversation) and self.has_chat_template
        return self.chat_template.text(prompt.messages, options) if is_chat else prompt  # type: ignore[attr-defined]

    def _silent_ids(self) -> frozenset[int]:
        """Those that frame a text. Others, such as `<think>`, are part of it."""
        special = {index for index, token in self.tokenizer.get_added_tokens_decoder().items() if token.special}
        named = (self.ids.get(self.settings.get(key, "")) for key in _SILENT)
        markers = (index for index in special if _MARKER.fullmatch(self.words[index]))
        framing = {*named, *markers, *self.special.ends, *self.special.start, *self.special.forced_first}
        return frozenset(special & framing if self.as_written else special)

    def _mid_text_tokenizer(self) -> Any:
        """One that takes a text for the rest of another, and puts no space before it. None if it knows only words."""
        tokenizer = self.tokenizer
        if tokenizer.decode(self.encode("a") * 2) != "aa":
            plain = json.loads(tokenizer.to_str())
            parts = {key: _without_dummy_prefix(plain[key]) for key in ("normalizer", "pre_tokenizer", "decoder")}
            tokenizer = type(tokenizer).from_str(json.dumps(plain | parts))
        probes = ["a a", " a"]
        return tokenizer if tokenizer.decode_batch(_encoded(tokenizer, probes)) == probes else None


def without_start(ids: list[int], start: list[int]) -> list[int]:
    return ids[len(start) :] if ids[: len(start)] == start else ids


def _encoded(tokenizer: Any, texts: Sequence[str]) -> list[list[int]]:
    return [each.ids for each in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]


def _without_dummy_prefix(part: Any) -> Any:
    """A part of a tokenizer's JSON, less the steps that put a space before a text and take it off again."""
    match part:
        case list():
            return [*filter(None, map(_without_dummy_prefix, part))]
        case {"type": "Sequence"}:
            return {key: _without_dummy_prefix(value) for key, value in part.items()}
        case {"type": "Prepend"} | {"type": "Strip", "content": " "}:
            return None
        case {"type": "Metaspace"}:
            return part | {"prepend_scheme": "never"}
        case {"type": "ByteLevel"}:
            return part | {"add_prefix_space": False}
    return part
