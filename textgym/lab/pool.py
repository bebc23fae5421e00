"""The prior's samples, drawn once and kept on disk, with each term's scores of them kept in memory."""

import contextlib
import hashlib
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path

import numpy as np

from textgym.compiled import Array
from textgym.errors import InputError
from textgym.lab.simulator import Case, Simulator, Unweighted, unweighted
from textgym.rewards import Repetition, Reward, Sentiment, Term, Validity
from textgym.storage.files import cache_home, content_hash
from textgym.storage.saved_policies import BUILT_IN, policy_path, vocabulary_of
from textgym.storage.tensor_files import read_tensors, write_tensors
from textgym.text.ragged import Ragged

_KEPT_SCORES, _SPOT_CHECKS = 64, 14
_WORD_COUNT = Validity(valid=1, invalid=1, words=())


class LruCache(dict[Hashable, Array]):
    """The arrays that were last asked for."""

    def get_or_make(self, key: Hashable, make: Callable[[], Array]) -> Array:
        self[key] = self.pop(key) if key in self else make()
        if len(self) > _KEPT_SCORES:
            del self[next(iter(self))]
        return self[key]


class Pool:
    """N samples for each of the simulator's P prompts."""

    def __init__(self, simulator: Simulator, samples: int) -> None:
        self.simulator, self.shape = simulator, (len(simulator.cases), samples)
        path = self._path()
        try:
            arrays = read_tensors(path)[0]
        except OSError, InputError:
            arrays = self._draw()
            with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
                path.parent.mkdir(parents=True, exist_ok=True)
                write_tensors(path, arrays, {})
        self._actions = Ragged(arrays.pop("actions"), arrays.pop("offsets"))
        self.traits = arrays
        """What each sample is like, whatever the reward: (P, N) each."""
        self._scores = LruCache({unweighted(Sentiment()).key: self.traits["sentiment"]})

    def of(self, case: Case) -> Ragged:
        return self._actions.slice(case.number * self.shape[1], (case.number + 1) * self.shape[1])

    def returns(self, reward: Reward) -> Array:
        """Each term's weighted share of each sample's return, (K, P, N). Only new settings are scored."""
        shares = np.empty((len(reward.terms), *self.shape))
        for share, term in zip(shares, map(unweighted, reward), strict=True):
            if not term.is_built_in and term.key in self._scores and self._has_changed(term):
                del self._scores[term.key]
            np.multiply(term.weight, self._scores.get_or_make(term.key, partial(self._score, term.unit)), out=share)
        return shares

    def _score(self, unit: Reward) -> Array:
        return np.concatenate([self.simulator.returns(case, unit, self.of(case)) for case in self.simulator.cases])

    def _has_changed(self, term: Unweighted) -> bool:
        """Users' code may read a global that has changed, so some samples are scored again, the extremes among them."""
        kept = self._scores[term.key]
        case = self.simulator.cases[np.ptp(kept, axis=1).argmax()]
        scores = kept[case.number]
        rows = np.array([scores.argmin(), scores.argmax(), *range(min(_SPOT_CHECKS, len(scores)))])
        return not np.allclose(
            self.simulator.returns(case, term.unit, self.of(case).take(rows))[0], scores[rows], atol=1e-6
        )

    def _draw(self) -> dict[str, Array]:
        simulator = self.simulator
        seeds = np.random.SeedSequence(simulator.seed).generate_state(len(simulator.cases)).tolist()
        drawn = simulator.prior.sample_each(self.shape[1], seeds)
        traits = [traits_of(simulator, case, drawn[case.number]) for case in simulator.cases]
        actions = Ragged.join(drawn)
        stacked = {name: np.stack([each[name] for each in traits]) for name in traits[0]}
        return stacked | {"actions": actions.values, "offsets": actions.offsets}

    def _path(self) -> Path:
        simulator = self.simulator
        key = hashlib.sha256(repr((content_hash(policy_path(simulator.policy)), simulator.config.rules())).encode())
        key.update(repr((self.shape, simulator.seed, simulator.examples)).encode())
        for case in simulator.cases:
            for part in simulator.begin(case)[1].values():
                key.update(part.tobytes())
        return cache_home() / "pools" / f"{key.hexdigest()[:24]}.safetensors"


def traits_of(simulator: Simulator, case: Case, actions: Ragged) -> dict[str, Array]:
    """Each episode's count of words, of repeated and of invalid ones, its sentiment, and whether it was cut off."""
    terms: dict[str, Term] = {"length": _WORD_COUNT, "repetition": Repetition(weight=-1), "sentiment": Sentiment()}
    if simulator.vocab == vocabulary_of(BUILT_IN):  # other vocabularies might need Enchant
        terms["invalid"] = Validity(invalid=1)
    traits = dict(zip(terms, simulator.returns(case, Reward(terms.values()), actions), strict=True))
    last = actions.values[actions.offsets[1:] - 1]
    return traits | {"capped": 1.0 - np.isin(last, simulator.closings)}


def summary(traits: dict[str, Array], weights: Array) -> dict[str, float]:
    """The traits' means under weights that sum to 1. Counts of words become shares of all words."""
    means = {name: float(np.vdot(weights, values)) for name, values in traits.items()}
    return means | {name: means[name] / (means["length"] or 1) for name in ("invalid", "repetition") if name in means}
