"""The lab as users call it."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from textgym.envs.config import config_in
from textgym.errors import InputError
from textgym.lab.audit import Audit, Auditor
from textgym.lab.design import env_section
from textgym.lab.explanation import Explanation, explain
from textgym.lab.pool import Pool, summary, traits_of
from textgym.lab.preview import Preview, preview
from textgym.lab.simulator import NO_REWARD, Simulator
from textgym.rewards import Reward, parse_reward
from textgym.settings import Settings
from textgym.storage.saved_policies import BUILT_IN

if TYPE_CHECKING:
    from textgym.agents import Policy

Prompt = str | int | None
"""Text, or the number of one of the lab's prompts; by default the first."""
References = str | list[str] | None
_LARGEST_POOL = 2_000_000


class _Sizes(Settings):
    prompts: int = Field(ge=1, le=1000)
    samples: int = Field(ge=1)
    seed: int = Field(ge=0, lt=1 << 62)


class _Distance(Settings):
    beta: float | None = Field(gt=0)
    kl: float | None = Field(ge=0.001)


class Lab:
    """Tries rewards on an env and a prior. A `reward` is written as for `gym.make`, and is by default the env's.

    `env` is an id or a YAML file; by default the one that `policy` was trained in. Other keywords are the env's.
    """

    def __init__(
        self,
        env: str | Path | None = None,
        policy: str | Path = BUILT_IN,
        *,
        prompts: int = 10,
        samples: int = 2000,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        self._sizes = sizes = _Sizes(prompts=prompts, samples=samples, seed=seed)
        if sizes.prompts * sizes.samples > _LARGEST_POOL:
            raise InputError(f"A pool may hold at most {_LARGEST_POOL:,} samples. Lower prompts or samples.")
        config = config_in(env_section(env, policy, settings))
        if policy == BUILT_IN and config.vocabulary is None:
            raise InputError(
                f"The prior {BUILT_IN} cannot speak in an env with words of its own. "
                "Train a policy there with `textgym train`, and give its run folder as the policy."
            )
        self.reward, self.simulator = parse_reward(config.reward), Simulator(config, policy, sizes.prompts, sizes.seed)
        self._auditor = functools.lru_cache(maxsize=4)(functools.partial(Auditor, self.simulator))

    @functools.cached_property
    def pool(self) -> Pool:
        return Pool(self.simulator, self._sizes.samples)

    def explain(
        self,
        text: str | list[str],
        reward: Any = None,
        *,
        prompt: Prompt = None,
        references: References = None,
        end: bool = True,
        plan: bool = False,
    ) -> Explanation:
        """Each word's reward by term. `end=False` leaves the episode open; `plan=True` adds the transport plan."""
        return explain(
            self.simulator, self.simulator.case(prompt, references), self._or_own(reward), text, end=end, plan=plan
        )

    def suggest(self, text: str | list[str] = "", *, prompt: Prompt = None, count: int = 8) -> list[tuple[str, float]]:
        """The prior's likeliest next words and their probabilities; none if the text has ended the episode."""
        case = self.simulator.case(prompt)
        so_far = explain(self.simulator, case, NO_REWARD, text, end=False, plan=False)
        if so_far.ended_by or count < 1:
            return []
        actions, probabilities = self.simulator.prior.likeliest(case, so_far.actions, count)
        return list(zip(self.simulator.begin(case)[0].words_for(actions), probabilities.tolist(), strict=True))

    def preview(self, reward: Any = None, *, beta: float | None = None, kl: float | None = None) -> Preview:
        """The best policy when a nat of KL costs `beta`, or else the best at `kl` nats from the prior."""
        distance = _Distance(beta=beta, kl=kl)
        if beta is not None and kl is not None:
            raise InputError("Give beta or kl, not both: each decides the other.")
        parsed = self._or_own(reward)
        return preview(self.pool, parsed, distance.beta, distance.kl)

    def audit(self, reward: Any = None, *, prompt: Prompt = None, references: References = None) -> Audit:
        """Nonsense that earns more than the prior's sentences do."""
        parsed = self._or_own(reward)
        return self._auditor(self.simulator.case(prompt, references)).audit(parsed)

    def measure(
        self, policy: Policy | str | Path, reward: Any = None, *, samples: int = 200, seed: int = 0
    ) -> dict[str, Any]:
        """A trained policy on the lab's prompts: the numbers of a preview, its `kl`, and a text for each prompt."""
        from textgym.agents import load_policy
        from textgym.lab.sampler import Sampler

        _Sizes(prompts=1, samples=samples, seed=seed)
        policy = load_policy(policy) if isinstance(policy, str | Path) else policy
        simulator, parsed = self.simulator, self._or_own(reward)
        sampler, columns, texts = Sampler(policy, simulator.cases, simulator.begin), [], []
        for case in simulator.cases:
            actions = sampler.sample(case, samples, seed * len(simulator.cases) + case.number)
            kl = sampler.kl(simulator.prior.policy, case, actions)
            rewards = simulator.returns(case, parsed, actions).sum(0)
            columns.append({"reward": rewards, "kl": kl, **traits_of(simulator, case, actions)})
            [text] = simulator.texts(case, actions.slice(0, 1))
            texts.append({"prompt": simulator.prompt(case), "text": text, "reward": float(rewards[0])})
        traits, count = {name: np.stack([each[name] for each in columns]) for name in columns[0]}, samples * len(texts)
        return {**summary(traits, np.full(count, 1 / count)), "texts": texts}

    def _or_own(self, reward: Any) -> Reward:
        return self.reward if reward is None else parse_reward(reward)
