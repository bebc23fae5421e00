"""A pretrained model that reads batches of texts for a reward."""

import functools
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from textgym.agents.policies.layers.linear import FastProducts
from textgym.compiled import Array
from textgym.errors import InputError
from textgym.storage.hub import first_line, pretrained, pretrained_model, quietly

_TEXTS_AT_ONCE, _MOST_TOKENS = 32, 512


class TextEncoder:
    """Envs in several threads may share one."""

    def __init__(self, name: str, loader: str) -> None:
        model, tokenizer = pretrained_model(loader, name), pretrained("AutoTokenizer", name)
        self._model, self.config = model.to("cuda" if torch.cuda.is_available() else "cpu").eval(), model.config
        self._tokenizer, self._lock = tokenizer, threading.Lock()
        if loader == "AutoModel" and model.config.is_encoder_decoder:
            raise InputError(f"This needs a text encoder, such as BERT, and {name} also has a decoder.")
        if not hasattr(model, "sequence_summary"):  # which reads the last place, whatever it holds
            tokenizer.padding_side = "right"  # so that padding moves no token
        pad_id = getattr(model.config.get_text_config(), "pad_token_id", None)
        knows_padding = tokenizer.pad_token is not None and (loader == "AutoModel" or tokenizer.pad_token_id == pad_id)
        self._at_once = _TEXTS_AT_ONCE if knows_padding else 1
        self._most_tokens = min(tokenizer.model_max_length, _positions(model), _MOST_TOKENS)
        self.separates_pairs = tokenizer.num_special_tokens_to_add(pair=True) > tokenizer.num_special_tokens_to_add()
        try:
            list(self.passes(["a", "a a"]))
        except Exception as error:
            raise InputError(f"{name} cannot judge text: its model fails with: {first_line(error)}") from error

    def passes(
        self, texts: Sequence[str], seconds: Sequence[str] | None = None, *, keep_end: bool = False, **keywords: Any
    ) -> Iterator[tuple[Array, tuple[Tensor, Tensor], Any]]:
        """For each batch of like lengths: its texts' numbers, the masks of real and of special tokens, and the output.

        With `seconds`, each text is the first of a pair. One that is too long loses its end, or else its start.
        """
        tokenizer, device = self._tokenizer, self._model.device
        if seconds is None:
            columns = [[text.strip() or tokenizer.eos_token or "" for text in texts]]
        else:
            columns = [[text.strip() for text in column] for column in (texts, seconds)]
        order = np.argsort([sum(map(len, row)) for row in zip(*columns, strict=True)])
        options = {"padding": self._at_once > 1, "truncation": True, "max_length": self._most_tokens}
        for chosen in (order[start : start + self._at_once] for start in range(0, len(order), self._at_once)):
            shown = ([column[index] for index in chosen] for column in columns)
            with self._lock, torch.no_grad(), torch.autocast(device.type, enabled=False):
                tokenizer.truncation_side = "left" if keep_end else "right"
                inputs = tokenizer(*shown, return_tensors="pt", return_special_tokens_mask=True, **options).to(device)
                masks = inputs["attention_mask"].bool(), inputs.pop("special_tokens_mask").bool()
                with FastProducts():
                    output = self._model(**inputs, **keywords)
            yield chosen, masks, output


def text_encoder(name: str, loader: str) -> TextEncoder:
    """Loaded once, however many threads ask."""
    with quietly():
        return _loaded(name, loader)


_loaded = functools.lru_cache(maxsize=4)(TextEncoder)


def _positions(model: Any) -> int:
    """How many tokens it can read. RoBERTa's positions begin after its padding's."""
    most: int = getattr(model.config.get_text_config(), "max_position_embeddings", None) or -1
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding: int | None = getattr(table, "padding_idx", None)
    return _MOST_TOKENS if most < 0 else most if padding is None else most - padding - 1
