"""The matrix products that set the pace of training, and their gradients."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# On x86, oneDNN multiplies float32 matrices up to twice as fast as torch's default BLAS.
_USE_ONEDNN = torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
_CACHED_ROWS = 16
_SMALL = 64  # rows: up to here, every size is used as it is


def rounded_up(rows: int) -> int:
    """The next size with at most 4 significant bits.

    oneDNN compiles a routine for each shape that it meets, which takes longer than a few rows of padding.
    """
    step = 1 << max(0, rows.bit_length() - 4)
    return -(-rows // step) * step


class WeightCache(dict[Hashable, Any]):
    """What is worked out from weights, such as their layout for a product. It is good until they change."""

    def made[Value](self, key: Hashable, make: Callable[[], Value]) -> Value:
        if key not in self:
            self[key] = make()
        value: Value = self[key]
        return value


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, cache: WeightCache | None = None) -> Tensor:
    """`inputs @ weight.T + bias` by the fastest routine. With a cache and no gradient, the weight is laid out once."""
    if cache is not None and not torch.is_grad_enabled():
        return cache.made(id(weight), lambda: FrozenLinear(weight, bias))(inputs)
    if not _USE_ONEDNN or not inputs.is_cpu or inputs.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
        return functional.linear(inputs, weight, bias)
    if not torch.is_grad_enabled() and inputs.dim() == 2:
        return _onednn_linear(inputs, weight, bias)
    product: Tensor = _OneDnnLinear.apply(inputs.reshape(-1, inputs.shape[-1]), weight, bias)
    return product.view(*inputs.shape[:-1], len(weight))


def weight_gradient(errors: Tensor, inputs: Tensor) -> Tensor:
    """`errors.T @ inputs`, in the errors' type: (N, O) and (N, I) to (O, I)."""
    inputs = inputs.to(errors.dtype)
    if errors.dtype != torch.float32 or inputs.shape[1] >= errors.shape[1]:
        return linear(errors.T, inputs.T)
    return linear(inputs.T, errors.T).T  # oneDNN copies only the first factor, so let that be the narrow one


def small_linear(inputs: Tensor, weight: Tensor) -> Tensor:
    """For a few rows, whose number varies: a narrower type would save less than compiling for each shape costs."""
    if not torch.is_autocast_enabled("cpu"):
        return functional.linear(inputs, weight)
    with torch.autocast("cpu", enabled=False):
        return functional.linear(inputs.to(weight.dtype), weight)


class Linear(nn.Linear):
    def forward(self, input: Tensor, cache: WeightCache | None = None) -> Tensor:
        """In the weight's type, whatever the product's."""
        return linear(input, self.weight, self.bias, cache).to(self.weight.dtype)


class FastProducts(TorchFunctionMode):
    """Within this, the linear layers of others' models multiply as `linear` does."""

    def __init__(self, cache: WeightCache | None = None) -> None:
        super().__init__()
        self._cache = cache

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.linear and not kwargs:
            return self._product(args[1], *args)
        if func is torch.addmm and not kwargs and args[0].dim() == 1:  # GPT-2's layers
            return self._product(args[2], args[1], args[2].T, args[0])
        if func is functional.scaled_dot_product_attention and args and args[0].is_cpu and args[0].shape[-2] == 1:
            with torch.autocast("cpu", enabled=False):  # for one query, narrowing the cache costs more than it saves
                return func(*(part.float() for part in args[:3]), *args[3:], **(kwargs or {}))
        return func(*args, **(kwargs or {}))

    def _product(self, stored: Tensor, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if self._cache is None or not isinstance(stored, nn.Parameter):
            return linear(inputs, weight, bias)
        product = self._cache.made(id(stored), lambda: FrozenLinear(weight, bias))
        return torch.unflatten(product(inputs.flatten(0, -2)), 0, inputs.shape[:-1])


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return _onednn_linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, errors: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), (of_inputs, of_weight, of_bias) = ctx.saved_tensors, ctx.needs_input_grad
        by_row = _onednn_linear(errors, weight.T, None) if of_inputs else None
        by_weight = weight_gradient(errors, inputs) if of_weight else None
        return by_row, by_weight, errors.sum(0) if of_bias else None


