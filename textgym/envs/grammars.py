"""The actions that a `constraint` allows after any prefix."""

import functools
import json
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from textgym.compiled import Array
from textgym.errors import InputError, require
from textgym.limits import MAX_WORDS
from textgym.rewards.user_code import failure, import_name, name_of, names_code
from textgym.settings import plain
from textgym.text.characters import CharacterVocabulary
from textgym.text.tokens import TokenVocabulary, without_start
from textgym.text.vocabulary import Vocabulary

Prefix = tuple[int, ...]
_CACHED_BYTES = 1 << 27  # of masks, which sampling leaves for the policy's and the prior's scoring
_SENTENCEPIECE = {  # parts that llguidance can read, and that neither add nor drop a space
    "normalizer": None,
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never", "split": False},
    "decoder": {
        "type": "Sequence",
        "decoders": [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}],
    },
}


class Grammar(ABC):
    """After an action that it forbids, and where it allows nothing more, only an end token may follow."""

    def __init__(self, vocab: Vocabulary) -> None:
        self._vocab, self._is_end = vocab, np.isin(np.arange(len(vocab)), vocab.endings(()))

    @abstractmethod
    def allowed(self, prefixes: Sequence[list[int]]) -> Array:
        """(N, V) booleans."""

    def accepts(self, prefix: list[int]) -> bool:
        """Whether a stop word may end the text here."""
        return True


class FunctionGrammar(Grammar):
    def __init__(self, vocab: Vocabulary, function: Callable[[list[int]], Any]) -> None:
        super().__init__(vocab)
        self._function = function
        if not self._mask([]).any():
            raise InputError("constraint: the function allows no first action.")

    def allowed(self, prefixes: Sequence[list[int]]) -> Array:
        masks = np.tile(self._is_end, (len(prefixes), 1))
        for row, prefix in enumerate(prefixes):
            if not self._is_end[prefix[-1:]].any() and (mask := self._mask(prefix)).any():
                masks[row] = mask
        return masks

    def _mask(self, prefix: list[int]) -> Array:
        try:
            given = self._function(list(prefix))
        except Exception as error:
            raise InputError(f"The constraint failed on the actions {prefix!r:.200} with {failure(error)}.") from error
        actions = np.asarray(given if hasattr(given, "shape") or not np.iterable(given) else list(given))
        size = len(self._vocab)
        if actions.dtype == bool and actions.shape == (size,):
            return actions
        are_ids = actions.dtype.kind in "iu" and 0 <= actions.min(initial=0) <= actions.max(initial=0) < size
        if actions.ndim != 1 or not (are_ids or not len(actions)):
            raise InputError(
                f"The constraint gave {given!r:.60}. Give a list of actions below {size}, or {size} booleans."
            )
        return np.bincount(actions.astype(np.int64), minlength=size) > 0


