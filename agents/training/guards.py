"""Keep huge and non-finite numbers from the weights and from Adam's moments, where one would stay for good."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from textgym.agents.generation.episodes import Episodes
from textgym.errors import InputError

MAX_REWARD = 1e7  # float32 keeps 7 digits, so beside this an ordinary reward is lost
_MAX_GRADIENT = 1e15  # Adam keeps its square in float32
_SPIKE_FLOOR, _SPIKE_RATIO = 1e3, 10  # a norm above the first, and this many times the usual one, is a spike


def check_rewards(terms: Mapping[str, Any], paid: Any) -> None:
    """`paid` holds the rewards to learn from, and `terms` each term's share of them."""
    if (largest := float(abs(paid).max())) <= MAX_REWARD:
        return
    sizes = {key: np.abs(shares).max() for key, shares in terms.items() if not key.startswith("_")}
    names = [key for key in sizes if not sizes[key] <= MAX_REWARD] or list(sizes)
    raise InputError(
        f"The reward {' or '.join(map(repr, names))} paid {largest:.3g} in size, and training takes up to "
        f"{MAX_REWARD:g}. Bound it, or scale it down with its weight."
    )


def checked(episodes: Episodes) -> Episodes:
    check_rewards(episodes.terms, episodes.rewards)
    return episodes


def bound_gradients(
    weights: Sequence[nn.Parameter], optimizer: torch.optim.Optimizer, clip: float | None, source: str
) -> None:
    """Clip to `clip`, and cut down a spike, after which Adam's steps would be tiny for thousands of updates."""
    norm = nn.utils.get_total_norm([weight.grad for weight in weights if weight.grad is not None])
    if not (size := norm.item()) <= _MAX_GRADIENT:
        raise InputError(f"The gradient of {source} has the norm {size:.3g}. Lower lr, or the rewards' scale.")
    most = clip or math.inf
    if min(size, most) > _SPIKE_FLOOR and min(size, most) > (bound := _SPIKE_RATIO * _usual_norm(weights, optimizer)):
        warnings.warn(f"A gradient of {source} was far above the usual, and was scaled down.", stacklevel=2)
        most = max(bound, 1)
    if most < math.inf:
        nn.utils.clip_grads_with_norm_(weights, most, norm)


def _usual_norm(weights: Sequence[nn.Parameter], optimizer: torch.optim.Optimizer) -> float:
    """The root of Adam's second moments' sum; infinite before its first step."""
    decay = optimizer.defaults["betas"][1]
    states = [optimizer.state[weight] for weight in weights if weight in optimizer.state]
    squares = [state["exp_avg_sq"].sum().item() / (1 - decay ** state["step"].item()) for state in states]
    return math.sqrt(sum(squares)) if states else math.inf


def check_finite(tensors: Mapping[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        if tensor.is_floating_point() and tensor.numel() and not all(map(math.isfinite, tensor.aminmax())):
            raise InputError(f"Training diverged: {name} is not finite, so nothing was saved. Lower lr.")
