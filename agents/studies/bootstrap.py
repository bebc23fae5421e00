"""The paired bootstrap (Koehn 2004), over seeds as well as examples."""

from typing import NamedTuple

import numpy as np

from textgym.compiled import Array
from textgym.rewards.reports import corpus_value

_RESAMPLES = 2000


class Difference(NamedTuple):
    mean: float
    low: float
    high: float
    """The 95% interval."""
    p: float
    """Two-sided."""


def paired_bootstrap(method: Array, baseline: Array) -> Difference:
    """From (seeds, examples, statistics) of each. Both sides get the same draws of seeds and of examples."""
    random, (seeds, examples, _) = np.random.default_rng(0), method.shape
    differences = np.empty(_RESAMPLES)
    for index in range(_RESAMPLES):
        weights = np.bincount(random.integers(examples, size=examples), minlength=examples) / examples
        by_seed = corpus_value(weights @ method) - corpus_value(weights @ baseline)
        differences[index] = by_seed[random.integers(seeds, size=seeds)].mean()
    observed = (corpus_value(method.mean(1)) - corpus_value(baseline.mean(1))).mean()
    tail = min((differences <= 0).sum(), (differences >= 0).sum())
    low, high = np.quantile(differences, [0.025, 0.975]).tolist()
    return Difference(float(observed), low, high, min(1.0, 2 * int(tail + 1) / (_RESAMPLES + 1)))
