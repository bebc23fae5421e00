"""What training on a reward would lead to, from the pool alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from textgym.compiled import Array
from textgym.lab.pool import Pool, summary
from textgym.lab.reweighting import Reweighted, beta_range, reweight, reweight_to
from textgym.rewards import Reward

FEWEST_EFFECTIVE_SAMPLES = 10
_USUAL_KL, _FRONTIER_POINTS = 2.0, 32


class Point(NamedTuple):
    beta: float
    kl: float
    reward: float


class Favoured(NamedTuple):
    prompt: str
    text: str
    reward: float
    lift: float
    """How many times likelier than under the prior."""


@dataclass(frozen=True)
class Preview:
    """`kl` and `after` are None where too few samples carry the weight to tell."""

    beta: float
    kl: float | None
    effective_samples: float
    before: dict[str, float]
    after: dict[str, float] | None
    favoured: list[Favoured]
    """For each prompt, one draw from the reweighted samples."""
    frontier: list[Point]
    """From near the prior outwards, as far as the pool can tell."""
    stand_in_references: bool

    def __str__(self) -> str:
        if not self.effective_samples:
            return "All samples of a prompt earn the same, so the pool cannot tell what the reward would teach."
        if self.after is None:
            return (
                f"Too few samples to tell at beta={self.beta:.3g}: {self.effective_samples:.1f} a prompt carry the "
                f"weight, and {FEWEST_EFFECTIVE_SAMPLES} are needed. Raise beta, or the lab's samples."
            )
        shifts = (f"  {name:20}{self.before[name]:8.3f} -> {after:.3f}" for name, after in self.after.items())
        return "\n".join([f"At beta={self.beta:.3g}, {self.kl:.2f} nats from the prior:", *shifts])


def preview(pool: Pool, reward: Reward, beta: float | None, kl: float | None) -> Preview:
    """With neither `beta` nor `kl`, at about 2 nats or as far as the pool can tell."""
    shares = pool.returns(reward)
    rewards = shares.sum(0)
    frontier = _frontier(rewards)
    if beta is None and kl is None:
        beta = min(frontier, key=lambda point: round(abs(point.kl - _USUAL_KL), 1), default=Point(1, 0, 0)).beta
    chosen = reweight(rewards, beta) if beta else reweight_to(rewards, kl or 0)

    by_term = {f"reward/{key}": share for key, share in zip(reward.keys, shares, strict=True)}
    traits, can_tell = {"reward": rewards, **by_term, **pool.traits}, _can_tell(chosen)
    return Preview(
        beta=chosen.beta,
        kl=chosen.kl if can_tell else None,
        effective_samples=chosen.effective_samples,
        before=summary(traits, np.full(rewards.shape, 1 / rewards.size)),
        after=summary(traits, chosen.weights / len(rewards)) if can_tell else None,
        favoured=_favoured(pool, rewards, chosen.weights),
        frontier=frontier,
        stand_in_references=pool.simulator.stands_in(pool.simulator.cases[0], reward),
    )


def _can_tell(reweighted: Reweighted) -> bool:
    return reweighted.effective_samples >= FEWEST_EFFECTIVE_SAMPLES


def _frontier(rewards: Array) -> list[Point]:
    """Betas fall by a fixed ratio, which shrinks near the edge of what the pool can tell."""
    points: list[Point] = []
    smallest, beta = beta_range(rewards)
    ratio = 0.6
    while len(points) < _FRONTIER_POINTS and beta > smallest and ratio < 0.94:
        beta = float(f"{beta:.2g}")  # as people would type it
        if _can_tell(each := reweight(rewards, beta)):
            points.append(Point(beta, each.kl, each.reward))
            ratio = max(ratio, 0.78) if each.kl > 0.1 else ratio
        elif points:
            ratio **= 0.5
        else:
            break
        beta = points[-1].beta * ratio
    return points


def _favoured(pool: Pool, rewards: Array, weights: Array) -> list[Favoured]:
    """The noise is fixed, so a sentence stays until the weights really favour another."""
    simulator, favoured = pool.simulator, []
    drawn = (weights / np.random.default_rng(0).exponential(size=weights.shape)).argmax(1)
    for case, sample in zip(simulator.cases, drawn, strict=True):
        [text] = simulator.texts(case, pool.of(case).take(sample[None]))
        lift = weights[case.number, sample] * weights.shape[1]
        favoured.append(Favoured(simulator.prompt(case), text, float(rewards[case.number, sample]), float(lift)))
    return favoured
