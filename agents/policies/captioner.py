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

from textgym.agents.policies.attentive import AttentiveConfig, AttentivePolicy, Look, Memory, Progress, Step, normalised
from textgym.agents.policies.base import locked_dropout
from textgym.agents.policies.layers.attention import Attention
from textgym.agents.policies.layers.linear import Linear
from textgym.agents.policies.layers.recurring import recurring
from textgym.agents.policies.padded import Padded, Prompts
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

    def encode(self, prompts: Padded, dropout: float) -> tuple[Memory, Tensor]:
        features, width = prompts.features if isinstance(prompts, Prompts) else None, self.config.feature_width
        if features is None or features.shape[2] != width:
            given = "none" if features is None else f"the shape {tuple(features.shape[1:])}"
            raise InputError(f"This captioner takes features of shape (regions, {width}), and these have {given}.")
        regions = self.regions(functional.layer_norm(features, (width,))).relu().to(features.dtype)  # (B, R, H)
        regions = locked_dropout(regions.transpose(0, 1), dropout).transpose(0, 1).contiguous()
        barrier = regions.new_zeros(regions.shape[:2])
        memory = Memory(self.attention.keys(regions).to(features.dtype), regions, barrier, barrier.long())
        return memory, regions.new_zeros(len(regions), self.config.width)

    def make_step(self) -> Step:
        state_gates, from_image = recurring(self.state_gates.weight), recurring(self.from_image.weight)
        gated = 3 * self.config.width

        def step(word_gates: Tensor, last: Progress, look: Look) -> Progress:
            coverage = last.coverage + last.attention
            attention, seen = look(last.hidden, coverage)
            gates, candidates = (word_gates + state_gates(last.hidden)).split(gated, 1)
            admit, keep, reveal = gates.sigmoid().chunk(3, 1)
            cell = torch.addcmul(keep * last.cell, admit, torch.maximum(*(candidates + from_image(seen)).chunk(2, 1)))
            hidden = reveal * cell.tanh()
            return Progress(normalised(hidden), hidden, cell, attention, coverage)

        return step

    def take_prompts(self, prompts: Sequence[Any]) -> tuple[Padded, list[list[str]]]:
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
        none = Padded.of([[]] * len(prompts), self.device)
        shown = Prompts(none.ids, none.lengths, torch.tensor(features, dtype=torch.float32, device=self.device))
        return shown, [[] for _ in prompts]
