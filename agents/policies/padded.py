"""A batch of id sequences as tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from textgym.agents.policies.layers.linear import WeightCache
from textgym.agents.policies.rows import Rows
from textgym.compiled import Array
from textgym.text.ragged import Ragged, offsets_of


@dataclass(frozen=True, eq=False)
class Padded(Rows):
    """Row b is `ids[b, :lengths[b]]`; what lies beyond is never read."""

    ids: Tensor  # (B, T)
    lengths: Tensor  # (B,)

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]], device: torch.device) -> Self:
        ragged = Ragged.of(sequences)
        return cls.from_numpy(ragged.padded(0), ragged.lengths, device)

    @classmethod
    def from_numpy(cls, ids: Array, lengths: Array, device: torch.device) -> Self:
        ids = ids[:, : lengths.max(initial=0)]
        return cls(*(torch.tensor(array, dtype=torch.long, device=device) for array in (ids, lengths.ravel())))

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    @torch.inference_mode(False)  # it is kept, and a backward pass may need it
    def mask(self) -> Tensor:
        return torch.arange(self.ids.shape[1], device=self.ids.device) < self.lengths[:, None]

    @cached_property
    @torch.inference_mode(False)
    def flat(self) -> Tensor:
        """The N real ids, row after row."""
        return self.ids[self.mask]

    def spread(self, values: Tensor) -> Tensor:
        """A value for each real id, (N, ...), laid out as (B, T, ...) with zeros for padding."""
        return values.new_zeros(*self.ids.shape, *values.shape[1:]).index_put((self.mask,), values)

    def filled(self, padding: int) -> Tensor:
        """The ids, with this one beyond each row's end."""
        return self.ids.masked_fill(~self.mask, padding)

    def trimmed(self) -> Self:
        """As wide as its longest row."""
        return replace(self, ids=self.ids[:, : int(self.lengths.max())])

    def extended(self, ids: Tensor, longest: int) -> Self:
        """With one more id in each row. None has more than `longest` yet."""
        wider = functional.pad(self.ids[:, :longest], (0, 1)).scatter_(1, self.lengths[:, None], ids[:, None])
        return replace(self, ids=wider, lengths=self.lengths + 1)

    def emptied(self) -> Padded:
        return Padded(self.ids[:, :0], torch.zeros_like(self.lengths))

    def ragged(self) -> Ragged:
        return Ragged(self.flat.int().numpy(force=True), offsets_of(self.lengths.numpy(force=True)))

    def tolist(self) -> list[list[int]]:
        return [row[:length] for row, length in zip(self.ids.tolist(), self.lengths.tolist(), strict=True)]


@dataclass(frozen=True, eq=False)
class Prompts(Padded):
    """What an env shows before the first word."""

    features: Tensor | None = None  # (B, regions, width)
    copyable: Tensor | None = None  # (B, S), where a content selector has chosen
    cache: WeightCache | None = None  # of an earlier state with the same weights, for the new one to share

    @classmethod
    def observed(cls, observation: Mapping[str, Array], device: torch.device) -> Prompts:
        prompts = cls.from_numpy(observation["prompt"], observation["prompt_length"], device)
        if "features" not in observation:
            return prompts
        return replace(prompts, features=torch.tensor(observation["features"], device=device))
