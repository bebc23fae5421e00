"""Temperature, top-k and top-p: for sampling, and again when the samples are scored."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from textgym.agents.generation.decoding import Decoding
from textgym.agents.policies import Categorical, Distribution, Padded
from textgym.agents.policies.distributions import draw
from textgym.agents.policies.rows import Rows


def reshaped(log_probs: Tensor, decoding: Decoding) -> Tensor:
    """Logits after the temperature, then top-k, then top-p."""
    logits = (log_probs - log_probs.amax(1, keepdim=True)) / max(decoding.temperature, 1e-30)
    if decoding.top_k is None and decoding.top_p is None:
        return logits
    if decoding.top_k is None and logits.is_cpu:  # NumPy sorts values alone ten times as fast as torch finds ranks
        best = torch.from_numpy(np.sort(logits.float().numpy(force=True))).flip(1)
        last = (best.softmax(1).cumsum(1)[:, :-1] < (decoding.top_p or 1)).sum(1, keepdim=True)
        return logits.masked_fill(logits < best.gather(1, last), -torch.inf)
    best, ids = logits.topk(min(decoding.top_k or logits.shape[1], logits.shape[1]))
    if decoding.top_p is not None:
        probs = best.softmax(1)
        best = best.masked_fill(probs.cumsum(1) - probs >= decoding.top_p, -torch.inf)
    return torch.full_like(logits, -torch.inf).scatter_(1, ids, best)


@dataclass(frozen=True, eq=False)
class Reshaping(Rows):
    """How some episodes were sampled. What top-k and top-p kept is recorded, since other weights would keep others."""

    decoding: Decoding
    kept: Tensor | None = None  # (B, T, V / 8), as bits

    @staticmethod
    def of(decoding: Decoding, rows: int, steps: int, actions: int) -> Reshaping:
        """With room for what `choose` records."""
        if decoding.top_k is None and decoding.top_p is None:
            return Reshaping(decoding)
        return Reshaping(decoding, torch.from_numpy(np.zeros((rows, steps, -(-actions // 8)), np.uint8)))

    def choose(self, distribution: Distribution, rows: Tensor, step: int) -> Tensor:
        logits = reshaped(distribution.log_probs(), self.decoding)
        if self.kept is not None:
            self.kept.numpy()[rows.numpy(force=True), step] = np.packbits(logits.isfinite().numpy(force=True), 1)
        return draw(logits.softmax(1), None)

    def select(self, rows: Tensor) -> Reshaping:
        return super().select(rows.cpu())

    def tempered(self, distribution: Distribution) -> Distribution:
        if self.decoding.temperature == 1:
            return distribution
        return Categorical(distribution.features, distribution.logits().float() / self.decoding.temperature)

    def truncated(self, tempered: Distribution, actions: Padded) -> Distribution:
        """From the distributions before these episodes' N actions."""
        if self.kept is None:
            return tempered
        logits, bits = tempered.logits(), self.kept[:, : actions.ids.shape[1]][actions.mask.cpu()].numpy()
        kept = torch.from_numpy(np.unpackbits(bits, 1, logits.shape[1]).view(bool))
        return Categorical(tempered.features, logits).masked(kept.to(logits.device))
