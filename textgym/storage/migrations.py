"""Bring what earlier releases stored to the present format."""

from collections.abc import Mapping
from typing import Any

# What each term did in format 1, where that is no longer its default.
_FORMAT_1_SETTINGS: dict[str, dict[str, Any]] = {
    **{name: {"tokenize": "words"} for name in ("bleu", "chrf", "rouge1", "rouge2", "rougeL", "cider", "meteor")},
    "fluency": {"tokenize": "words"},
    "transport": {"form": "paper"},
    "classifier": {"pair": False},
    "bertscore": {"layer": -2},
    "next_word": {"overrun": 0},
}


def upgraded(keys: Mapping[str, Any]) -> dict[str, Any]:
    """A format-1 run's config, as format 2 holds the same run.

    `started_with` must stay as it is, so that `--resume` can repeat it. Format 1 kept no fingerprints.
    """
    changed = dict(keys)
    for key, value in keys.items():
        if key in ("env", "pretrain") and isinstance(value, Mapping):
            changed[key] = upgraded(value)
        elif key in ("reward", "env.reward"):
            changed[key] = _reward(value)
    if _only_q_learning_samples(keys.get("objectives")):  # it paid no heed to these
        changed |= {"kl": 0, "target_kl": None, "entropy": 0}
    return changed


def upgraded_policy(description: Mapping[str, Any]) -> dict[str, Any]:
    """A format-1 tensor file's description. A pointer paid no attention to banned words, and learned that way."""
    shape = description.get("policy", {})
    if shape.get("name") != "pointer":
        return dict(description)
    return {**description, "policy": {**shape, "unattended": description["rules"]["banned"]}}


def _only_q_learning_samples(objectives: Any) -> bool:
    names = set(objectives) if isinstance(objectives, Mapping) else set()
    return "q_learning" in names and not names & {"reinforce", "self_critical", "ppo", "grpo"}


def _reward(spec: Any) -> Any:
    if isinstance(spec, list):
        return [*map(_reward, spec)]
    name = spec.get("name") if isinstance(spec, Mapping) else spec
    if not isinstance(name, str) or name not in _FORMAT_1_SETTINGS:
        return spec
    return {"name": name, **_FORMAT_1_SETTINGS[name], **(spec if isinstance(spec, Mapping) else {})}
