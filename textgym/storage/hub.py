"""Pretrained models and tokenizers, from the Hugging Face hub or a folder. None of their code is run."""

import contextlib
import functools
import json
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from textgym.errors import InputError, require
from textgym.text.tokens import TokenVocabulary

HUB_PREFIX = "hf:"
_LOCK = threading.RLock()


def hub_name(policy: object) -> str | None:
    """NAME, from `hf:NAME`."""
    return policy.removeprefix(HUB_PREFIX) if isinstance(policy, str) and policy.startswith(HUB_PREFIX) else None


def found_from_anywhere(name: str) -> str:
    folder = Path(name := name.removeprefix(HUB_PREFIX)).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def pretrained(loader: str, name: str, extra: str = "hf", **keywords: Any) -> Any:
    """`transformers.LOADER.from_pretrained(name)`; `extra` is the one to install if transformers is missing."""
    with quietly(extra) as transformers:
        try:
            return getattr(transformers, loader).from_pretrained(name, trust_remote_code=False, **keywords)
        except (OSError, ValueError) as error:
            reason = first_line(error)
            raise InputError(f"Cannot load {name!r}, which must be a model on the hub or a folder: {reason}") from None
        except Exception as error:  # a library that it needs is missing, or its files do not agree
            raise InputError(f"transformers cannot load {name!r}: {first_line(error)}") from error


@contextlib.contextmanager
def quietly(extra: str = "hf") -> Iterator[Any]:
    """Gives transformers, with its reports off. One thread has it at a time, since making a model patches torch."""
    require(extra, "transformers")
    with _LOCK:
        import transformers

        logging = transformers.utils.logging
        logging.disable_progress_bar()
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()
        try:
            yield transformers
        finally:
            logging.set_verbosity(verbosity)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def pretrained_model(loader: str, name: str) -> Any:
    """In float32, from safetensors. Weights that are missing would be random, so they are refused."""
    model, report = pretrained(loader, name, dtype="float32", use_safetensors=True, output_loading_info=True)
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(f"{name} was not trained as a {type(model).__name__}: it has no {missing[0]}.")
    return model


@functools.lru_cache(maxsize=4)
def token_vocabulary(name: str) -> TokenVocabulary:
    return _vocabulary(pretrained("AutoTokenizer", name), name, *_generation_config(name))


def vocabulary_for(tokenizer: Any, model: Any = None) -> TokenVocabulary:
    """That of a tokenizer which is already loaded. Without its model, the generation config is found by its name."""
    name = tokenizer.name_or_path
    if model is None:
        return _vocabulary(tokenizer, name, *(_generation_config(name) if name else ({}, False)))
    generation = json.loads(model.generation_config.to_json_string(ignore_metadata=True))
    return _vocabulary(tokenizer, name, generation, model.config.is_encoder_decoder)


def _vocabulary(tokenizer: Any, name: str, generation: dict[str, Any], has_encoder: bool) -> TokenVocabulary:
    if not tokenizer.is_fast:
        raise InputError(f"{name} cannot be a policy: that needs a fast tokenizer, in a tokenizer.json.")
    settings = {**tokenizer.special_tokens_map, "chat_template": tokenizer.chat_template}
    try:
        return TokenVocabulary(tokenizer.backend_tokenizer.to_str(), settings, generation, has_encoder)
    except InputError as error:
        raise InputError(f"{name} cannot be a policy. {error}") from None


def _generation_config(name: str) -> tuple[dict[str, Any], bool]:
    """The keys that `generate` would follow, and whether the model has an encoder. A lone tokenizer has neither."""
    with quietly() as transformers:
        if not transformers.utils.cached_file(name, "config.json", _raise_exceptions_for_missing_entries=False):
            return {}, False
        has_encoder = pretrained("AutoConfig", name).is_encoder_decoder
        load = functools.partial(transformers.GenerationConfig.from_pretrained, name)
        try:
            try:
                config = load()
            except OSError:  # older models keep these keys in their own config
                config = load(config_file_name="config.json", _from_model_config=True)
        except (ValueError, TypeError) as error:
            raise InputError(f"Mend the generation config of {name}: {first_line(error)}") from None
        return json.loads(config.to_json_string(ignore_metadata=True)), has_encoder