class CompiledGrammar(Grammar):
    """A regex, JSON schema or Lark grammar, run by llguidance. A prefix takes over the matcher of its parent."""

    def __init__(self, vocab: Vocabulary, kind: str, source: Any) -> None:
        from llguidance import LLMatcher

        super().__init__(vocab)
        self._forced = (
            list(vocab.special.forced_first) if isinstance(vocab, TokenVocabulary) and vocab.has_encoder else []
        )
        compiled = getattr(LLMatcher, f"grammar_from_{'lark' if kind == 'grammar' else kind}")(source)
        self._first = LLMatcher(_tokenizer(vocab), compiled, log_level=0)
        self._matchers: OrderedDict[Prefix, Any] = OrderedDict()
        self._masks: OrderedDict[Prefix, bytes] = OrderedDict()
        self._unwritten = [index for index in _special_ids(vocab) if not self._is_end[index]]
        self._only_ends = np.packbits(self._is_end, bitorder="little").tobytes()
        self._most_matchers, self._lock = 2, threading.Lock()
        if self._first.is_error():
            raise InputError(f"constraint: the {kind} cannot be used: {_reason(self._first)}")
        is_endless = len(self._first.compute_ff_bytes()) > MAX_WORDS  # as is a recursion with no way out
        if is_endless or not any(self._first.compute_bitmask()) or self._first.is_error():
            raise InputError(f"constraint: the {kind} allows no text that these actions can write.")
        self.allowed([[]])

    def __deepcopy__(self, memo: dict[int, Any]) -> CompiledGrammar:
        return self

    def allowed(self, prefixes: Sequence[list[int]]) -> Array:
        with self._lock:
            self._most_matchers = max(self._most_matchers, 2 * len(prefixes))
            packed = b"".join(self._packed(tuple(without_start(prefix, self._forced))) for prefix in prefixes)
        bits = np.frombuffer(packed, np.uint8).reshape(len(prefixes), len(self._only_ends))
        masks = np.unpackbits(bits, 1, len(self._vocab), "little").view(bool)
        if self._forced:
            masks[[not prefix for prefix in prefixes]] = np.arange(len(self._vocab)) == self._forced[0]
        return masks

    def accepts(self, prefix: list[int]) -> bool:
        with self._lock:
            matcher = self._matcher(tuple(without_start(prefix, self._forced)))
            return matcher is not None and bool(matcher.is_accepting())

    def _packed(self, prefix: Prefix) -> bytes:
        self._masks[prefix] = mask = self._masks.pop(prefix, None) or self._computed(prefix)
        if len(self._masks) * (len(mask) + 8 * len(prefix) + 200) > _CACHED_BYTES:
            self._masks.popitem(last=False)
        return mask

    def _computed(self, prefix: Prefix) -> bytes:
        if (matcher := self._matcher(prefix)) is None:
            return self._only_ends
        mask: bytes = matcher.compute_bitmask()[: len(self._only_ends)]
        if matcher.is_error() or any(mask[index // 8] >> index % 8 & 1 for index in self._unwritten):
            del self._matchers[prefix]
            reason = _reason(matcher) or "the vocabulary lacks a character that must come next."
            raise InputError(f"constraint: no action can follow {self._vocab.decode(prefix)!r:.200}: {reason}")
        return mask

    def _matcher(self, prefix: Prefix) -> Any:
        """None if the prefix has ended, or has left the grammar."""
        if prefix and self._is_end[prefix[-1]]:
            return None
        read = next((length for length in (len(prefix), len(prefix) - 1) if prefix[:length] in self._matchers), None)
        if read is not None:
            matcher = self._matchers.pop(prefix[:read])
        elif len(self._matchers) < self._most_matchers:
            matcher = self._first.deep_copy()
        else:  # the oldest, whose lexer has already built its tables
            (matcher := self._matchers.popitem(last=False)[1]).reset()
        rest = list(prefix[read or 0 :])
        if matcher.try_consume_tokens(rest) < len(rest):
            return None
        self._matchers[prefix] = matcher
        return matcher


def grammar_of(vocab: Vocabulary, constraint: Any) -> Grammar | None:
    if constraint is None:
        return None
    if isinstance(constraint, dict):
        return _compiled(vocab, json.dumps(constraint))
    return FunctionGrammar(vocab, import_name(constraint) if names_code(constraint) else constraint)


def stored_constraint(constraint: Any) -> Any:
    """As YAML and JSON can hold it: a function by the name that finds it from any folder."""
    if isinstance(constraint, str) and "<" not in constraint:
        constraint = import_name(constraint)
    return name_of(constraint) if callable(constraint) else plain(constraint)


@functools.lru_cache(maxsize=4)
def _compiled(vocab: Vocabulary, constraint: str) -> Grammar:
    [(kind, source)] = json.loads(constraint).items()
    if not isinstance(vocab, TokenVocabulary | CharacterVocabulary):
        raise InputError(f"constraint: a {kind} needs tokens or characters as the actions. For words, give a function.")
    require("constraints", "llguidance")
    return CompiledGrammar(vocab, kind, source)


@functools.lru_cache(maxsize=2)
def _tokenizer(vocab: TokenVocabulary | CharacterVocabulary) -> Any:
    from llguidance import LLTokenizer, TokenizerWrapper

    ends = vocab.endings(())[::-1]
    if isinstance(vocab, CharacterVocabulary):
        ids = {text: index for index, text in enumerate(vocab.texts)}
        tokens = [(text or word).encode() for text, word in zip(vocab.texts, vocab.words, strict=True)]
        spelled = _Spelled(tokens, vocab, lambda text: [ids.get(character, vocab.unk_id) for character in text])
        return LLTokenizer(TokenizerWrapper(spelled), slices=[])
    plain = json.loads(vocab.tokenizer.to_str())
    if "▁" in json.dumps(plain["decoder"], ensure_ascii=False):
        plain |= _SENTENCEPIECE
    try:
        own = LLTokenizer(json.dumps(plain), len(vocab), ends, slices=[])
    except ValueError as error:
        raise InputError(f"constraint: llguidance cannot read this tokenizer: {error!s:.100}") from None
    tokens = [own.decode_bytes([index]) for index in range(len(vocab))]
    for added in plain["added_tokens"]:  # so that a tag such as <think> is text
        tokens[added["id"]] = added["content"].encode()
    encode = type(vocab.tokenizer).from_str(json.dumps(plain)).encode
    spelled = _Spelled(tokens, vocab, lambda text: encode(text, add_special_tokens=False).ids)
    return LLTokenizer(TokenizerWrapper(spelled), eos_token=ends)


def _special_ids(vocab: Vocabulary) -> list[int]:
    return sorted({*getattr(vocab, "silent_ids", [vocab.unk_id]), *vocab.endings(())})


class _Spelled:
    """Each action's bytes, as llguidance takes a tokenizer."""

    def __init__(self, tokens: list[bytes], vocab: Vocabulary, encode: Callable[[str], list[int]]) -> None:
        self.tokens, self.special_token_ids, self._encode = tokens, _special_ids(vocab), encode
        self.eos_token_id, self.bos_token_id = vocab.eos_id, None

    def __call__(self, text: bytes) -> list[int]:
        return self._encode(text.decode(errors="replace"))


def _reason(matcher: Any) -> str:
    return " ".join(matcher.get_error().partition("<state>")[0].split())[:300]
