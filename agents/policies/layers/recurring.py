"""Matrices that a decoder multiplies by at every step."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from textgym.agents.policies.layers.linear import FrozenLinear, product_type, weight_gradient

Product = Callable[[Tensor], Tensor]


def recurring(matrix: Tensor) -> Product:
    """The function `x @ matrix.T`, for one (O, I) matrix or for (B, O, I), a matrix for each prompt.

    Autograd would work out and add up a whole gradient of the matrix at every step. Here the steps only keep
    their inputs and errors, and one product at the end of the backward pass gives the sum.
    """
    forward = _product(matrix.detach())
    if not (torch.is_grad_enabled() and matrix.requires_grad):
        return forward
    backward = _product(matrix.detach().mT)
    uses: list[tuple[Tensor, Tensor]] = []
    after_every_use = _SumOfUses.apply(matrix, uses)
    return lambda inputs: _Use.apply(inputs, after_every_use, forward, backward, uses)


def _product(matrix: Tensor) -> Product:
    return FrozenLinear(matrix) if matrix.dim() == 2 else partial(_by_prompt, matrix.mT)


def _by_prompt(matrices: Tensor, inputs: Tensor) -> Tensor:
    """A prompt's adjacent rows share its matrix. The products are too thin to gain from a narrower type."""
    with torch.autocast(inputs.device.type, enabled=False):
        return torch.bmm(inputs.unflatten(0, (len(matrices), -1)), matrices).flatten(0, 1)


class _Use(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, link: Tensor, forward: Product, backward: Product, uses: Any) -> Tensor:
        ctx.save_for_backward(inputs)
        ctx.product, ctx.uses = backward, uses
        return forward(inputs)

    @staticmethod
    def backward(ctx: Any, errors: Tensor) -> tuple[Tensor | None, ...]:
        ctx.uses.append((ctx.saved_tensors[0].detach(), errors))
        return ctx.product(errors), errors.new_zeros(()), None, None, None


class _SumOfUses(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tensor, uses: Any) -> Tensor:
        ctx.uses, ctx.by_prompt, ctx.type = uses, matrix.dim() == 3, product_type(matrix)
        return matrix.new_zeros(())

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor, None]:
        inputs, errors = (torch.stack(parts, 1) for parts in zip(*ctx.uses, strict=True))  # (B, T, I), (B, T, O)
        ctx.uses.clear()
        if ctx.by_prompt:
            return errors.mT @ inputs, None
        return weight_gradient(errors.flatten(0, 1).to(ctx.type), inputs.flatten(0, 1)).to(inputs.dtype), None