class FrozenLinear:
    """A product with weights that stay the same for many calls, and so are laid out for it once."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self._result_type, self._type = weight.dtype, product_type(weight)
        self._weight = weight.detach().to(self._type).contiguous()
        self._bias = None if bias is None else bias.detach().to(self._type)
        self._product: Callable[[Tensor, Tensor, Tensor | None], Tensor] = functional.linear
        fast_types = (torch.float32, torch.bfloat16) if has_bfloat16(weight.device) else (torch.float32,)
        if _USE_ONEDNN and weight.is_cpu and self._type in fast_types:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, _SMALL // 2)
            self._product = _onednn_linear

    def __call__(self, inputs: Tensor) -> Tensor:
        if inputs.dtype == self._type == self._result_type:
            return self._product(inputs, self._weight, self._bias)
        return self._product(inputs.to(self._type), self._weight, self._bias).to(self._result_type)


def product_type(weight: Tensor) -> torch.dtype:
    """That in which products with it are worked out here."""
    device = weight.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself."""
    if device.type != "cuda":
        return bool(torch.cpu._is_avx512_bf16_supported())
    with torch.cuda.device(device.index or -1):  # -1 keeps the current one
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))


def lstm_precision() -> torch.autocast:
    """For nn.LSTM, which fails in bfloat16 on a CPU that lacks it."""
    return torch.autocast("cpu", enabled=torch.is_autocast_enabled("cpu") and has_bfloat16(torch.device("cpu")))


def _onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    rows = inputs.shape[0]
    if not (weight.is_mkldnn or weight.is_contiguous() or weight.T.is_contiguous()):
        weight = weight.contiguous()  # oneDNN is a hundred times slower on a slice
    padded = with_rows(inputs, rounded_up(rows)) if rows > _SMALL else inputs
    product: Tensor = torch.ops.mkldnn._linear_pointwise.default(padded, weight, bias, "none", [], "")
    return product if padded is inputs else product[:rows]


def with_rows(tensor: Tensor, rows: int) -> Tensor:
    missing = rows - tensor.shape[0]
    return torch.cat([tensor, tensor.new_zeros(missing, *tensor.shape[1:])]) if missing else tensor


def chosen_log_probs(
    features: Tensor, weight: Tensor, bias: Tensor, chosen: Tensor, probs: Tensor | None = None
) -> Tensor:
    """`log_softmax(features @ weight.T + bias)` at each row's chosen column: (N, H) to (N,).

    `probs` is that softmax, if it is already known; it is overwritten.
    """
    rows = rounded_up(len(chosen))  # the backward pass sums over them, so they are padded for it too
    log_probs: Tensor = _ChosenLogProbs.apply(with_rows(features, rows), weight, bias, with_rows(chosen, rows), probs)
    return log_probs[: len(chosen)]


class _ChosenLogProbs(torch.autograd.Function):
    """Holds one (N, V) matrix, reused in place, where plain autograd would allocate four."""

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, chosen: Tensor, probs: Tensor | None
    ) -> Tensor:
        if probs is None:
            probs = linear(features, weight, bias)  # (N, V)
            torch.softmax(probs, 1, out=probs)
        # Only a probability below 1e-38 is rounded up; its gradient is still exact.
        chosen_values = probs.gather(1, chosen[:, None])[:, 0].to(weight.dtype).clamp_min_(1e-38).log_()
        error = probs  # d(-log p(chosen)) / d logits = p - onehot(chosen)
        error[torch.arange(len(chosen), device=chosen.device), chosen] -= 1
        ctx.save_for_backward(features, weight, error.to(product_type(weight)))
        return chosen_values

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        features, weight, error = ctx.saved_tensors
        factor = -upstream[:, None]  # applied on the narrow side of each product
        by_column = weight_gradient(error, torch.cat([features * factor, factor], 1)).to(weight.dtype)  # (V, H + 1)
        by_row = linear(error, weight.T.to(error.dtype)) * factor  # (N, H)
        return by_row.to(features.dtype), by_column[:, :-1], by_column[:, -1], None, None


def log_softmax_at(logits: Tensor, chosen: Tensor) -> Tensor:
    """`log_softmax(logits)` in float32 at each row's chosen column: (N, V) to (N,)."""
    log_probs: Tensor = _LogSoftmaxAt.apply(logits, chosen)
    return log_probs


class _LogSoftmaxAt(torch.autograd.Function):
    """A few rows at a time, which stay in the cache; plain autograd would allocate five (N, V) matrices."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, chosen: Tensor) -> Tensor:
        ctx.save_for_backward(logits, chosen)
        ctx.rows = _CACHED_ROWS if logits.is_cpu else len(logits)
        parts = zip(logits.split(ctx.rows), chosen[:, None].split(ctx.rows), strict=True)
        return torch.cat([part.float().log_softmax(1).gather(1, columns)[:, 0] for part, columns in parts])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        logits, chosen = ctx.saved_tensors
        errors = torch.empty_like(logits)
        parts = (each.split(ctx.rows) for each in (errors, logits, chosen[:, None], upstream[:, None]))
        for error, part, columns, factor in zip(*parts, strict=True):
            error.copy_(part.float().softmax(1).mul_(-factor).scatter_add_(1, columns, factor))
        return errors, None
