"""An env and its prior, in which any actions can be played for any reward."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from textgym.compiled import Array
from textgym.envs import EnvConfig, TextVectorEnv
from textgym.envs.recorder import Recorder, replay
from textgym.errors import InputError
from textgym.rewards import Reward, Term
from textgym.rewards.user_code import names_code
from textgym.storage.saved_policies import vocabulary_of
from textgym.text.ragged import Ragged

if TYPE_CHECKING:
    from textgym.lab.sampler import Sampler

_ACTIONS_AT_ONCE = 1 << 17  # bounds the memory of terms such as transport
_STAND_IN_DRAWS, _STAND_IN_WORDS = 64, 10
NO_REWARD = Reward(())


@dataclass(frozen=True)
class Case:
    """One of the simulator's own prompts, by its number, or a prompt and references of the user's."""

    number: int = 0
    prompt: str | None = None
    references: tuple[str, ...] = ()


class Simulator:
    def __init__(self, config: EnvConfig, policy: str | Path, prompts: int, seed: int) -> None:
        self.policy, self.seed, self.vocab = policy, seed, vocabulary_of(policy)
        if not self.vocab.actions_are_words:
            raise InputError(f"The lab needs a prior whose actions are words, and those of {policy} are not.")
        if config.constraint is not None:
            raise InputError("The lab takes no constraint. Leave it out.")
        self.config = config.model_copy(update={"vocabulary": self.vocab, "reward": NO_REWARD})
        envs = TextVectorEnv(self.config)
        examples = envs.examples
        if envs.data_report["unknown_prompt_words"] > len(examples.prompts.values) / 2:
            raise InputError(f"{policy} does not know most of this env's words. Use the env that it was trained in.")
        self._examples = np.random.default_rng(seed).permutation(len(examples))[:prompts]
        self.has_references = examples.have_references
        self.examples = [examples[index] for index in self._examples]
        self.cases = [Case(number) for number in range(len(self.examples))]
        self.closings = self.vocab.endings(config.stop_words)
        self._stand_in = lru_cache(maxsize=2 * prompts + 64)(self._draw_stand_in)

    @cached_property
    def prior(self) -> Sampler[Case]:
        """Loaded on first use, as it needs torch."""
        from textgym.agents import load_policy
        from textgym.lab.sampler import Sampler

        return Sampler(load_policy(self.policy), self.cases, self.begin)

    def case(self, prompt: str | int | None, references: str | list[str] | None = None) -> Case:
        """`prompt` is text, or the number of one of the simulator's prompts; by default the first."""
        texts = (references,) if references and isinstance(references, str) else tuple(references or ())
        if isinstance(prompt, str):
            own = (case for case in self.cases if self.prompt(case) == prompt and not texts)
            return next(own, Case(prompt=prompt, references=texts))
        if not isinstance(number := prompt or 0, int | np.integer) or number not in range(len(self.cases)):
            raise InputError(f"prompt must be text, or a number from 0 to {len(self.cases) - 1}, not {prompt!r:.60}.")
        return Case(prompt=self.examples[number].prompt, references=texts) if texts else Case(number)

    def prompt(self, case: Case) -> str:
        return self.examples[case.number].prompt if case.prompt is None else case.prompt

    def references(self, case: Case, reward: Reward) -> list[str]:
        """Those that the reward is scored against."""
        if self.stands_in(case, reward):
            return [self._stand_in(case)]
        return self.examples[case.number].references if case.prompt is None else list(case.references)

    def stands_in(self, case: Case, reward: Reward) -> bool:
        """Whether the reward needs a reference and there is none, so that a sample of the prior serves as one."""
        has_own = self.has_references if case.prompt is None else case.references
        return bool(reward.needing_references) and not has_own

    def begin(self, case: Case, reward: Reward = NO_REWARD, rows: int = 1) -> tuple[TextVectorEnv, dict[str, Array]]:
        """Real envs that have all begun the case, and their first observation."""
        changes: dict[str, Any] = {"reward": reward}
        options: Mapping[str, Any] = {"examples": self._examples[case.number]}
        if case.prompt is not None or self.stands_in(case, reward):
            options = {"prompt": self.prompt(case), "references": self.references(case, reward)}
        if not self.has_references and any(term.needs_corpus for term in reward):
            records = [{"prompt": self.prompt(each), "references": self._stand_in(each)} for each in self.cases]
            changes |= {"data": records, "split": "train", "held_out": 0, "columns": type(self.config.columns)()}
        envs = TextVectorEnv(self.config.model_copy(update=changes), rows, "Disabled")
        return envs, envs.reset(options=dict(options))[0]

    def returns(self, case: Case, reward: Reward, actions: Ragged) -> Array:
        """Each term's weighted share of each episode's return, (K, N). Shaping counts as 0."""
        summed = Reward(term.summed() for term in reward)
        totals = np.zeros((len(summed.terms), len(actions)))
        at_once = max(1, _ACTIONS_AT_ONCE // self.config.max_length)
        for start in range(0, len(actions), at_once):
            shares = self._replay(case, summed, actions.slice(start, start + at_once)).terms
            for total, key in zip(totals, summed.keys, strict=True):
                total[start : start + at_once] = shares[key]
        return totals

    def texts(self, case: Case, actions: Ragged) -> list[str]:
        return list(self._replay(case, NO_REWARD, actions).texts)

    def _replay(self, case: Case, reward: Reward, actions: Ragged) -> Recorder:
        return replay(self.begin(case, reward, len(actions))[0], actions.padded(self.vocab.eos_id))

    def _draw_stand_in(self, case: Case) -> str:
        """The most fluent of some samples that are of fair length and have no `<unk>`."""
        samples = self.prior.sample(case, _STAND_IN_DRAWS, self.seed + 1)
        fit = (samples.lengths >= _STAND_IN_WORDS) & (samples.padded(-1) != self.vocab.unk_id).all(1)
        fit &= samples.lengths < self.config.max_length
        best = np.lexsort((self.prior.fluency(case, samples), samples.lengths > 1, fit))[-1:]
        return self.texts(case, samples.take(best))[0]


class Unweighted(NamedTuple):
    key: Hashable
    """Decided by the term's settings alone."""
    unit: Reward
    """The term at weight 1."""
    weight: float
    is_built_in: bool


def unweighted(term: Term) -> Unweighted:
    summed = term.summed()
    unit = summed.model_copy(update={"weight": 1.0})
    key = type(unit), getattr(unit, "function", None), unit.signature
    return Unweighted(key, Reward([unit]), summed.weight, not names_code(unit.to_config()["name"]))
