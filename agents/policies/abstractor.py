"""Rewrite extracted sentences with a trained policy. The extraction env finds this by name, so it needs no torch."""

import functools

import torch

from textgym.agents.policies.base import Policy
from textgym.agents.policies.storage import load_policy
from textgym.storage.files import content_hash
from textgym.storage.saved_policies import policy_path

_REMEMBERED = 1 << 20


def rewrite(abstractor: str, sentences: list[str]) -> list[str]:
    """Greedily, and each sentence once."""
    policy, known = _loaded(abstractor, content_hash(policy_path(abstractor)))
    if len(known) > _REMEMBERED:
        known.clear()
    new = [sentence for sentence in dict.fromkeys(sentences) if sentence not in known]
    with torch.autocast("cpu", enabled=False):
        known.update(zip(new, policy.generate(new, beam=1, no_repeat=2, no_unknown=True) if new else (), strict=True))
    return [known[sentence] for sentence in sentences]


@functools.lru_cache(maxsize=2)
def _loaded(abstractor: str, version: str) -> tuple[Policy, dict[str, str]]:
    return load_policy(abstractor), {}
