"""The tokens to which a pretrained model's generation config gives a part."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from textgym.errors import InputError


@dataclass(frozen=True)
class GenerationTokens:
    """Each part is a tuple of ids, which is empty where the config names none."""

    ends: tuple[int, ...] = ()
    start: tuple[int, ...] = ()
    """What a decoder reads first, or a causal model when it has no prompt."""
    forced_first: tuple[int, ...] = ()
    forced_last: tuple[int, ...] = ()
    suppressed: tuple[int, ...] = ()
    suppressed_first: tuple[int, ...] = ()

    @classmethod
    def of(cls, config: Mapping[str, Any], size: int, *, has_encoder: bool) -> Self:
        """From the keys of a `generation_config.json`, for a tokenizer with this many tokens."""

        def ids(key: str) -> tuple[int, ...]:
            given = config.get(key)
            given = () if given is None else tuple(given) if isinstance(given, list) else (given,)
            if not all(isinstance(index, int) for index in given):
                raise InputError(f"{key} in the model's generation config must hold ids, not {config[key]!r:.60}.")
            return given

        def known(tokens: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(index for index in tokens if 0 <= index < size)  # no other is ever generated

        def forced(key: str) -> tuple[int, ...]:
            if known(ids(key)) != ids(key):
                raise InputError(f"{key} in the model's generation config is {config[key]}, which its tokenizer lacks.")
            return ids(key)[:1]

        ends = known(ids("eos_token_id"))
        bad = tuple(word[0] for word in config.get("bad_words_ids") or () if len(word) == 1 and word[0] not in ends)
        start = (ids("decoder_start_token_id") or ids("bos_token_id")) if has_encoder else known(ids("bos_token_id"))
        return cls(
            ends,
            start[:1],
            forced("forced_bos_token_id"),
            forced("forced_eos_token_id"),
            known(ids("suppress_tokens") + bad),
            known(ids("begin_suppress_tokens")),
        )
