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
    return changed


def _reward(spec: Any) -> Any:
    if isinstance(spec, list):
        return [*map(_reward, spec)]
    name = spec.get("name") if isinstance(spec, Mapping) else spec
    if not isinstance(name, str) or name not in _FORMAT_1_SETTINGS:
        return spec
    return {"name": name, **_FORMAT_1_SETTINGS[name], **(spec if isinstance(spec, Mapping) else {})}
