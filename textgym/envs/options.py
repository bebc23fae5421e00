"""What `reset(options=...)` asks for, checked before anything changes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from textgym.compiled import Array
from textgym.data.examples import Example
from textgym.data.fields import checked_fields
from textgym.envs.core import Core, CustomExample, ResetOptions
from textgym.errors import InputError, unknown
from textgym.limits import MAX_REFERENCES, MAX_WORDS
from textgym.text.conversations import Conversation, as_prompt, holds_messages, no_template
from textgym.text.pieces import PieceVocabulary

_KEYS = ("prompt", "references", "fields", "examples")


def read_options(options: Mapping[str, Any], rows: Array, core: Core) -> ResetOptions | None:
    """A value serves every row, or is a list with an item for each row. Only masked rows start."""
    for key in options.keys() - _KEYS:
        raise unknown("reset option", key, _KEYS)
    prompt, references, fields, examples = map(options.get, _KEYS)
    if examples is not None:
        if any(part is not None for part in (prompt, references, fields)):
            raise InputError("reset takes either examples, or a prompt with its references and fields.")
        return ResetOptions(examples=_indices(examples, rows, len(core.examples)))
    if prompt is None and references is None and fields is None:
        return None
    starting = np.flatnonzero(rows).tolist()
    if prompt is None or isinstance(prompt, str) or holds_messages(prompt):
        return ResetOptions(
            given=dict.fromkeys(starting, _given("" if prompt is None else prompt, references, fields, core))
        )
    named = {"prompt": prompt, "references": references, "fields": fields}
    prompts, groups, records = (_per_row(name, values, len(rows)) for name, values in named.items())
    return ResetOptions(given={row: _given(prompts[row], groups[row], records[row], core) for row in starting})


def _per_row(name: str, values: Any, count: int) -> list[Any]:
    if values is None:
        return [None] * count
    if not isinstance(values, list | tuple | np.ndarray) or len(values) != count:
        raise InputError(f"reset: expected one {name}, or a list of {count}, one for each env; got {values!r:.80}.")
    return list(values)


def _indices(examples: Any, rows: Array, count: int) -> Array:
    indices = np.asarray(examples)
    if indices.dtype.kind not in "iu" or indices.shape not in ((), rows.shape):
        raise InputError(f"reset: examples must be {len(rows)} whole numbers, one for each env.")
    indices = np.broadcast_to(indices, rows.shape)[rows]
    if len(outside := indices[(indices < 0) | (indices >= count)]):
        raise InputError(f"reset: example {outside[0]} is out of range: the examples are 0 to {count - 1}.")
    return indices


def _given(prompt: Any, references: Any, fields: Any, core: Core) -> CustomExample:
    vocab, references = core.vocab, [] if references is None else references
    if isinstance(prompt := as_prompt(prompt, core.rules.chat is True), Conversation) and not vocab.has_chat_template:
        raise no_template()
    texts = references if isinstance(references, list | tuple | np.ndarray) else [references]
    words = core.prompts.words_of(prompt), [*map(core.corpus.word_vocab.tokenize, texts)]
    given = CustomExample(*words, Example(prompt, [*texts]), checked_fields({} if fields is None else fields, "reset"))
    core.reward.check_columns(given.fields, "reset(options={'fields': ...})", has_references=bool(len(texts)))
    if len(given.prompt) > MAX_WORDS:
        raise InputError(f"A prompt may hold at most {MAX_WORDS:,} words.")
    length = len(given.prompt)
    if isinstance(vocab, PieceVocabulary):
        length = len(vocab.encode_prompts([prompt], core.config, whole=True)[0])
    if length > core.config.max_prompt_length and core.config.keep == "last":
        raise InputError(
            f"The prompt has {length:,} words, and this env shows {core.config.max_prompt_length}. "
            "Make it with a larger max_prompt_length."
        )
    if len(texts) > MAX_REFERENCES or not all(0 < len(words) <= MAX_WORDS for words in given.references):
        raise InputError(f"reset: give at most {MAX_REFERENCES:,} references, none empty or over {MAX_WORDS:,} words.")
    if core.reward.needing_references and not given.references:
        raise InputError(
            f"The reward {core.reward.needing_references!r} needs references: "
            "reset(options={'prompt': ..., 'references': [...]})."
        )
    return given
