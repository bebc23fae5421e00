"""From an env's observation to a vector that any library's networks can learn from."""

from collections.abc import Mapping
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional

from textgym.errors import InputError

_RECENT_WORDS, _HEADS = 3, 4
_EMBEDDING_SCALE = 0.3  # at torch's 1, attention starts out sharp on random places, and may never find the right ones


class Encoder(nn.Module):
    """Gives `width` features. Ids are names, not amounts, so a network that is fed them raw learns nothing.

    It joins the step, the last words and the mean of all words so far, and with those attends to the prompt's words,
    which know their places from both ends. Float parts of the observation, such as image features, are added.
    """

    def __init__(self, observation_space: spaces.Space[Any], width: int = 64) -> None:
        super().__init__()
        if not isinstance(observation_space, spaces.Dict) or "prefix" not in observation_space.spaces:
            raise InputError("Encoder takes the Dict observation space of a single textgym env.")
        if width % _HEADS:
            raise InputError(f"width must be a multiple of {_HEADS}, not {width}.")
        boxes: dict[str, Any] = observation_space.spaces
        prefix, prompt = boxes["prefix"], boxes["prompt"]
        self.width, self._pad_id = width, int(prefix.high.max())
        self.said_words = nn.Embedding(self._pad_id + 1, width, padding_idx=self._pad_id)
        self.prompt_words = nn.Embedding(int(prompt.high.max()) + 1, width)
        self.steps = nn.Embedding(prefix.shape[0] + 1, width)
        self.from_start, self.from_end = (nn.Embedding(prompt.shape[0] + 1, width) for _ in range(2))
        self.progress, self.query = nn.Linear((_RECENT_WORDS + 2) * width, width), nn.Linear(width, width)
        floats = {key: box.shape[-1] for key, box in boxes.items() if box.dtype.kind == "f"}
        self.floats = nn.ModuleDict({key: nn.Linear(size, width) for key, size in floats.items()})
        self.output = nn.Linear(2 * width, width)
        for table in (self.said_words, self.prompt_words, self.steps, self.from_start, self.from_end):
            table.weight.detach().mul_(_EMBEDDING_SCALE)

    def forward(self, observation: Mapping[str, Any]) -> Tensor:
        """From arrays or tensors, with any leading axes, to (..., width)."""
        parts = {key: torch.as_tensor(observation[key], device=self.steps.weight.device) for key in self._keys()}
        leading = parts["prefix"].shape[:-1]
        parts = {key: part.reshape(-1, *part.shape[len(leading) :]) for key, part in parts.items()}
        state = self._progress(parts["prefix"].long(), parts["prefix_length"].long())
        for key, layer in self.floats.items():
            state = state + layer(parts[key].float().reshape(len(state), -1, parts[key].shape[-1]).mean(1))
        context = self._context(state, parts["prompt"].long(), parts["prompt_length"].long())
        return functional.relu(self.output(torch.cat([state, context], 1))).view(*leading, self.width)

    def _keys(self) -> list[str]:
        return ["prefix", "prefix_length", "prompt", "prompt_length", *self.floats]

    def _progress(self, prefix: Tensor, length: Tensor) -> Tensor:
        padded = functional.pad(prefix, (_RECENT_WORDS, 0), value=self._pad_id)
        recent = self.said_words(padded.gather(1, length + torch.arange(_RECENT_WORDS, device=length.device)))
        mean = functional.embedding_bag(prefix, self.said_words.weight, padding_idx=self._pad_id)
        progress: Tensor = self.progress(torch.cat([self.steps(length[:, 0]), recent.flatten(1), mean], 1))
        return progress

    def _context(self, state: Tensor, prompt: Tensor, length: Tensor) -> Tensor:
        """The place before the first word can be attended to as well: it says that the prompt has run out."""
        places = torch.arange(int(length.max()) + 1, device=length.device)
        words = self.prompt_words(
            functional.pad(prompt[:, : len(places) - 1], (1, 0), value=self.prompt_words.num_embeddings - 1)
        )
        keys = words + self.from_start(places) + self.from_end((length - places).clamp_min(0))  # (B, S, H)
        heads = (each.unflatten(2, (_HEADS, -1)).transpose(1, 2) for each in (self.query(state)[:, None], keys, words))
        query, keys, words = heads
        return functional.scaled_dot_product_attention(query, keys, words, (places <= length)[:, None, None]).flatten(1)
