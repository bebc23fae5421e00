"""The softmaxes that a rollout sampled from, kept so that scoring it need not work them out again."""

import torch
from torch import Tensor

from textgym.agents.policies.layers.linear import rounded_up


class SoftmaxBuffer:
    """For each band of the softmax, a row for each draw from it, in order. Its memory serves rollout after rollout."""

    def __init__(self) -> None:
        self._buffers: dict[int, Tensor] = {}
        self._counts: dict[int, int] = {}

    def clear(self) -> None:
        self._counts.clear()

    def is_empty(self) -> bool:
        return not self._counts

    def softmax(self, band: int, logits: Tensor) -> Tensor:
        start = self._counts.get(band, 0)
        stop = self._counts[band] = start + len(logits)
        buffer = self._buffers.get(band, logits[:0])
        if len(buffer) < rounded_up(stop):
            with torch.inference_mode(False):  # autograd will hold on to it
                self._buffers[band] = torch.zeros(rounded_up(stop + stop // 2), logits.shape[1])
            self._buffers[band][:start] = buffer[:start]
        return torch.softmax(logits.float(), 1, out=self._buffers[band][start:stop])

    def take(self, band: int) -> Tensor | None:
        """A band's rows, padded as `chosen_log_probs` pads. The caller may overwrite them."""
        return self._buffers[band][: rounded_up(self._counts.pop(band))] if band in self._counts else None
