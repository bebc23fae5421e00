"""A model's key-value cache, with rows that can be selected and merged."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

from torch import Tensor
from torch.nn import functional

from textgym.agents.policies.rows import Rows


@dataclass(frozen=True, eq=False)
class KeyValueCache(Rows):
    own: Any
    """The model's own cache."""
    mask: Tensor  # (B, L): which of its places hold a token. Rows are padded on the left.
    can_merge: bool

    @classmethod
    def of(cls, own: Any, mask: Tensor, can_merge: bool) -> Self:
        """From now on its layers of full attention grow in place. A cache with any other kind cannot be merged."""
        from textgym.agents.policies.pretrained.growing_layer import GrowingLayer  # it imports transformers

        layers = getattr(own, "self_attention_cache", own).layers
        layers[:] = map(GrowingLayer.replacing, layers)
        return cls(own, mask, can_merge and all(isinstance(layer, GrowingLayer) for layer in layers))

    def is_recurrent(self) -> bool:
        return not any(hasattr(layer, "keys") for layer in self.own.layers)

    def select(self, rows: Tensor) -> Self:
        (own := _copied(self.own)).reorder_cache(rows.flatten())
        return replace(self, own=own, mask=self.mask[rows.flatten()])

    def merged(self, rows: Tensor, other: Self) -> Self | None:
        """A copy in which these rows are those of `other`, as wide as its longest row."""
        if not self.can_merge:
            return None
        width = int(self.mask.sum(1).index_copy(0, rows, other.mask.sum(1)).max())

        def merge(own: Tensor, new: Tensor) -> Tensor:
            """Along the last axis but one, where negative padding crops."""
            own, new = (functional.pad(part, (0, 0, width - part.shape[-2], 0)) for part in (own, new))
            return own.index_copy(0, rows, new)

        merged = _copied(self.own)
        for layer, new in zip(merged.layers, other.own.layers, strict=True):
            layer.hold(merge(layer.keys, new.keys), merge(layer.values, new.values))
        return replace(self, own=merged, mask=merge(self.mask[..., None], other.mask[..., None])[..., 0])


def _copied(cache: Any) -> Any:
    """It shares the keys and values, which the caller then replaces."""
    halves = [getattr(cache, half, cache) for half in ("self_attention_cache", "cross_attention_cache")]
    layers = [layer for half in halves for layer in getattr(half, "layers", ())]
    shared = [getattr(layer, name, None) for layer in layers for name in ("keys", "values", "buffers")]
    return copy.deepcopy(cache, {id(part): part for part in shared})
