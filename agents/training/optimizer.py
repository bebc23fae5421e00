"""Adam, with a rate for each kind of weight, and guards against numbers that it would never forget."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from textgym.agents import distributed
from textgym.agents.policies import Policy
from textgym.agents.training.config import TrainingConfig
from textgym.agents.training.guards import bound_gradients
from textgym.agents.training.schedules import value_at
from textgym.errors import InputError


class Optimizer(torch.optim.AdamW):
    def __init__(self, policy: Policy, heads: nn.Module, config: TrainingConfig) -> None:
        word_biases, others = policy.biases_and_others()
        if config.word_bias_lr is not None and not word_biases:
            warnings.warn("word_bias_lr does nothing, as this policy has no word biases. Set it to null.", stacklevel=3)
        groups: list[dict[str, Any]] = [
            {"params": [p for p in others if p.dim() > 1], "weight_decay": config.weight_decay},
            {"params": [p for p in others if p.dim() <= 1]},
            {"params": word_biases},
            {"params": list(heads.parameters()), "lr": config.head_lr},
        ]
        super().__init__(groups, config.lr, betas=(0.9, 0.99), weight_decay=0, fused=True)
        self._policy, self._heads, self._config = policy, heads, config

    def schedule(self, progress: float) -> None:
        """Set the rates for this share of the run. The heads' is constant."""
        config = self._config
        rates = config.lr, config.lr, config.lr if config.word_bias_lr is None else config.word_bias_lr
        for group, rate in zip(self.param_groups, rates, strict=False):
            group["lr"] = rate * value_at(config.lr_schedule, progress)

    def backward(self, losses: Mapping[str, Tensor], update: int) -> None:
        """Set the gradients to those of the losses' sum, averaged over the processes and bounded."""
        for name, loss in losses.items():
            if not math.isfinite(value := loss.item()):
                raise InputError(f"The {name} loss of update {update} is {value}. Lower lr, or the rewards' scale.")
        self.zero_grad()
        torch.stack([*losses.values()]).sum().backward()
        distributed.average_gradients([*self._policy.parameters(), *self._heads.parameters()])
        for module, clip in ((self._policy, self._config.clip), (self._heads, None)):
            bound_gradients(list(module.parameters()), self, clip, " and ".join(losses))
