"""The Moses rules, which WikiText and Multi30k were made with. They lose a text's spacing."""

import functools
import html
import re
import unicodedata
from collections.abc import Container
from typing import Any

from textgym.text.writing import JOINS_LEFT, JOINS_RIGHT, QUOTE

_ALREADY_A_WORD = re.compile(r"<unk>|<eos>|@[-,.]@|&(\w+|#\d+);\w*")
_CURLY_APOSTROPHE = re.compile(r"(?<=\w)’(?=\w)")
_WORD_AND_MARK = re.compile(r"([A-Za-z]+)([,;:!?])")
_INNER_MARK = re.compile(r"(?<=\w)(-)(?=\w)|(?<=\d)([,.])(?=\d)")
_ESCAPES = str.maketrans({"&": "&amp;", "'": "&apos;", '"': "&quot;", "<": "&lt;", ">": "&gt;"})
_ESCAPE = re.compile(r"&(amp|apos|quot|lt|gt|#91|#93|#124);")
_CLOSING = re.compile(r"[.!?]+|[,;:%)\]}”’»…。，、！？]|'[^\W\d]+|n't")
_OPENING = re.compile(r"[(\[{“‘„«¿¡$£#]")


@functools.cache
def _moses() -> Any:
    from sacremoses import MosesTokenizer  # slow to import, and most chunks are plain words

    return MosesTokenizer("en")


def split_chunk(chunk: str) -> list[str]:
    """Moses' words for a chunk of raw text; the special words of tokenised corpora stay whole."""
    if (chunk.isascii() and chunk.isalnum()) or len(chunk) == 1 or _ALREADY_A_WORD.fullmatch(chunk):
        return [chunk]
    if simple := _WORD_AND_MARK.fullmatch(chunk):
        return list(simple.groups())
    words: list[str] = _moses().tokenize(_CURLY_APOSTROPHE.sub("'", unicodedata.normalize("NFC", chunk)), escape=False)
    return words or [chunk]


def respelled(word: str, known: Container[str]) -> list[str]:
    """A word in the conventions that the known words follow: `&apos;s`, or `well @-@ known`."""
    if word in known:
        return [word]
    if (escaped := word.translate(_ESCAPES)) in known:
        return [escaped]
    if "@-@" in known:
        return _INNER_MARK.sub(lambda mark: f" @{mark[0]}@ ", word).split()
    return [word]


def spelling(word: str) -> tuple[str, int]:
    """A token's ordinary text, and which neighbours it touches in English."""
    if word.isalnum():
        return word, 0
    if word in ("@-@", "@,@", "@.@"):
        return word[1], JOINS_LEFT | JOINS_RIGHT
    word = _ESCAPE.sub(lambda escape: html.unescape(escape[0]), word)
    if word == "/":
        return word, JOINS_LEFT | JOINS_RIGHT
    if word == '"':
        return word, QUOTE
    return word, JOINS_LEFT if _CLOSING.fullmatch(word) else JOINS_RIGHT if _OPENING.fullmatch(word) else 0
