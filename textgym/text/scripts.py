"""Scripts that put no spaces between words, and patterns over Unicode's classes."""

import functools
import re
from collections.abc import Callable, Sequence

import numpy as np

from textgym.compiled import Array

UNSPACED = (
    r"\u0e00-\u109f\u1780-\u17ff\u1950-\u1aaf\u1b00-\u1b7f\ua980-\ua9ff\uaa60-\uaadf"  # Thai and its neighbours
    r"\u2e80-\u2fdf\u3005-\u3007\u3400-\u4dbf\u4e00-\ua48f\uf900-\ufaff\U00020000-\U0003ffff"  # Han and Yi
    r"\u3040-\u312f\u31a0-\u31ff\uff66-\uff9f\U0001b000-\U0001b16f"  # kana and Bopomofo
)
"""The inside of a regular expression's character class."""
UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
_SPACED_WORD = re.compile(rf"[^\W\d_{UNSPACED}]+")


@functools.cache
def finder(pattern: str) -> Callable[[str], list[str]]:
    """The `findall` of a verbose pattern of the `regex` package, which is slow to import and often not needed."""
    import regex

    return regex.compile(pattern, regex.V1 | regex.VERBOSE).findall


def unspaced_excess(text: str) -> int:
    """Above 0 if it has over twice as many unspaced characters as other words. It adds up over a text's words."""
    return len(UNSPACED_CHARACTER.findall(text)) - 2 * len(_SPACED_WORD.findall(text))


def unspaced_excesses(words: Sequence[str]) -> Array:
    return np.array([-2 if word.isascii() and word.isalpha() else unspaced_excess(word) for word in words], int)
