"""A model from transformers, run on whole texts or a token at a time."""

import inspect
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.policies.layers.linear import FastProducts, WeightCache
from textgym.agents.policies.padded import Padded
from textgym.agents.policies.pretrained.checkpointing import checkpointed
from textgym.agents.policies.pretrained.kv_cache import KeyValueCache
from textgym.agents.policies.rows import Rows
from textgym.errors import InputError


@dataclass(frozen=True, eq=False)
class Past(Rows):
    """What a batch of rows has read."""

    prompts: Padded
    actions: Padded
    encoded: Tensor | None  # (B, S, H): an encoder's output
    cache: KeyValueCache | None
    """Without one, each step reads the whole texts again."""

    def assign(self, rows: Tensor, other: Self) -> Self:
        cache = self.cache and other.cache and self.cache.merged(rows, other.cache)
        return replace(Rows.assign(replace(self, cache=None), rows, other), cache=cache)


class Network:
    """`start_id` is the token that its decoder reads first; a causal model has none.

    Predictions are features, (N, H), and the model's own logits, (N, V).
    """

    def __init__(self, model: Any, name: str, start_id: int | None) -> None:
        self.model, self.name, self.start_id = model, name, start_id
        self.uses_cache = self.merges_caches = self.shares_prompts = True
        """`check_network` turns off any that gives wrong numbers."""
        self.checkpoints = False
        bare = model.get_base_model() if hasattr(model, "peft_config") else model
        self._takes_positions = "position_ids" in inspect.signature(bare.forward).parameters
        self._most_tokens = getattr(model.config.get_text_config(decoder=True), "max_position_embeddings", None)

    def forward(self, prompts: Padded, completions: Padded, *, dropout: bool = False) -> tuple[Tensor, Tensor]:
        """The predictions before each of the completions' tokens."""
        rows, steps = completions.mask.nonzero().T
        checkpoints = self.checkpoints and torch.is_grad_enabled()
        if (
            self.shares_prompts
            and not (dropout or checkpoints)
            and (inputs := self._after_shared(prompts, completions))
        ):
            return self._run((rows, steps), None, use_cache=True, **inputs)[:2]
        inputs, first = self._whole(prompts, [ids[:-1] for ids in completions.tolist()])
        with checkpointed(self.layers() if checkpoints else []):
            return self._run((rows, first[rows] + steps), None, dropout=dropout, use_cache=False, **inputs)[:2]

    def layers(self) -> list[nn.Module]:
        from transformers.modeling_layers import GradientCheckpointingLayer

        return [module for module in self.model.modules() if isinstance(module, GradientCheckpointingLayer)]

    def start(self, prompts: Padded) -> tuple[Tensor, Tensor, Past]:
        """Rows with the same prompt read it once."""
        self._check_length(prompts.ids.shape[1])
        distinct, places = _distinct(prompts)
        if len(distinct) < len(prompts):
            features, logits, past = self.start(distinct)
            return features[places], logits[places], past.select(places)
        past = Past(prompts, prompts.emptied(), None, None)
        if not self.uses_cache:
            return self._reread(past, None)
        if self.start_id is None:
            inputs, mask = self._left_padded(prompts)
        else:
            with FastProducts():
                encoded = self.model.eval().get_encoder()(input_ids=prompts.ids, attention_mask=prompts.mask.long())
            self._encoder_output = type(encoded)
            past, ids = replace(past, encoded=encoded[0]), torch.full_like(prompts.lengths, self.start_id)[:, None]
            mask, inputs = torch.ones_like(ids, dtype=torch.bool), self._decoder_inputs(ids, past)
        features, logits, output = self._run((slice(None), -1), None, use_cache=True, **inputs)
        can_merge = self.merges_caches and self._takes_positions and self.start_id is None
        return features, logits, replace(past, cache=KeyValueCache.of(output.cache, mask, can_merge))

    def step(self, past: Past, ids: Tensor, weights: WeightCache | None) -> tuple[Tensor, Tensor, Past]:
        """The past's cache grows in place."""
        counts = past.actions.lengths
        width = int(counts.max()) if past.cache is None else past.cache.mask.shape[1]  # no row has more
        past, ids = replace(past, actions=past.actions.extended(ids, width)), ids[:, None]
        if past.cache is None:
            return self._reread(past, weights)
        mask = functional.pad(past.cache.mask, (0, 1), value=True)
        self._check_length(mask.shape[1])
        if self.start_id is None:
            positions = (past.prompts.lengths + counts)[:, None]
            inputs = self._causal_inputs(ids, None if past.cache.is_recurrent() else mask, positions)
        else:
            inputs = self._decoder_inputs(ids, past)
        features, logits, output = self._run((slice(None), -1), weights, use_cache=True, cache=past.cache.own, **inputs)
        return features, logits, replace(past, cache=replace(past.cache, own=output.cache, mask=mask))

    def _reread(self, past: Past, weights: WeightCache | None) -> tuple[Tensor, Tensor, Past]:
        inputs, first = self._whole(past.prompts, past.actions.tolist())
        places = torch.arange(len(first), device=first.device), first + past.actions.lengths
        return *self._run(places, weights, use_cache=False, **inputs)[:2], past

    def _after_shared(self, prompts: Padded, completions: Padded) -> dict[str, Any] | None:
        """The inputs for the completions alone, once each distinct prompt has been read; None if few are alike."""
        distinct, places = _distinct(prompts)
        if 2 * len(distinct) > len(prompts) or int(prompts.lengths.min()) < 2:
            return None
        self._check_length(int((prompts.lengths + completions.lengths).max()) - 1)
        inputs, mask = self._left_padded(Padded(distinct.ids, distinct.lengths - 1).trimmed())
        cache = self._run((slice(1), -1), None, use_cache=True, **inputs)[2].cache
        cache.reorder_cache(places)
        last = prompts.lengths[:, None] - 1
        ids = torch.cat([prompts.ids.gather(1, last), completions.filled(0)[:, :-1]], 1)
        positions = last + torch.arange(ids.shape[1], device=ids.device) * completions.mask
        mask = functional.pad(mask[places], (0, ids.shape[1]), value=True)
        return self._causal_inputs(ids, mask, positions) | {"cache": cache}

    def _left_padded(self, prompts: Padded) -> tuple[dict[str, Any], Tensor]:
        """The inputs for prompts that all end together, and their mask."""
        mask = prompts.mask.flip(1)
        positions = (mask.cumsum(1) - 1).clamp_min(0)
        return self._causal_inputs(prompts.ids.gather(1, positions), mask, positions), mask

    def _causal_inputs(self, ids: Tensor, mask: Tensor | None, positions: Tensor) -> dict[str, Any]:
        inputs = {"input_ids": ids, "attention_mask": None if mask is None else mask.long()}
        return inputs | {"position_ids": positions} if self._takes_positions else inputs

    def _decoder_inputs(self, ids: Tensor, past: Past) -> dict[str, Any]:
        encoded = self._encoder_output(last_hidden_state=past.encoded)
        return {"decoder_input_ids": ids, "attention_mask": past.prompts.mask.long(), "encoder_outputs": encoded}

    def _whole(self, prompts: Padded, actions: list[list[int]]) -> tuple[dict[str, Any], Tensor]:
        """The inputs for whole texts, and the place in each row that predicts the completion's first token.

        Padding on the right is never attended to.
        """
        device = prompts.ids.device
        if self.start_id is None:
            texts = Padded.of([prompt + ids for prompt, ids in zip(prompts.tolist(), actions, strict=True)], device)
            inputs, first = {"input_ids": texts.ids}, prompts.lengths - 1
        else:
            texts = Padded.of([[self.start_id, *ids] for ids in actions], device)
            inputs = {"input_ids": prompts.ids, "attention_mask": prompts.mask.long(), "decoder_input_ids": texts.ids}
            inputs["decoder_attention_mask"] = torch.ones_like(texts.ids)  # or some would mask a sampled pad token
            first = torch.zeros_like(prompts.lengths)
        self._check_length(max(texts.ids.shape[1], inputs["input_ids"].shape[1]))
        return inputs, first

    def _check_length(self, tokens: int) -> None:
        if 0 < (most := self._most_tokens or 0) < tokens:
            raise InputError(f"{self.name} reads at most {most:,} tokens. Lower max_prompt_length or max_length.")

    def _run(
        self, places: Any, weights: WeightCache | None, *, dropout: bool = False, **inputs: Any
    ) -> tuple[Tensor, Tensor, Any]:
        """The predictions at some (rows, steps), and the model's output. No other logits are worked out."""
        features: list[Tensor] = []

        def select(_: nn.Module, arguments: tuple[Tensor]) -> Tensor:
            features.append(arguments[0][places])
            return features[0][None]

        if self.model.training != dropout:
            self.model.train(dropout)
        with self.model.get_output_embeddings().register_forward_pre_hook(select), FastProducts(weights):
            output = self.model(**inputs)
        return features[0].float(), output.logits[0], output


def _distinct(prompts: Padded) -> tuple[Padded, Tensor]:
    """The prompts without repeats, and each row's place among them."""
    numbers: dict[tuple[int, ...], int] = {}
    places = [numbers.setdefault(tuple(ids), len(numbers)) for ids in prompts.tolist()]
    return Padded.of([*numbers], prompts.ids.device), prompts.lengths.new_tensor(places)
