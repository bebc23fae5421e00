"""Reversible tokenisation, as in OpenNMT: a joiner marks the side on which a word touches its neighbour.

`"Hi!"` becomes `"￭ Hi ￭! ￭"`. Punctuation carries the joiner where it can, so most words have one spelling.
"""

import unicodedata

from textgym.text.scripts import UNSPACED, UNSPACED_CHARACTER, finder
from textgym.text.writing import JOINS_LEFT, JOINS_RIGHT

JOINER = "￭"
_OPEN, _CLOSE = "｟", "｠"  # around text that would be taken for a joiner or a special word
_LETTER = rf"[[\p{{L}}\p{{N}}_]--[{UNSPACED}]]"
_IN_WORD = rf"[{_LETTER}\p{{M}}[\p{{Cf}}--\u200b]]"
_WORD = rf"""
    <unk> | <eos>
  | ^(?: @[-,.]@ | &(?:\w+|\#\d+);\w* | n't )$                  # words of tokenised corpora
  | (?: [\p{{Lu}}\p{{Ll}}]\. ){{2,}}+ (?!{_IN_WORD})             # U.S.
  | (?: (?i:mrs?|ms|dr|prof|st|mt|jr|sr|vs) | ^[A-HJ-Z] ) \.$   # Dr.
  | {_LETTER}{_IN_WORD}* (?: (?: - | (?<=\d)[.,](?=\d) ) {_LETTER}{_IN_WORD}* )*
  | (?<={_IN_WORD}|^) ['’] (?i:s|t|d|m|re|ve|ll) (?!{_IN_WORD})
  | \.\.+
  | \X
"""


def bare_words(chunk: str) -> list[str]:
    """The words and marks that a run of characters between spaces is made of. An unspaced script's are characters."""
    return [chunk] if chunk.isascii() and chunk.isalnum() else finder(_WORD)(chunk)


def with_joiners(chunk: str) -> list[str]:
    """The chunk's words, from which `spelling` puts it together again."""
    words = bare_words(chunk)
    marked = [protected(word) for word in words]
    first_letter = next((at for at, word in enumerate(words) if word[0].isalnum()), 0)
    for at in range(1, len(words)):
        if at <= first_letter or (_is_spaced_word(words[at]) and not _is_spaced_word(words[at - 1])):
            marked[at - 1] += JOINER
        else:
            marked[at] = JOINER + marked[at]
    return marked


def protected(word: str) -> str:
    return f"{_OPEN}{word}{_CLOSE}" if JOINER in word or word in ("<unk>", "<eos>") else word


def spelling(word: str) -> tuple[str, int]:
    """A word's own text, and which neighbours it touches."""
    text = word.strip(JOINER) or word
    if len(text) > 2 and text[0] == _OPEN and text[-1] == _CLOSE:
        text = text[1:-1]
    return text, JOINS_LEFT * (word[0] == JOINER) | JOINS_RIGHT * (word[-1] == JOINER)


def loosely(word: str) -> str:
    """Equal for words that differ only in their spacing, their apostrophe or how their accents are encoded."""
    return unicodedata.normalize("NFC", word.strip(JOINER)).replace("’", "'")


def _is_spaced_word(word: str) -> bool:
    return word[0].isalnum() and not UNSPACED_CHARACTER.match(word)
