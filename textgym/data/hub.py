"""Pretrained models and tokenizers, from the Hugging Face hub or a folder. None of their code is run."""

import functools
from pathlib import Path
from typing import Any

from textgym.errors import InputError, require
from textgym.text.tokens import TokenVocabulary

HUB_PREFIX = "hf:"


def hub_name(policy: object) -> str | None:
    """NAME, from `hf:NAME`."""
    return policy.removeprefix(HUB_PREFIX) if isinstance(policy, str) and policy.startswith(HUB_PREFIX) else None


def found_from_anywhere(name: str) -> str:
    folder = Path(name := name.removeprefix(HUB_PREFIX)).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def pretrained(loader: str, name: str, extra: str = "hf", **keywords: Any) -> Any:
    """`transformers.LOADER.from_pretrained(name)`; `extra` is the one to install if transformers is missing."""
    require(extra, "transformers")
    import transformers

    transformers.utils.logging.disable_progress_bar()
    try:
        return getattr(transformers, loader).from_pretrained(name, trust_remote_code=False, **keywords)
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"Cannot load {name!r}, which must be a model on the hub or a folder: {reason}") from None


def pretrained_model(loader: str, name: str) -> Any:
    """In float32, from safetensors. Weights that are missing would be random, so they are refused."""
    require("hf", "transformers")
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # in place of its report on the weights
    try:
        model, report = pretrained(loader, name, dtype="float32", use_safetensors=True, output_loading_info=True)
    finally:
        logging.set_verbosity(verbosity)
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(f"{name} was not trained as a {type(model).__name__}: it has no {missing[0]}.")
    return model


@functools.lru_cache(maxsize=4)
def token_vocabulary(name: str) -> TokenVocabulary:
    tokenizer = pretrained("AutoTokenizer", name)
    if not tokenizer.is_fast or tokenizer.eos_token is None:
        raise InputError(f"{name} cannot be a policy: that needs a fast tokenizer with an end token.")
    settings = {**tokenizer.special_tokens_map, "chat_template": tokenizer.chat_template}
    return TokenVocabulary(tokenizer.backend_tokenizer.to_str(), settings)
