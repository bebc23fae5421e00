"""A policy that trains on keeps the split of the run that it comes from, so that its test examples stay unseen."""

import contextlib
import warnings
from collections.abc import Mapping
from pathlib import Path

from textgym.agents.policies import Policy
from textgym.agents.training.recipes import Recipe
from textgym.data.named import NAMED_SETS
from textgym.data.sources import Source
from textgym.data.streams import TextConfig
from textgym.envs import EnvConfig
from textgym.envs.config import config_in
from textgym.envs.fingerprints import sources_of
from textgym.errors import InputError
from textgym.storage.run_config import read_run_config
from textgym.storage.run_files import CONFIG_FILE


def with_split_of[Config: (EnvConfig, TextConfig)](policy: Policy | None, config: Config, *, fixed: bool) -> Config:
    """`config`, with the `held_out` of the policy's run if it sets none and is not `fixed`."""
    if not (folder := _run_of(policy)):
        return config
    keys, fingerprints = read_run_config(folder)
    section = keys.get("env" if isinstance(config, EnvConfig) else "text")
    if not isinstance(section, Mapping) or (share := section.get("held_out", 0)) == config.held_out:
        return config
    sources = sources_of(config.model_copy(update={"held_out": 0}))
    has_own_splits = sources.keys() >= ({"valid", "test"} if isinstance(config, EnvConfig) else {"valid"})
    if has_own_splits or "train" not in sources:
        return config
    digests, before = sources["train"].digests(), fingerprints.get("train", {})
    is_same_data = set(digests.values()) & set(before.values())
    if not (is_same_data or _shares_prompts(section, sources["train"], config)):
        return config
    if not share:
        warnings.warn(f"{folder} was trained on all of this data, the part that is now held out too.", stacklevel=2)
        return config
    if fixed or "held_out" in config.model_fields_set:
        raise InputError(
            f"{folder} was trained on this data with held_out={share}, and held_out={config.held_out} "
            f"would mix its training examples with its held-out ones. Set held_out={share}."
        )
    return config.model_copy(update={"held_out": share})


def check_stages(first: Recipe, second: Recipe) -> None:
    one, two = first.task_settings(), second.task_settings()
    if one.held_out != two.held_out and one.data == two.data:
        raise InputError("pretrain.held_out would mix training and held-out examples. Set held_out for both stages.")


def _run_of(policy: Policy | None) -> Path | None:
    if policy is None or not isinstance(policy.origin, str) or not Path(policy.origin).is_absolute():
        return None
    return folder if ((folder := Path(policy.origin).parent) / CONFIG_FILE).is_file() else None


def _shares_prompts(section: Mapping[str, object], train: Source, config: EnvConfig | TextConfig) -> bool:
    """Whether the run's data, if it can still be read, has a prompt in common with `train`."""
    if isinstance(name := section.get("data"), str) and name in NAMED_SETS:  # it has splits, and may need a download
        return False
    with contextlib.suppress(InputError):
        earlier = (
            config_in({**section, "reward": [], "held_out": 0})
            if isinstance(config, EnvConfig)
            else TextConfig(**section)
        )
        if source := sources_of(earlier).get("train"):
            return not set(filter(None, source.read().prompts)).isdisjoint(train.read().prompts)
    return False
