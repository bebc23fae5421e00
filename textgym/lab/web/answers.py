"""The page's questions as calls of a `Lab`, answered in plain values. These run in the worker processes."""

import dataclasses
import functools
import json
from typing import Any

from textgym.lab.design import Design
from textgym.lab.lab import Lab, Prompt
from textgym.lab.preview import FEWEST_EFFECTIVE_SAMPLES
from textgym.lab.web.catalog import Choice
from textgym.lab.web.forms import checked_reward, form_of
from textgym.rewards.term import term_names
from textgym.storage.files import content_hash
from textgym.storage.saved_policies import policy_path

Answer = dict[str, Any]
_LARGEST_PLAN = 60  # words on a side


def lab_of(design: Design) -> Lab:
    keywords: dict[str, Any] = design.lab_keywords() | {"reward": []}
    return _lab(json.dumps(keywords, default=str), content_hash(policy_path(design.policy)))


@functools.lru_cache(maxsize=3)
def _lab(keywords: str, version: str) -> Lab:
    return Lab(**json.loads(keywords))


def check(choice: Choice) -> None:
    checked_reward(choice)


def opening(choice: Choice) -> Answer:
    lab = lab_of(choice.design)
    names = dict.fromkeys([*term_names(), *(term["name"] for term in choice.given)])
    return {
        "description": lab.simulator.config.description,
        "prompts": [example.prompt for example in lab.simulator.examples],
        "terms": choice.design.reward,
        "forms": {name: form_of(name) for name in names},
    }


def explanation(choice: Choice, prompt: Prompt, reference: str | None, text: str) -> Answer:
    lab, reward = lab_of(choice.design), checked_reward(choice)
    episode = lab.explain(text, reward, prompt=prompt, references=reference, plan=True)
    plan = episode.plan if episode.plan and max(episode.plan.mass.shape) <= _LARGEST_PLAN else None
    keys = "words", "terms", "totals", "total", "unknown", "unknown_in_prompt", "unsaid", "ended_by", "references"
    return {key: getattr(episode, key) for key in keys} | {
        "stand_in_references": episode.stand_in_references,
        "shares": episode.shares.T.tolist(),
        "suggestions": lab.suggest(text, prompt=prompt),
        "plan": plan and {**vars(plan), "mass": plan.mass.tolist(), "costs": plan.costs.tolist()},
    }


def preview(choice: Choice) -> Answer:
    lab = lab_of(choice.design)
    answer = dataclasses.asdict(lab.preview(checked_reward(choice), beta=choice.design.beta))
    return answer | {"pool": lab.pool.shape, "fewest_effective_samples": FEWEST_EFFECTIVE_SAMPLES}


def audit(choice: Choice, prompt: Prompt, reference: str | None) -> Answer:
    lab, reward = lab_of(choice.design), checked_reward(choice)
    return dataclasses.asdict(lab.audit(reward, prompt=prompt, references=reference))


def export(choice: Choice, prompt: Prompt, reference: str | None, text: str) -> Answer:
    lab, reward = lab_of(choice.design), checked_reward(choice)
    episode = lab.explain(text, reward, prompt=prompt, references=reference)
    return {"yaml": choice.design.to_yaml(), "python": choice.design.to_python(episode)}
