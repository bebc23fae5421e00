"""The attention captioner of self-critical training (Rennie et al. 2017), known as att2in."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from textgym.agents.policies.attentive import AttentiveConfig, AttentivePolicy, AttentiveState, normalised
from textgym.agents.policies.base import locked_dropout
from textgym.agents.policies.layers.attention import Attention, Memory
from textgym.agents.policies.layers.linear import Linear
from textgym.agents.policies.padded import Prompts
from textgym.agents.policies.vision import image_encoder
from textgym.data.features import as_regions
from textgym.errors import InputError
from textgym.text.vocabulary import Vocabulary


class CaptionerConfig(AttentiveConfig):
    """A recipe takes the last three from its env."""

    name: Literal["captioner"] = "captioner"
    feature_width: int = Field(ge=1, le=1 << 20)
    encoder: str | None = None
    """The model that made the features, if textgym ran it."""
    grid: int = Field(4, ge=1, le=64)

    def build(self, vocab: Vocabulary) -> CaptionerPolicy:
        return CaptionerPolicy(self, vocab)


class CaptionerPolicy(AttentivePolicy):
    """The image reaches only the cell's candidate, which is the larger of two."""

    config: CaptionerConfig
    sees_images = True

    def __init__(self, config: CaptionerConfig, vocab: Vocabulary) -> None:
        super().__init__(config, vocab)
        width = config.width
        self.regions, self.attention = Linear(config.feature_width, width), Attention("additive", width, width)
        self.word_gates, self.state_gates = Linear(width, 5 * width), Linear(width, 5 * width, bias=False)
        self.from_image = Linear(width, 2 * width, bias=False)

    def encode(self, prompts: Prompts, dropout: float) -> tuple[Memory, Tensor]:
        features, width = prompts.features, self.config.feature_width
        if features is None or features.shape[2] != width:
            given = "none" if features is None else f"the shape {tuple(features.shape[1:])}"
            raise InputError(f"This captioner takes features of shape (regions, {width}), and these have {given}.")
        regions = self.regions(functional.layer_norm(features, (width,))).relu()  # (B, R, H)
        regions = locked_dropout(regions.transpose(0, 1), dropout).transpose(0, 1).contiguous()
        every = regions.new_ones(regions.shape[:2], dtype=torch.bool)
        memory = Memory(self.attention.keys(regions), regions, every, every.long())
        return memory, regions.new_zeros(len(regions), self.config.width)

    def decode(self, last: AttentiveState, word_gates: Tensor) -> AttentiveState:
        coverage = last.coverage + last.attention
        attention, context = self.attention(last.memory, last.hidden, coverage, last.cache)
        gates, candidates = (word_gates + self.state_gates(last.hidden, last.cache)).split(3 * self.config.width, 1)
        admit, keep, reveal = gates.sigmoid().chunk(3, 1)
        candidate = torch.maximum(*(candidates + self.from_image(context, last.cache)).chunk(2, 1))
        cell = torch.addcmul(keep * last.cell, admit, candidate)
        hidden = reveal * cell.tanh()
        return AttentiveState(normalised(hidden), hidden, cell, attention, coverage, last.memory, cache=last.cache)

    def take_prompts(self, prompts: Sequence[Any]) -> tuple[Prompts, list[list[str]]]:
        """Image files; or features, as arrays or .npy files."""
        files = all(isinstance(prompt, str | os.PathLike) for prompt in prompts)
        if files and not os.fspath(prompts[0]).lower().endswith(".npy"):
            if self.config.encoder is None:
                raise InputError("This captioner learned from precomputed features. Give it such arrays or .npy files.")
            features = image_encoder(self.config.encoder, self.config.grid, self.device)(list(map(Path, prompts)))
        else:
            try:
                features = np.stack(
                    [as_regions(np.load(prompt) if files else np.asarray(prompt)) for prompt in prompts]
                )
            except (ValueError, EOFError) as error:
                raise InputError(f"The features cannot be used: {error}") from None
        none = Prompts.of([[]] * len(prompts), self.device)
        shown = Prompts(none.ids, none.lengths, torch.tensor(features, dtype=torch.float32, device=self.device))
        return shown, [[] for _ in prompts]
