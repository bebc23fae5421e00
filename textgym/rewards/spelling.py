"""Which words are valid: textgym's rules for what is no ordinary word, and a dictionary for the rest."""

import functools
import re
from collections.abc import Callable

from textgym.data.text_files import read_lines
from textgym.errors import InputError
from textgym.storage.saved_policies import ASSETS, BUILT_IN, vocabulary_of

REJECTED_FILE = ASSETS / f"{BUILT_IN}-rejected.txt"
"""The built-in vocabulary's words that Hunspell's en_US dictionary rejects."""

_CACHED = 1 << 17  # verdicts
_MARKUP = re.compile(r"<unk>|<eos>|@.@")
_ALWAYS_VALID = re.compile(
    r"""[.,;:!?'"()\[\]/%$£€&‘’“”–—…-]|\.\.\.|&(quot|apos|amp);"""  # punctuation
    r"|\d+([.,]\d+)*(st|nd|rd|th|s)?"  # numbers
    r"|(['’]|&apos;)(s|t|d|m|re|ve|ll)|n't"  # clitics
)


def is_valid(word: str, in_dictionary: Callable[[str], bool]) -> bool:
    if _ALWAYS_VALID.fullmatch(word):
        return True
    return not _MARKUP.fullmatch(word) and any(map(str.isalpha, word)) and in_dictionary(word)


@functools.lru_cache(_CACHED)
def is_english(word: str) -> bool:
    return is_valid(word, in_english)


def in_english(word: str) -> bool:
    """Hunspell's verdict: frozen for the built-in vocabulary, so that it needs no Enchant."""
    if word in _built_in_words():
        return word not in _rejected()
    return hunspell_accepts(word)


def hunspell_accepts(word: str) -> bool:
    """As written, capitalised (`london`), or as the first half of a negation (`didn`)."""
    try:
        check = _hunspell()
    except (ImportError, LookupError) as error:
        raise InputError(
            f"validity needs Enchant and Hunspell's en_US dictionary for words outside the built-in vocabulary, "
            f"such as {word!r} ({str(error).splitlines()[0]}). On Debian: apt install libenchant-2-2 hunspell-en-us. "
            "Or give it a word list: {'name': 'validity', 'words': 'words.txt'}."
        ) from None
    if "\0" in word:
        return False
    return check(word) or (word.islower() and check(word.capitalize())) or check(f"{word}'t")


@functools.cache
def _hunspell() -> Callable[[str], bool]:
    import enchant

    broker = enchant.Broker()
    broker.set_ordering("en_US", "hunspell")  # aspell, often the default, judges differently
    dictionary = broker.request_dict("en_US") if broker.dict_exists("en_US") else None
    if dictionary is None or dictionary.provider.name != "hunspell":
        raise LookupError("Enchant has no such dictionary")
    return dictionary.check  # type: ignore[no-any-return]


@functools.cache
def _built_in_words() -> dict[str, int]:
    return vocabulary_of(BUILT_IN).ids


@functools.cache
def _rejected() -> frozenset[str]:
    return frozenset(read_lines(REJECTED_FILE))
