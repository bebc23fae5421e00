"""The paired bootstrap over examples (Koehn 2004), widened by the spread between seeds."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from textgym.compiled import Array
from textgym.rewards.reports import corpus_value

_RESAMPLES = 1000


class Difference(NamedTuple):
    mean: float
    low: float
    high: float
    """The 95% interval."""
    p: float
    """Two-sided."""


NO_DIFFERENCE = Difference(0.0, 0.0, 0.0, 1.0)


def paired_bootstrap(method: Array, baseline: Array) -> Difference:
    """From (seeds, examples, statistics) of each.

    A few seeds are too few to resample, so their variance is added to the bootstrap's, and Student's t allows for it.
    """
    random, (seeds, examples, _) = np.random.default_rng(0), method.shape

    def by_seed(counts: Array) -> Array:
        return np.array(
            [
                corpus_value(own, counts) - corpus_value(other, counts)
                for own, other in zip(method, baseline, strict=True)
            ]
        )

    resamples = (np.bincount(random.integers(examples, size=examples), minlength=examples) for _ in range(_RESAMPLES))
    observed = by_seed(np.ones(examples))
    of_seeds = observed.var(ddof=1) / seeds if seeds > 1 else 0.0
    variance, mean = np.var([by_seed(counts).mean() for counts in resamples]) + of_seeds, float(observed.mean())
    if not variance:
        return Difference(mean, mean, mean, float(mean == 0))
    freedom = (seeds - 1) * (variance / of_seeds) ** 2 if of_seeds else np.inf  # Satterthwaite's
    spread = stats.t(freedom, scale=np.sqrt(variance))
    reach = float(spread.ppf(0.975))
    return Difference(mean, mean - reach, mean + reach, float(2 * spread.sf(abs(mean))))
