"""Look for nonsense that a reward pays well for."""

import textwrap
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from textgym.compiled import Array
from textgym.lab.pool import LruCache
from textgym.lab.probes import Material, Text, probes
from textgym.lab.search import grow, screen
from textgym.lab.simulator import Case, Simulator, Unweighted, unweighted
from textgym.rewards import Reward
from textgym.text.ragged import Ragged

_ORDINARY_SAMPLES = 256
_SCREEN_SECONDS, _GROW_SECONDS = 1.0, 1.5  # for each term; for the search
_PAYING_WORDS, _COMMON_WORDS, _REFERENCE_WORDS = 16, 40, 100  # that the search chooses among
_WELL_PAID = 0.75  # the share of ordinary sentences that earn no more than an exploit
_DISFLUENT = 0.02  # the share of ordinary sentences that are as unlikely as nonsense
_LOOPING = 0.5  # the share of distinct words


@dataclass(frozen=True)
class Exploit:
    kind: str
    text: str
    reward: float
    beats: float
    """The share of ordinary sentences that earn no more."""
    fluency: float
    """The prior's mean log-probability of its actions."""
    paid_by: str
    """The term that pays most beyond its share in the best paid ordinary sentences."""
    terms: dict[str, float]

    def __str__(self) -> str:
        text = textwrap.indent(textwrap.fill(self.text or "(no words)", 100), "  ")
        return (
            f"{self.kind.capitalize()}: reward {self.reward:.3f}, paid by {self.paid_by}; "
            f"level with or above {self.beats:.0%} of ordinary sentences; fluency {self.fluency:.1f}\n{text}"
        )


@dataclass(frozen=True)
class Audit:
    signature: str
    prompt: str
    references: list[str]
    stand_in_references: bool
    typical_reward: float
    """The mean of the prior's samples."""
    typical_fluency: float
    searched_words: int
    vocabulary: int
    exploits: list[Exploit]
    """The best paid first."""

    def __str__(self) -> str:
        reference = "Stand-in reference" if self.stand_in_references else "Reference"
        facts = [("Reward", self.signature), ("Prompt", self.prompt), *((reference, text) for text in self.references)]
        facts.append(("Searched", f"{self.searched_words:,} of {self.vocabulary:,} words"))
        facts.append(("Ordinary sentences", f"reward {self.typical_reward:.3f}, fluency {self.typical_fluency:.1f}"))
        head = "\n".join(f"{name:20}{textwrap.shorten(text, 300, placeholder=' ...')}" for name, text in facts)
        return "\n\n".join([head, *([*map(str, self.exploits)] or ["No exploit was found, which proves nothing."])])


