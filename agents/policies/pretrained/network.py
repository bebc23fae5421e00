"""A model from transformers, run on whole texts or a token at a time."""

import copy
import inspect
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.policies.layers.linear import FastProducts
from textgym.agents.policies.padded import Padded
from textgym.errors import InputError

Predictions = tuple[Tensor, Tensor]
"""Features, (N, H), and the model's own logits, (N, V)."""


@dataclass(frozen=True)
class Past:
    """What a batch of rows has read. It is never changed, so rows may branch from it."""

    prompts: Padded
    said: Tensor  # (B, T)
    mask: Tensor  # (B, S): over the encoder's output, or else the prompts when they are padded on the left
    encoded: Any = None
    """An encoder's output."""
    cache: Any = None

    def index_select(self, dim: int, rows: Tensor) -> Past:
        if (cache := _copied(self.cache)) is not None:
            cache.reorder_cache(rows)
        prompts = Padded(self.prompts.ids[rows], self.prompts.lengths[rows])
        encoded = None if self.encoded is None else type(self.encoded)(last_hidden_state=self.encoded[0][rows])
        return Past(prompts, self.said[rows], self.mask[rows], encoded, cache)


class Network:
    """`start` is the token that its decoder reads first; a causal model has none."""

    def __init__(self, model: Any, name: str, start: int | None) -> None:
        self.model, self.name, self.start = model, name, start
        self.uses_cache = True
        """Without one, each step reads the whole text again."""
        bare = model.get_base_model() if hasattr(model, "peft_config") else model
        self._takes_positions = "position_ids" in inspect.signature(bare.forward).parameters
        self._most_tokens = getattr(model.config.get_text_config(decoder=True), "max_position_embeddings", None)

    def read(self, prompts: Padded, completions: Padded, *, dropout: bool = False) -> Predictions:
        """Before each of the completions' tokens."""
        rows, steps = completions.mask.nonzero().T
        inputs, first = self._whole(prompts, [ids[:-1] for ids in completions.tolist()])
        return self._run((rows, first[rows] + steps), FastProducts(), dropout=dropout, use_cache=False, **inputs)[0]

    def begin(self, prompts: Padded, products: FastProducts) -> tuple[Predictions, Past]:
        self._check_length(prompts.ids.shape[1])
        if self.start is None:
            return self._next(Past(prompts, prompts.ids[:, :0], prompts.mask.flip(1)), products)
        with FastProducts():
            encoded = self.model.eval().get_encoder()(input_ids=prompts.ids, attention_mask=prompts.mask.long())
        return self._next(Past(prompts, prompts.ids[:, :0], prompts.mask, encoded), products)

    def advance(self, past: Past, ids: Tensor, products: FastProducts) -> tuple[Predictions, Past]:
        return self._next(replace(past, said=torch.cat([past.said, ids[:, None]], 1)), products)

    def _next(self, past: Past, products: FastProducts) -> tuple[Predictions, Past]:
        if not self.uses_cache:
            inputs, first = self._whole(past.prompts, past.said.tolist())
            places = torch.arange(len(first), device=first.device), first + past.said.shape[1]
            return self._run(places, products, use_cache=False, **inputs)[0], past
        inputs = self._causal_step(past) if self.start is None else self._decoder_step(past, self.start)
        predictions, output = self._run(
            (slice(None), -1), products, use_cache=True, cache=_copied(past.cache), **inputs
        )
        return predictions, replace(past, cache=output.cache)

    def _causal_step(self, past: Past) -> dict[str, Any]:
        prompts, steps = past.prompts, past.said.shape[1]
        self._check_length(past.mask.shape[1] + steps)
        if steps:
            ids, positions = past.said[:, -1:], prompts.lengths[:, None] + steps - 1
        else:
            positions = (past.mask.cumsum(1) - 1).clamp_min(0)
            ids = prompts.ids.gather(1, positions)
        is_recurrent = steps and not any(hasattr(layer, "keys") for layer in past.cache.layers)  # it sees no padding
        mask = None if is_recurrent else functional.pad(past.mask.long(), (0, steps), value=1)
        inputs = {"input_ids": ids, "attention_mask": mask}
        return inputs | {"position_ids": positions} if self._takes_positions else inputs

    def _decoder_step(self, past: Past, start: int) -> dict[str, Any]:
        self._check_length(past.said.shape[1] + 1)
        ids = functional.pad(past.said, (1, 0), value=start)[:, -1:]
        return {"decoder_input_ids": ids, "attention_mask": past.mask.long(), "encoder_outputs": past.encoded}

    def _whole(self, prompts: Padded, said: list[list[int]]) -> tuple[dict[str, Any], Tensor]:
        """The inputs for whole texts, and the place in each row that predicts the completion's first token.

        Padding on the right is never attended to.
        """
        device = prompts.ids.device
        if self.start is None:
            texts = Padded.of([prompt + ids for prompt, ids in zip(prompts.tolist(), said, strict=True)], device)
            inputs, first = {"input_ids": texts.ids}, prompts.lengths - 1
        else:
            texts = Padded.of([[self.start, *ids] for ids in said], device)
            inputs = {"input_ids": prompts.ids, "attention_mask": prompts.mask.long(), "decoder_input_ids": texts.ids}
            inputs["decoder_attention_mask"] = torch.ones_like(texts.ids)  # or some would mask any pad token said
            first = torch.zeros_like(prompts.lengths)
        self._check_length(max(texts.ids.shape[1], inputs["input_ids"].shape[1]))
        return inputs, first

    def _check_length(self, tokens: int) -> None:
        if 0 < (most := self._most_tokens or 0) < tokens:
            raise InputError(f"{self.name} reads at most {most:,} tokens. Lower max_prompt_length or max_length.")

    def _run(
        self, places: Any, products: FastProducts, *, dropout: bool = False, **inputs: Any
    ) -> tuple[Predictions, Any]:
        """The predictions at some (rows, steps), and the model's output. No other logits are worked out."""
        features: list[Tensor] = []

        def select(_: nn.Module, arguments: tuple[Tensor]) -> Tensor:
            features.append(arguments[0][places])
            return features[0][None]

        if self.model.training != dropout:
            self.model.train(dropout)
        with self.model.get_output_embeddings().register_forward_pre_hook(select), products:
            output = self.model(**inputs)
        return (features[0].float(), output.logits[0]), output


def _copied(cache: Any) -> Any:
    """A cache that a step may change. Keys and values are replaced and never written to, so they are shared."""
    halves = [getattr(cache, half, cache) for half in ("self_attention_cache", "cross_attention_cache")]
    layers = [layer for half in halves for layer in getattr(half, "layers", ())]
    shared = [getattr(layer, name, None) for layer in layers for name in ("keys", "values")]
    return copy.deepcopy(cache, {id(tensor): tensor for tensor in shared})
