"""What a nat of KL costs."""

import math
from dataclasses import dataclass

import numpy as np

from textgym.agents import distributed

_RATE = 0.02  # the cost's relative change in an update, when the KL is twice its target


@dataclass
class KLController:
    """With a target, it raises the cost while the KL is above that, and lowers it while below (Ziegler et al. 2019)."""

    cost: float
    target: float | None

    def update(self, kl: float | None) -> None:
        if self.target and kl is not None:
            error = np.mean(distributed.gathered(kl)) / self.target - 1
            self.cost *= math.exp(_RATE * np.clip(error, -1, 1))