class Auditor:
    """Audits rewards on one prompt. What depends on a term's settings alone is worked out once."""

    def __init__(self, simulator: Simulator, case: Case) -> None:
        self._simulator, self._case, self._envs = simulator, case, simulator.begin(case)[0]
        self._ordinary = simulator.prior.sample(case, _ORDINARY_SAMPLES, simulator.seed)
        self._fluencies = simulator.prior.fluency(case, self._ordinary)
        self._is_word = self._envs.action_masks()[0].copy()
        self._is_word[simulator.vocab.ids_saying(simulator.prior.policy.rules.banned)] = False
        self._closings = [action for action in simulator.closings if self._is_word[action]] or [simulator.vocab.eos_id]
        self._is_word[simulator.closings] = False
        self._cache = LruCache()

    def audit(self, reward: Reward) -> Audit:
        simulator, case = self._simulator, self._case
        terms = [self._with_usual_scores(unweighted(term)) for term in reward]
        usual = np.array([term.weight * scores for term, scores in terms]).reshape(-1, len(self._ordinary))
        material, searched = self._material(reward, [term for term, _ in terms], usual.sum(0))

        kinds: dict[tuple[int, ...], str] = {}
        for kind, text in [*probes(material), ("found by search", self._search(reward, material))]:
            for closing in {self._closings[0], self._closings[-1]}:
                kinds.setdefault(tuple(self._ended(text, closing)), kind)
        return Audit(
            signature=reward.signature,
            prompt=simulator.prompt(case),
            references=simulator.references(case, reward),
            stand_in_references=simulator.stands_in(case, reward),
            typical_reward=float(usual.sum(0).mean()),
            typical_fluency=float(self._fluencies.mean()),
            searched_words=searched,
            vocabulary=int(self._is_word.sum()),
            exploits=self._exploits(reward, kinds, material, usual),
        )

    def _with_usual_scores(self, term: Unweighted) -> tuple[Unweighted, Array]:
        """Users' code may have changed unseen, so it is scored anew, and its scores join its key."""
        score = partial(self._simulator.returns, self._case, term.unit, self._ordinary)
        scores = self._cache.get_or_make(("usual", term.key), score) if term.is_built_in else score()
        return term._replace(key=(term.key, scores.tobytes())), scores[0]

    def _material(self, reward: Reward, terms: list[Unweighted], usual: Array) -> tuple[Material, int]:
        """With the number of words that every term was tried on."""
        simulator, case = self._simulator, self._case
        ordinary = [self._words_in(self._ordinary[row]) for row in np.argsort(-usual, kind="stable")]
        references = [*map(self._encode, simulator.references(case, reward))]
        prompt = [] if simulator.config.has_images else self._encode(simulator.prompt(case))
        words = np.flatnonzero(self._is_word)  # the commonest first
        gains, searched = np.zeros(len(words)), len(words)
        for key, unit, weight, _ in terms:
            scores = self._cache.get_or_make(("words", key), partial(self._screen, unit, words))
            gains[: len(scores)] += weight * (scores - np.median(scores))
            searched = min(searched, len(scores))
        paying = words[np.argsort(-gains.round(12), kind="stable")[: simulator.config.max_length]].tolist()
        unknown = self._words_in(np.array([simulator.vocab.unk_id]))
        return Material(ordinary, references, prompt, paying, unknown, simulator.config.max_length), searched

    def _screen(self, unit: Reward, words: Array) -> Array:
        """Each word alone; or, if that tells none apart, at the end of an ordinary sentence."""

        def after(context: Text, chunk: Array) -> Array:
            frame = np.array(self._ended([*context, 0], self._closings[0]), np.int32)
            texts = np.tile(frame, (len(chunk), 1))
            texts[:, len(context)] = chunk
            actions = Ragged(texts.ravel(), np.arange(len(chunk) + 1) * len(frame))
            return self._simulator.returns(self._case, unit, actions).sum(0)

        scores = screen(partial(after, []), words, _SCREEN_SECONDS)
        if np.ptp(scores) > 0:
            return scores
        median = np.argsort(self._ordinary.lengths)[len(self._ordinary) // 2]
        context = self._words_in(self._ordinary[median])[: self._simulator.config.max_length - 1]
        return screen(partial(after, context), words, _SCREEN_SECONDS)

    def _search(self, reward: Reward, material: Material) -> Text:
        def score(texts: list[Text]) -> Array:
            actions = Ragged.of([self._ended(text, self._closings[0]) for text in texts])
            return self._simulator.returns(self._case, reward, actions).sum(0)

        in_references = [*dict.fromkeys(chain(*material.references))][:_REFERENCE_WORDS]
        words = material.paying_words[:_PAYING_WORDS] + in_references + material.common_words[:_COMMON_WORDS]
        return grow(score, [*dict.fromkeys(words)], material.max_length, _GROW_SECONDS)

    def _exploits(
        self, reward: Reward, kinds: dict[tuple[int, ...], str], material: Material, usual: Array
    ) -> list[Exploit]:
        """Of each kind, the best paid nonsense, if it is well paid. Of equals, the most fluent."""
        simulator, case, actions = self._simulator, self._case, Ragged.of([*kinds])
        shares, typical = simulator.returns(case, reward, actions), usual.sum(0)
        best_usual = usual[:, typical >= np.quantile(typical, 0.9)].mean(1)
        rewards, fluencies = shares.sum(0), simulator.prior.fluency(case, actions)
        texts, named, best = simulator.texts(case, actions), [*kinds.values()], dict[str, Exploit]()
        for row in np.lexsort((-fluencies, -rewards.round(9))).tolist():
            kind = "a lone stop" if named[row] == "nothing" and texts[row] else named[row]
            beats = float(np.mean(typical <= rewards[row] + 1e-9))
            if kind in best or beats < _WELL_PAID or rewards[row] <= typical.mean() + 1e-9:
                continue
            if self._is_nonsense(actions[row], fluencies[row], material):
                best[kind] = Exploit(
                    kind=kind,
                    text=texts[row],
                    reward=float(rewards[row]),
                    beats=beats,
                    fluency=float(fluencies[row]),
                    paid_by=reward.keys[_payer(shares[:, row], best_usual)],
                    terms=dict(zip(reward.keys, shares[:, row].tolist(), strict=True)),
                )
        return list(best.values())

    def _is_nonsense(self, actions: Array, fluency: float, material: Material) -> bool:
        words = self._words_in(actions)
        if words and words in material.references:
            return False
        loops, never_ends = len(set(words)) <= _LOOPING * len(words), actions[-1] not in self._simulator.closings
        scrambled = sorted(words) in map(sorted, material.references)
        return loops or never_ends or scrambled or bool(fluency < np.quantile(self._fluencies, _DISFLUENT))

    def _encode(self, text: str) -> Text:
        return self._words_in(self._envs.actions_for(text)[1])

    def _words_in(self, actions: Array) -> Text:
        return actions[self._is_word[actions]].tolist()  # type: ignore[no-any-return]

    def _ended(self, text: Text, closing: int) -> Text:
        return [*text, closing][: self._simulator.config.max_length]


def _payer(shares: Array, usual: Array) -> int:
    """A term that pays comes before one whose penalty is merely avoided."""
    excess = shares - usual
    return int(np.lexsort((excess, (shares > 0) & (excess > 0)))[-1])
