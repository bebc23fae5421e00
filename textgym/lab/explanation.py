"""Play a text in the real env, and keep each word's reward by term."""

from dataclasses import dataclass

import numpy as np

from textgym.compiled import Array
from textgym.envs.episode import Episode
from textgym.lab.simulator import Case, Simulator
from textgym.rewards import Reward, TransportPlan
from textgym.text.vocabulary import EOS, UNK


@dataclass(frozen=True, eq=False)
class Explanation(Episode):
    """`words` are as they were typed."""

    actions: Array
    unknown: list[bool]
    """Which words the vocabulary lacks; each was played as `<unk>`."""
    unknown_in_prompt: list[str]
    unsaid: list[str]
    """The words that were left when the episode ended."""
    ended_by: str | None
    references: list[str]
    stand_in_references: bool
    plan: TransportPlan | None
    """If it was asked for, and there are words and a reference."""


def explain(
    simulator: Simulator, case: Case, reward: Reward, text: str | list[str], *, end: bool, plan: bool
) -> Explanation:
    """`text` may be already cut into words. With `end`, the end token follows a text that does not end the episode."""
    envs, _ = simulator.begin(case, reward)
    typed, actions = envs.actions_for(text)
    words, shares, ended_by = [*typed, EOS] if end else typed, [], None
    actions = np.append(actions, simulator.vocab.eos_id)[: len(words)]
    for action in actions[:, None]:
        info = envs.step(action)[4]
        shares.append([info["rewards"][key][0] for key in reward.keys])
        if "ended_by" in info:
            ended_by = info["ended_by"][0]
            break

    steps, prompt, references = len(shares), simulator.prompt(case), simulator.references(case, reward)
    has_plan = plan and references and len(envs.words_said().values)
    return Explanation(
        prompt=prompt,
        words=words[:steps],
        terms=reward.keys,
        shares=np.array(shares).reshape(steps, len(reward.keys)).T,
        actions=actions[:steps],
        unknown=[piece == UNK != word for piece, word in zip(envs.words_for(actions[:steps]), words, strict=False)],
        unknown_in_prompt=envs.unknown_words(prompt),
        unsaid=typed[steps:],
        ended_by=ended_by,
        references=references,
        stand_in_references=simulator.stands_in(case, reward),
        plan=envs.transport_plan(0) if has_plan else None,
    )
