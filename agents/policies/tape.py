"""The distributions that words were drawn from, kept so that the backward pass need not work them out again."""

import torch
from torch import Tensor

from textgym.agents.policies.layers.linear import rounded_up


class Tape:
    """For each band of the softmax, a row for each draw from it, in the order of drawing.

    Its memory is reused from one rollout to the next, which spares the cost of touching fresh pages.
    """

    def __init__(self) -> None:
        self._buffers: dict[int, Tensor] = {}
        self._counts: dict[int, int] = {}
        self.trace: object = None
        """Whatever else a policy keeps of the rollout."""

    def __bool__(self) -> bool:
        """Whether any draw is on it."""
        return bool(self._counts)

    def rewind(self) -> None:
        self._counts.clear()
        self.trace = None

    def softmax(self, band: int, logits: Tensor) -> Tensor:
        """The logits' distributions, which are also kept."""
        start = self._counts.get(band, 0)
        stop = self._counts[band] = start + logits.shape[0]
        buffer = self._buffers.get(band)
        if buffer is None or buffer.shape[0] < rounded_up(stop):
            with torch.inference_mode(False):  # autograd will hold on to it
                grown = torch.zeros(rounded_up(stop + stop // 2), logits.shape[1], device=logits.device)
            if buffer is not None:
                grown[:start] = buffer[:start]
            buffer = self._buffers[band] = grown
        return torch.softmax(logits, 1, out=buffer[start:stop])

    def take(self, band: int) -> Tensor:
        """A band's rows, padded as `chosen_log_probs` pads. The caller may overwrite them."""
        return self._buffers[band][: rounded_up(self._counts.pop(band))]
