"""Bring what earlier releases stored to the present format."""

from collections.abc import Callable, Mapping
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
# The same, for settings that terms have gained within format 2.
_LATER_SETTINGS: dict[str, dict[str, Any]] = {"next_word": {"overrun": 0}}


def upgraded(keys: Mapping[str, Any]) -> dict[str, Any]:
    """A format-1 run's config, as format 2 holds the same run.

    `started_with` must stay as it is, so that `--resume` can repeat it. Format 1 kept no fingerprints.
    """
    return _with_terms(keys, _from_format_1)


def completed(keys: Mapping[str, Any]) -> dict[str, Any]:
    """A format-2 run's config. It spells its terms out, so a setting that one lacks is younger than the run."""
    return _with_terms(keys, _with_later_settings)


def _with_terms(keys: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    changed = dict(keys)
    for key, value in keys.items():
        if key in ("env", "pretrain") and isinstance(value, Mapping):
            changed[key] = _with_terms(value, change)
        elif key in ("reward", "env.reward"):
            changed[key] = [*map(change, value)] if isinstance(value, list) else change(value)
    return changed


def _with_later_settings(spec: Any) -> Any:
    is_spelled_out = isinstance(spec, Mapping) and spec.keys() >= {"name", "weight", "pay", "gamma", "label"}
    return {**_LATER_SETTINGS.get(str(spec["name"]), {}), **spec} if is_spelled_out else spec


def _from_format_1(spec: Any) -> Any:
    name = spec.get("name") if isinstance(spec, Mapping) else spec
    if not isinstance(name, str) or name not in _FORMAT_1_SETTINGS:
        return spec
    return {"name": name, **_FORMAT_1_SETTINGS[name], **(spec if isinstance(spec, Mapping) else {})}
