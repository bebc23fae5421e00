"""An LSTM's activations, kept from a rollout so that learning from it needs only the backward pass."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from textgym.agents.policies.layers.linear import (
    FrozenLinear,
    linear,
    product_type,
    rounded_up,
    weight_gradient,
    with_rows,
)
from textgym.compiled import Array, kernel
from textgym.text.ragged import offsets_of


class Activations(NamedTuple):
    """Of one layer as its rows read a word."""

    inputs: Tensor  # (B, 2H): from below, and the last hidden state
    gates: Tensor  # (B, 4H), after the sigmoid; the candidate is 2 * its gate - 1
    last_cell: Tensor
    squashed: Tensor  # tanh(cell)


@dataclass
class LstmTrace:
    """A node is one row reading one word. Nodes are numbered in the order of reading."""

    ids: list[Tensor] = field(default_factory=list)
    parents: list[Tensor] = field(default_factory=list)
    """Each node's last one in its row, or -1."""
    steps: list[list[Activations]] = field(default_factory=list)
    """For each step, each layer's, bottom first."""
    outputs: list[Tensor] = field(default_factory=list)
    drawn_at: list[Tensor] = field(default_factory=list)
    """The nodes from whose outputs words were drawn."""
    count: int = 0

    def add(self, ids: Tensor, parents: Tensor, layers: list[Activations], outputs: Tensor) -> Tensor:
        """The new nodes' numbers."""
        self.ids.append(ids)
        self.parents.append(parents)
        self.steps.append(layers)
        self.outputs.append(outputs)
        self.count += len(ids)
        return torch.arange(self.count - len(ids), self.count)

    def features(self, vectors: Tensor, weights: Sequence[Tensor]) -> Tensor:
        """Every node's output, with gradients to the `ids`' vectors and to the weights in nn.LSTM's order."""
        features: Tensor = _Backpropagated.apply(self, vectors, *weights)
        return features


class _Backpropagated(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu")  # type: ignore[untyped-decorator]
    def forward(ctx: Any, trace: LstmTrace, vectors: Tensor, *weights: Tensor) -> Tensor:
        ctx.trace = trace
        ctx.save_for_backward(*weights)
        return torch.cat(trace.outputs)

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")  # type: ignore[untyped-decorator]
    def backward(ctx: Any, errors: Tensor) -> tuple[Tensor | None, ...]:
        trace, weights = ctx.trace, ctx.saved_tensors
        gradients: tuple[Tensor, ...] = ()
        for layer in reversed(range(len(weights) // 4)):
            from_below, recurrent = weights[4 * layer : 4 * layer + 2]
            steps = [step[layer] for step in trace.steps]
            of_gates = _through_time(steps, trace.parents, errors, FrozenLinear(recurrent.T))  # (nodes, 4H), padded
            of_biases, inputs = of_gates.sum(0), with_rows(torch.cat([step.inputs for step in steps]), len(of_gates))
            of_gates = of_gates.to(product_type(of_gates))
            of_weights = weight_gradient(of_gates, inputs).float()
            gradients = (*of_weights.chunk(2, 1), of_biases, of_biases.clone(), *gradients)
            errors = linear(of_gates, from_below.T)[: trace.count].float()
        return None, errors, *gradients


def _through_time(steps: list[Activations], parents: list[Tensor], errors: Tensor, to_hidden: FrozenLinear) -> Tensor:
    """From the errors at a layer's outputs to those at its gates. The last row gathers what first words pass back."""
    nodes, width = errors.shape
    of_hidden, of_cell = with_rows(errors, nodes + 1).numpy(), torch.zeros(nodes + 1, width).numpy()
    of_gates = torch.empty(rounded_up(nodes), 4 * width)
    of_gates[nodes:] = 0
    spans = pairwise(offsets_of([len(rows) for rows in parents]).tolist())
    for step, rows, (start, stop) in reversed(list(zip(steps, parents, spans, strict=True))):
        own = of_gates[start:stop]
        gates, last_cell, squashed, parent_rows = (part.numpy() for part in (*step[1:], rows))
        _cell_errors(gates, last_cell, squashed, parent_rows, own.numpy(), start, of_hidden, of_cell)
        _add_rows(of_hidden, parent_rows, to_hidden(own).numpy())
    return of_gates


@kernel
def _cell_errors(
    gates: Array,
    last_cell: Array,
    squashed: Array,
    parents: Array,
    of_gates: Array,
    start: int,
    of_hidden: Array,
    of_cell: Array,
) -> None:
    width, one = last_cell.shape[1], gates.dtype.type(1)
    for row, parent in enumerate(parents):
        admit, keep, candidate, reveal = gates[row].reshape(4, width)
        of_admit, of_keep, of_candidate, of_reveal = of_gates[row].reshape(4, width)
        hidden, cell, tanh, last, passed = (
            of_hidden[start + row],
            of_cell[start + row],
            squashed[row],
            last_cell[row],
            of_cell[parent],
        )
        # Short loops over few arrays, which the compiler vectorises.
        for at in range(width):
            cell[at] += hidden[at] * reveal[at] * (one - tanh[at] * tanh[at])
        for at in range(width):
            of_reveal[at] = hidden[at] * tanh[at] * reveal[at] * (one - reveal[at])
        for at in range(width):
            new = candidate[at] + candidate[at] - one
            of_admit[at] = cell[at] * new * admit[at] * (one - admit[at])
            of_candidate[at] = cell[at] * admit[at] * (one - new * new)
        for at in range(width):
            passed[at] = cell[at] * keep[at]
            of_keep[at] = passed[at] * last[at] * (one - keep[at])


@kernel
def _add_rows(totals: Array, rows: Array, more: Array) -> None:
    for index, row in enumerate(rows):
        total, added = totals[row], more[index]
        for at in range(len(total)):
            total[at] += added[at]
