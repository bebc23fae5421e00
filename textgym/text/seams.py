"""Where a prompt meets the text that goes on from it."""

import re

from textgym.text.scripts import UNSPACED

_END_OF_WORD = re.compile(
    rf"""(?:
        [^\s{UNSPACED}\u3000-\u303f\uff00-\uffef(\[{{<>"'“‘„‚«‹¿¡\-–—_/\\=+*^~|&@\#$£€`]
        | [^\s(\[{{=]["'“‘«`]       # a quotation that closes
        | \s[-–—=+*/<>|&\#]+        # a dash or an operator that stands apart
    )\Z""",
    re.VERBOSE,
)
_START_OF_WORD = re.compile(rf"""["“‘„«¿¡$£€]?[^\W{UNSPACED}]""")
_LOOKED_AT = 8


def space_between(prompt: str, text: str) -> str:
    """A space where two words would otherwise run together. There is none after `f(`, or before a comma or indent."""
    return " " if _END_OF_WORD.search(prompt[-_LOOKED_AT:]) and _START_OF_WORD.match(text) else ""
