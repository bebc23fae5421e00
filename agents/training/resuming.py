"""What may differ when a run resumes: how long and where it trains, and where its files lie."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from textgym.agents.training.recipes import Recipe, with_overrides
from textgym.data.sources import SPLITS
from textgym.data.streams import TextConfig
from textgym.envs import EnvConfig
from textgym.envs.fingerprints import (
    DATA_KEYS,
    by_content,
    fingerprints_of,
    first_change,
    stored_settings,
)
from textgym.errors import InputError
from textgym.storage.run_config import Fingerprints, RunConfig, without_records
from textgym.storage.run_files import CONFIG_FILE
from textgym.storage.saved_policies import POLICY_FILE

_MAY_CHANGE = {"updates", "epochs", "device", "save_every", "tensorboard", "patience", "report", "report_to"}
_MAY_CHANGE |= {"micro_batch_size", "gradient_checkpointing"}  # for a machine with less memory


def without_repeats(overrides: Mapping[str, Any], saved: RunConfig) -> dict[str, Any]:
    """Less those that the run started with. A repeated place is looked at again if the run's files have left theirs."""
    started, given = without_records(saved.keys.get("started_with") or {}), without_records(overrides)
    repeats = {key for key in overrides if key in started and started[key] == given[key]}
    places = {key for key in repeats if key.rpartition(".")[2] in (*DATA_KEYS, "reward", "env", "text")}
    if places and _as_found(saved) is None:
        repeats -= places
    return {key: value for key, value in overrides.items() if key not in repeats}


def _as_found(saved: RunConfig) -> Fingerprints | None:
    """Of the files where the run left them; None if one is gone."""
    try:
        return fingerprints_of(Recipe(**with_overrides(saved.keys, {})).task_settings())
    except InputError:
        return None


def checked_task(saved: RunConfig, recipe: Recipe, folder: Path) -> tuple[dict[str, Any], Fingerprints]:
    """The recipe's `env` or `text` as it is to be stored, and its fingerprints, which must be the run's."""
    config, fingerprints = _found(recipe, folder)
    kind = "env" if recipe.text is None else "text"
    own, asked, section = saved.keys.get(kind) or {}, recipe.given_keys()[kind], stored_settings(config)
    before = saved.fingerprints or _as_found(saved)  # format 1 kept none
    if before is None:
        warnings.warn(f"{folder} keeps no fingerprints, so the files given are taken to be its own.", stacklevel=2)
    elif change := first_change(before, fingerprints):
        raise InputError(
            f"{change} since the run in {folder} began. Restore what it read, or start a new run; "
            f"policy={folder} starts that from this one's saved weights."
        )
    was, now = by_content(own, before or {}), by_content(section, fingerprints if before else {})
    places = DATA_KEYS if fingerprints.keys() & SPLITS else ()  # a built-in set has no files
    for key in [key for key in now if key not in places and ("id" in asked or asked.get(key) != own.get(key))]:
        if not _holds(now[key], was.get(key)):
            raise _differs(key, folder)
    if "vocabulary" in asked:
        raise _differs("vocabulary", folder)
    return {kind: section}, fingerprints


def _found(recipe: Recipe, folder: Path) -> tuple[EnvConfig | TextConfig, Fingerprints]:
    try:
        config = recipe.task_settings()
        return config, fingerprints_of(config)
    except InputError as error:
        if "There is no file" not in (cause := str(error).partition(" Unknown data set")[0]):
            raise
        raise InputError(
            f"{cause} If it has moved, say where to: "
            f"textgym train --out {folder} --resume data=NEW (or reward=, images= or features=)"
        ) from None


def check_settings(saved: Mapping[str, Any], asked: Mapping[str, Any], now: Mapping[str, Any], folder: Path) -> None:
    """Of the keys outside the task's section. `asked` is `saved` with the overrides, and `now` what it comes to."""
    for key in _touched(saved, asked):
        if key == "policy":
            is_same = _is_same_start(asked[key], saved.get(key))
        elif key == "pretrain":
            is_same = _placeless(asked.get(key)) == _placeless(saved.get(key))
        else:
            is_same = _holds(now.get(key), saved.get(key, now.get(key)))
        if not is_same:
            raise _differs(key, folder)


def _touched(saved: Mapping[str, Any], asked: Mapping[str, Any]) -> Iterator[str]:
    return (key for key in asked if key not in (*_MAY_CHANGE, "env", "text") and asked[key] != saved.get(key))


def _is_same_start(asked: Any, saved: Any) -> bool:
    if isinstance(asked, Mapping) and isinstance(saved, Mapping):
        return all(saved.get(key) == value for key, value in asked.items())
    if not (isinstance(asked, str) and isinstance(saved, str)):
        return False
    path = Path(asked).expanduser().resolve()
    return Path(saved) in (path, path / POLICY_FILE)


def _placeless(stage: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """A first stage's keys, less the places of its data, which its own folder checks."""
    return None if stage is None else {k: v for k, v in stage.items() if k.rpartition(".")[2] not in DATA_KEYS}


def _holds(now: Any, saved: Any) -> bool:
    """Whether a setting is as it was saved. A saved section lacks the keys that later versions have added."""
    if isinstance(now, Mapping) and isinstance(saved, Mapping):
        added = (now[key] for key in now.keys() - saved.keys())
        return not any(added) and all(_holds(now.get(key), saved[key]) for key in saved)
    if isinstance(now, list) and isinstance(saved, list):
        return len(now) == len(saved) and all(map(_holds, now, saved, strict=True))
    return bool(now == saved or (saved is None and not now))


def _differs(key: str, folder: Path) -> InputError:
    return InputError(
        f"{key} differs from the run's own setting in {folder / CONFIG_FILE}. "
        f"For other settings, start a new run; policy={folder} starts it from this one's saved weights."
    )
