"""A layer of a key-value cache that writes each new token into room kept for it. That of transformers copies all."""

from typing import Any

from torch import Tensor
from torch.nn import functional
from transformers.cache_utils import DynamicLayer


class GrowingLayer(DynamicLayer):  # type: ignore[misc]
    """`keys` and `values`, (B, heads, L, width), are the filled parts of its `buffers`."""

    @classmethod
    def replacing(cls, layer: Any) -> Any:
        """A layer of any other kind stays."""
        if type(layer) is not DynamicLayer or not layer.get_seq_length():
            return layer
        growing = cls()
        growing.__dict__ |= vars(layer)
        growing.hold(layer.keys, layer.values)
        return growing

    def hold(self, keys: Tensor, values: Tensor, length: int | None = None) -> None:
        self.buffers = keys, values
        self.keys, self.values = keys[:, :, :length], values[:, :, :length]

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        start = self.keys.shape[2]
        stop, (keys, values) = start + key_states.shape[2], self.buffers
        if stop > keys.shape[2]:
            keys, values = (functional.pad(full, (0, 0, 0, stop - start + 8 + stop // 4)) for full in self.buffers)
        keys[:, :, start:stop], values[:, :, start:stop] = key_states, value_states
        self.hold(keys, values, stop)
        return self.keys, self.values

    def reorder_cache(self, beam_idx: Tensor) -> None:
        keys, values = (buffer.index_select(0, beam_idx) for buffer in self.buffers)
        self.hold(keys, values, self.keys.shape[2])
