"""The policy that maximises reward - beta * KL is the prior reweighted by exp(reward / beta).

Rewards are (P, N): N samples of the prior for each of P prompts. A prompt's weights sum to 1, or else they would
also choose among prompts, which no policy can.
"""

from typing import NamedTuple

import numpy as np

from textgym.compiled import Array


class Reweighted(NamedTuple):
    beta: float
    weights: Array  # (P, N)
    kl: float
    reward: float
    effective_samples: float
    """The prompts' 1 / sum of squared weights, as a harmonic mean in which each counts by its KL."""


def reweight(rewards: Array, beta: float) -> Reweighted:
    logits = (rewards - rewards.max(1, keepdims=True)) / beta
    weights = np.exp(np.maximum(logits, -700, out=logits))
    totals = weights.sum(1)
    weights /= totals[:, None]
    kl = np.maximum(np.vecdot(weights, logits) - np.log(totals / rewards.shape[1]), 0)
    effective = kl.sum() / (kl @ np.vecdot(weights, weights)) if kl.any() else 0  # equal rewards tell nothing
    mean = np.vecdot(weights, rewards).mean()
    return Reweighted(beta, weights, float(kl.mean()), float(mean), float(effective))


def beta_range(rewards: Array) -> tuple[float, float]:
    """From where only the best samples count, to where the prior is all but unchanged."""
    spread = float(rewards.std(1).mean()) or 1.0
    return spread / 1000, spread * 20


def reweight_to(rewards: Array, kl: float) -> Reweighted:
    """At this KL, or at the largest that the rewards can lead to."""
    from scipy.optimize import brentq

    def excess(log_beta: float) -> float:
        return reweight(rewards, np.exp(log_beta)).kl - kl

    low, high = np.log(beta_range(rewards)) + np.array([-5, 15])
    return reweight(rewards, float(np.exp(low if excess(low) <= 0 else brentq(excess, low, high, xtol=1e-8))))
