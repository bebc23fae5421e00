"""How a vocabulary's words stand for text. A stored vocabulary names its scheme, so none may ever change."""

import functools
from typing import Literal, NamedTuple

from textgym.text import joiners, moses
from textgym.text.writing import JOINS_RIGHT, Spelling, spaced

SchemeName = Literal["joiners", "spaces", "moses"]
"""For raw text; for a user's tokenised text; and for corpora that Moses tokenised."""
CONTINUES = "@@"
"""Ends a piece of a word, as subword-nmt writes it."""


class Scheme(NamedTuple):
    ordinary: Spelling
    """Writes the text as people do."""
    as_words: Spelling
    """Writes the words that rewards judge, with a space between all."""


def without_pieces(text: str) -> str:
    """Tokenised text with the pieces of each word joined."""
    return "".join(piece + " " * (not joins) for piece, joins in map(_piece, text.split()))


def _bare(word: str) -> tuple[str, int]:
    return joiners.spelling(word)[0], 0


def _piece(word: str) -> tuple[str, int]:
    return (word[:-2], JOINS_RIGHT) if word.endswith(CONTINUES) and word != CONTINUES else (word, 0)


def _ordinary_piece(word: str) -> tuple[str, int]:
    text, continues = _piece(word)
    text, joins = moses.spelling(text)
    return text, joins | continues


@functools.cache
def within_words(ordinary: Spelling) -> Spelling:
    """Joins only the parts of a word, as in `didn 't` and `well @-@ known`. Other spacing would be a guess."""

    def spelling(word: str) -> tuple[str, int]:
        text, joins = ordinary(word)
        return text, joins * ("@" in word or any(map(str.isalpha, text)))

    return spelling


SCHEMES: dict[SchemeName, Scheme] = {
    "joiners": Scheme(joiners.spelling, _bare),
    "spaces": Scheme(_ordinary_piece, _piece),
    "moses": Scheme(moses.spelling, spaced),
}
