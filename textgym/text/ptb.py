"""Words as the COCO caption tool cuts them: Penn Treebank tokens in lower case, without punctuation.

That tool runs Stanford's Java tokeniser. These rules cover what captions hold.
"""

import re

from textgym.text.scripts import finder

_ABBREVIATIONS = "mrs?|ms|dr|prof|st|mt|jr|sr|vs|etc|inc|co|corp|ltd|bros|ave|blvd|rd|dept|al|ft"
_LETTER = r"[\p{L}\p{M}\p{N}]"
_CLITIC = r"'(?:s|d|m|re|ve|ll)(?!\p{L})"
_PART = rf"(?:[dol]'(?={_LETTER}{{2}}))?{_LETTER}+"
_TOKEN = rf"""
    -[lr][rsc]b- | <[a-z]+> | ma'am | y'(?=\p{{L}}) | 'n' | 'n(?!\p{{L}}) | 'em\b | '[2-9]0s | 't(?=is\b|was\b)
  | \p{{L}}+?(?=n't) | n't | {_CLITIC}
  | (?:can(?=not\b) | gon(?=na\b) | wan(?=na\b) | got(?=ta\b))
  | (?: (?:[a-z]\.)+ | (?:{_ABBREVIATIONS})\. ) (?!\p{{L}})
  | (?: [-+]?\d*(?:[.,:]\d+)+ | [-+]\d+ ) (?:-{_PART})*
  | \p{{L}}{_LETTER}*(?:[.!?]\p{{L}}{_LETTER}*)+ (?:-{_PART})*
  | [@\#]\p{{L}}{_LETTER}* | [a-z]{{1,2}}&[a-z]{{1,2}}\b
  | {_PART}(?:[-_/]{_PART})* (?:\.(?=[,;:]))?
  | [!?]+ | \.+ | -+ | \X
"""
_SPELLED = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-", "£": "#", "€": "$"}
_ESCAPES = {"&apos;": "'", "&quot;": '"', "&amp;": "&", "’": "'"}
_ESCAPE = re.compile("|".join(_ESCAPES))
_PUNCTUATION = re.compile(r"""\.+|-+|[!?,:;'`"“”‘„«»‹›–—…。，、！？：；「」『』]""")


def ptb_words(chunk: str) -> list[str]:
    """Of a run of characters between spaces."""
    tokens = finder(_TOKEN)(_ESCAPE.sub(lambda escape: _ESCAPES[escape[0]], chunk.lower()))
    return [_SPELLED.get(token, token) for token in tokens if not _PUNCTUATION.fullmatch(token)]


def unpunctuated(text: str) -> str:
    """Text that is already tokenised, in lower case and without the tokens that the tool drops."""
    return " ".join(token for token in text.lower().split() if token.isalnum() or ptb_words(token))
