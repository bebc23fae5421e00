"""The distribution that a `WordLayer` predicts: p(word) = p(its tail's gate) * p(word | tail)."""

from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor, nn

from textgym.agents.policies.distributions import Distribution, draw, only
from textgym.agents.policies.layers.linear import WeightCache, chosen_log_probs, linear, log_softmax_at, small_linear
from textgym.agents.policies.layers.softmax_buffer import SoftmaxBuffer


class Bands(Protocol):
    head_size: int
    tails: list[tuple[int, int]]
    tables: nn.ParameterList
    biases: nn.ParameterList
    projections: nn.ParameterList

    def in_tails(self, ids: Tensor) -> list[tuple[int, Tensor, Tensor]]: ...


@dataclass(frozen=True, eq=False)
class AdaptiveSoftmax(Distribution):
    """On a CPU, a tail is worked out only for the rows that enter it. A GPU does all, and never waits for the host."""

    layer: Bands
    cache: WeightCache | None = None
    buffer: SoftmaxBuffer | None = None

    def logits(self) -> Tensor:
        """They are normalised."""
        tails = [self._logits_in(tail + 1).log_softmax(1) for tail in range(len(self.layer.tails))]
        words, *gates = self._logits_in(0).log_softmax(1).split([self.layer.head_size, *[1] * len(tails)], 1)
        return torch.cat([words, *(tail + gate for tail, gate in zip(tails, gates, strict=True))], 1)

    def log_probs(self) -> Tensor:
        return self.logits().float()

    def log_prob(self, actions: Tensor) -> Tensor:
        in_head, in_tails = actions.clone(), self.layer.in_tails(actions)
        for tail, rows, _ in in_tails:
            in_head[rows] = self.layer.head_size + tail
        log_probs = self._log_prob_in(0, in_head)
        for tail, rows, within in in_tails:
            log_probs = log_probs.index_add(0, rows, self._log_prob_in(tail + 1, within, rows))
        return log_probs

    def sample(self, generator: torch.Generator | None = None) -> Tensor:
        if not self.features.is_cpu:
            return super().sample(generator)
        ids = draw(self._softmax_in(0), generator)
        for tail, (start, _) in reversed([*enumerate(self.layer.tails)]):  # last first: no id drawn is a gate to come
            rows = (ids == self.layer.head_size + tail).nonzero().squeeze(1)
            if rows.numel():
                ids.index_copy_(0, rows, draw(self._softmax_in(tail + 1, rows), generator).add_(start))
        return ids

    def mode(self) -> Tensor:
        """Exact: a tail is entered wherever its gate beats the best word so far."""
        if not self.features.is_cpu:
            return super().mode()
        head = self._logits_in(0)
        best, ids = head[:, : self.layer.head_size].max(1)
        for tail, (start, _) in enumerate(self.layer.tails):
            gate = head[:, self.layer.head_size + tail]
            rows = (gate > best).nonzero().squeeze(1)
            if rows.numel():
                log_prob, within = self._logits_in(tail + 1, rows).log_softmax(1).max(1)
                logit = gate[rows] + log_prob
                ids[rows] = torch.where(logit > best[rows], start + within, ids[rows])
                best[rows] = torch.maximum(logit, best[rows])
        return ids

    def buffered(self, buffer: SoftmaxBuffer) -> Distribution:
        return replace(self, buffer=buffer)

    def _masked(self, allowed: Tensor) -> Distribution:
        kind = _Banned if allowed.dim() == 1 else _Masked
        return kind(self.features, self.layer, self.cache, self.buffer, attention=self.attention, allowed=allowed)

    def _logits_in(self, band: int, rows: Tensor | None = None) -> Tensor:
        """Band 0 is the head: the commonest words, and then each tail's gate."""
        return linear(self._inputs(band, rows), self.layer.tables[band], self.layer.biases[band], self.cache)

    def _softmax_in(self, band: int, rows: Tensor | None = None) -> Tensor:
        logits = self._logits_in(band, rows)
        return self.buffer.softmax(band, logits) if self.buffer else logits.softmax(1)

    def _log_prob_in(self, band: int, columns: Tensor, rows: Tensor | None = None) -> Tensor:
        probs = self.buffer.take(band) if self.buffer else None
        return chosen_log_probs(self._inputs(band, rows), self.layer.tables[band], self._bias(band), columns, probs)

    def _bias(self, band: int) -> Tensor:
        bias: Tensor = self.layer.biases[band]
        return bias

    def _inputs(self, band: int, rows: Tensor | None) -> Tensor:
        features = self.features if rows is None else self.features.index_select(0, rows)
        return small_linear(features, self.layer.projections[band - 1]) if band else features


@dataclass(frozen=True, eq=False, kw_only=True)
class _Banned(AdaptiveSoftmax):
    """For a mask that all rows share. A tail keeps its probability, so no row need work out every tail."""

    allowed: Tensor

    def logits(self) -> Tensor:
        return super().logits().masked_fill_(~self.allowed, -torch.inf)

    def _masked(self, allowed: Tensor) -> Distribution:
        return super()._masked(allowed & self.allowed)

    def _logits_in(self, band: int, rows: Tensor | None = None) -> Tensor:
        return super()._logits_in(band, rows) + self._barrier(band, rows)

    def _bias(self, band: int) -> Tensor:
        return super()._bias(band) + self._barrier(band, None)

    def _barrier(self, band: int, rows: Tensor | None) -> Tensor:
        """To add to the band's logits. It is finite, since a whole tail may be shut."""
        allowed = self.allowed if rows is None or self.allowed.dim() == 1 else self.allowed[rows]
        head, *tails = allowed.tensor_split([start for start, _ in self.layer.tails], -1)
        is_open = tails[band - 1] if band else torch.cat([head, *(tail.any(-1, keepdim=True) for tail in tails)], -1)
        return ~is_open * -1e30


class _Masked(_Banned):
    """For a mask on each row, which may leave few words. A gate keeps only the allowed share of its tail."""

    def _logits_in(self, band: int, rows: Tensor | None = None) -> Tensor:
        logits = super()._logits_in(band, rows)
        for tail, (start, stop) in enumerate(() if band else self.layer.tails):
            if not (allowed := self.allowed[:, start:stop]).all():
                within = AdaptiveSoftmax._logits_in(self, tail + 1).float().log_softmax(1)
                logits[:, self.layer.head_size + tail] += only(allowed, within).logsumexp(1)
        return logits

    def _log_prob_in(self, band: int, columns: Tensor, rows: Tensor | None = None) -> Tensor:
        return log_softmax_at(self._logits_in(band, rows), columns)
