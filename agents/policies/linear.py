"""The matrix products that set the pace of training, and their gradients."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# On x86, oneDNN multiplies float32 matrices up to twice as fast as torch's default BLAS.
_USE_ONEDNN = torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`inputs @ weight.T + bias`, by the fastest routine that keeps any gradient asked for."""
    if (
        _USE_ONEDNN
        and inputs.is_cpu
        and inputs.dtype == torch.float32
        and not torch.is_grad_enabled()
        and not torch.is_autocast_enabled("cpu")
    ):
        product: Tensor = torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "")
        return product
    return functional.linear(inputs, weight, bias)


def chosen_log_probs(features: Tensor, weight: Tensor, bias: Tensor, chosen: Tensor) -> Tensor:
    """`log_softmax(features @ weight.T + bias)` at each row's chosen column: (N, H) to (N,)."""
    if not torch.is_grad_enabled():
        return _log_softmax(features, weight, bias).gather(1, chosen[:, None])[:, 0].to(weight.dtype)
    log_probs: Tensor = _ChosenLogProbs.apply(features, weight, bias, chosen)
    return log_probs


def _log_softmax(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    logits = linear(features, weight, bias)  # (N, V)
    return torch.log_softmax(logits, 1, out=logits)


class _ChosenLogProbs(torch.autograd.Function):
    """Holds one (N, V) matrix, reused in place, where plain autograd would allocate four."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, chosen: Tensor) -> Tensor:
        log_probs = _log_softmax(features, weight, bias)
        chosen_values = log_probs.gather(1, chosen[:, None])[:, 0].to(weight.dtype)
        error = log_probs.exp_()  # d(-log p(chosen)) / d logits = p - onehot(chosen)
        error[torch.arange(len(chosen), device=chosen.device), chosen] -= 1
        ctx.save_for_backward(features, weight, error)
        return chosen_values

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        features, weight, error = ctx.saved_tensors
        factor = -upstream[:, None]  # applied on the narrow side of each product
        scaled = torch.cat([features * factor, factor], 1).to(error.dtype)  # (N, H + 1)
        by_column = linear(scaled.T, error.T).to(weight.dtype)  # (H + 1, V)
        by_row = linear(error, weight.T.to(error.dtype)) * factor  # (N, H)
        return by_row.to(features.dtype), by_column[:-1].T, by_column[-1], None
