"""The distribution that a `WordLayer` predicts: p(word) = p(its tail's gate) * p(word | tail)."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from textgym.agents.policies.distributions import Distribution, draw, only
from textgym.agents.policies.layers.linear import WeightCache, log_softmax_at


class Bands(Protocol):
    head_size: int
    tails: list[tuple[int, int]]

    def band_logits(self, band: int, features: Tensor, cache: WeightCache | None) -> Tensor: ...

    def in_tails(self, ids: Tensor) -> list[tuple[int, Tensor, Tensor]]: ...


@dataclass(frozen=True, eq=False)
class AdaptiveSoftmax(Distribution):
    """On a CPU, a tail is worked out only for the rows that enter it. A GPU does all, and never waits for the host."""

    layer: Bands
    cache: WeightCache | None = None

    def logits(self) -> Tensor:
        tails = [self._tail(tail) for tail in range(len(self.layer.tails))]
        words, *gates = self._head().split([self.layer.head_size, *[1] * len(tails)], 1)
        return torch.cat([words, *(tail.log_softmax(1) + gate for tail, gate in zip(tails, gates, strict=True))], 1)

    def log_prob(self, actions: Tensor) -> Tensor:
        in_head, in_tails = actions.clone(), self.layer.in_tails(actions)
        for tail, rows, _ in in_tails:
            in_head[rows] = self.layer.head_size + tail
        log_probs = log_softmax_at(self._head(), in_head)
        for tail, rows, within in in_tails:
            log_probs = log_probs.index_add(0, rows, log_softmax_at(self._tail(tail, rows), within))
        return log_probs

    def sample(self, generator: torch.Generator | None = None) -> Tensor:
        if not self.features.is_cpu:
            return super().sample(generator)
        ids = draw(self._head().softmax(1), generator)
        for tail, (start, _) in reversed([*enumerate(self.layer.tails)]):  # last first: no id drawn is a gate to come
            rows = (ids == self.layer.head_size + tail).nonzero().squeeze(1)
            if rows.numel():
                ids.index_copy_(0, rows, draw(self._tail(tail, rows).softmax(1), generator).add_(start))
        return ids

    def mode(self) -> Tensor:
        """Exact: a tail is entered wherever its gate beats the best word so far."""
        if not self.features.is_cpu:
            return super().mode()
        head = self._head()
        best, ids = head[:, : self.layer.head_size].max(1)
        for tail, (start, _) in enumerate(self.layer.tails):
            gate = head[:, self.layer.head_size + tail]
            rows = (gate > best).nonzero().squeeze(1)
            if rows.numel():
                log_prob, within = self._tail(tail, rows).log_softmax(1).max(1)
                logit = gate[rows] + log_prob
                ids[rows] = torch.where(logit > best[rows], start + within, ids[rows])
                best[rows] = torch.maximum(logit, best[rows])
        return ids

    def _masked(self, allowed: Tensor) -> Distribution:
        kind = _Banned if allowed.dim() == 1 else _Masked
        return kind(self.features, self.layer, self.cache, attention=self.attention, allowed=allowed)

    def _head(self) -> Tensor:
        """The logits of the first band's words, and then of each tail's gate."""
        return self.layer.band_logits(0, self.features, self.cache)

    def _tail(self, tail: int, rows: Tensor | None = None) -> Tensor:
        features = self.features if rows is None else self.features.index_select(0, rows)
        return self.layer.band_logits(tail + 1, features, self.cache)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Banned(AdaptiveSoftmax):
    """For a mask that all rows share. A tail keeps its probability, so no row need work out every tail."""

    allowed: Tensor

    def logits(self) -> Tensor:
        return super().logits().masked_fill_(~self.allowed, -torch.inf)

    def _masked(self, allowed: Tensor) -> Distribution:
        return super()._masked(allowed & self.allowed)

    def _head(self) -> Tensor:
        gates = [self.allowed[..., start:stop].any(-1, keepdim=True) for start, stop in self.layer.tails]
        is_open = torch.cat([self.allowed[..., : self.layer.head_size], *gates], -1)
        return super()._head().masked_fill_(~is_open, -torch.inf)

    def _tail(self, tail: int, rows: Tensor | None = None) -> Tensor:
        allowed = self.allowed if rows is None or self.allowed.dim() == 1 else self.allowed[rows]
        start, stop = self.layer.tails[tail]
        return super()._tail(tail, rows).masked_fill_(~allowed[..., start:stop], -1e30)  # all of it may be shut


class _Masked(_Banned):
    """For a mask on each row, which may leave few words. A gate keeps only the allowed share of its tail."""

    def _head(self) -> Tensor:
        head, plain = super()._head(), AdaptiveSoftmax(self.features, self.layer, self.cache)
        for tail, (start, stop) in enumerate(self.layer.tails):
            if not (allowed := self.allowed[:, start:stop]).all():
                head[:, self.layer.head_size + tail] += only(allowed, plain._tail(tail).log_softmax(1)).logsumexp(1)
        return head
