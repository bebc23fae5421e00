"""Batches whose rows can be picked, replaced and joined, whatever they hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True, eq=False)
class Rows:
    """Fields that are tensors, `Rows` or tuples of them have a row for each text. All rows share any other field."""

    def select(self, rows: Tensor) -> Self:
        """A copy with these rows. They may be (P, W): W beams for each of P prompts."""
        flat = rows.flatten()
        return self._map(lambda part: part.select(rows) if isinstance(part, Rows) else part.index_select(0, flat))

    def assign(self, rows: Tensor, other: Self) -> Self:
        """A copy in which these rows are those of `other`. The narrower of two tensors is padded with zeros."""

        def assigned(own: Any, new: Any) -> Any:
            if isinstance(own, Rows):
                return own.assign(rows, new)
            return _widened(own, new).index_copy(0, rows, _widened(new, own))

        return self._map(assigned, other)

    def join(self, others: Sequence[Self]) -> Self:
        """These rows, and then each other batch's."""
        return self._map(lambda own, *new: own.join(new) if isinstance(own, Rows) else torch.cat([own, *new]), *others)

    def _map(self, change: Callable[..., Any], *others: Self) -> Self:
        def changed(own: Any, *theirs: Any) -> Any:
            if isinstance(own, tuple):
                return tuple(map(changed, own, *theirs, strict=True))
            return change(own, *theirs) if isinstance(own, Tensor | Rows) else own

        batches = self, *others
        fields = {name: changed(*(getattr(batch, name) for batch in batches)) for name in self.__dataclass_fields__}
        return replace(self, **fields)


def _widened(tensor: Tensor, other: Tensor) -> Tensor:
    """Along the second axis."""
    if tensor.dim() < 2 or tensor.shape[1] >= other.shape[1]:
        return tensor
    return functional.pad(tensor, (0, 0) * (tensor.dim() - 2) + (0, other.shape[1] - tensor.shape[1]))
