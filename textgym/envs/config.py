"""An env's settings: a YAML file, overridden by keywords."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import gymnasium as gym

from textgym.data.corpus import DataConfig, load_corpus
from textgym.data.sources import portable
from textgym.envs.grammars import stored_constraint
from textgym.errors import InputError, unknown
from textgym.registration import ENTRY_POINT, built_in_configs
from textgym.rewards import parse_reward
from textgym.settings import as_keys
from textgym.storage.run_config import load_config_file
from textgym.storage.trust import Untrusted
from textgym.text.rules import CompletionRules

DEFAULT_ENV = "textgym/SentenceCompletion-v0"


class EnvConfig(DataConfig, CompletionRules):
    """The keywords of `gym.make`, and the keys of an env's YAML file."""

    description: str = ""
    reward: Any
    """A name, a term, a function, or a list or sum of those."""

    def rules(self) -> CompletionRules:
        return CompletionRules(**{key: getattr(self, key) for key in CompletionRules.model_fields})

    def within(self, steps: int) -> Self:
        """With episodes of at most this many steps; 0 sets no limit."""
        return self.model_copy(update={"max_length": steps}) if 0 < steps < self.max_length else self

    def to_yaml(self) -> dict[str, Any]:
        """Plain values that make the same env, for a policy that brings the vocabulary."""
        plain = self.model_dump(mode="json", exclude={"description", "data", "reward", "vocabulary", "constraint"})
        reward = parse_reward(self.reward)
        data = portable(self.data, self.columns, lambda: load_corpus(self).sources, reward.reads_fields)
        return {"data": data, "reward": reward.to_config(), **plain, "constraint": stored_constraint(self.constraint)}


def load_config(config: str | Path | None, settings: Mapping[str, Any]) -> EnvConfig:
    """`config` is a built-in id or a YAML file: an env's, or a run's config."""
    if config is None:
        return EnvConfig(**settings)
    built_in = built_in_configs().get(os.fspath(config))
    path = built_in or Path(config)
    if not path.is_file():
        raise InputError(f"There is no file {path}. {unknown('env', str(config), built_in_configs())}")
    in_file = as_keys(load_config_file(path), path)
    if isinstance(section := in_file.get("env"), Mapping) and "id" not in section:
        in_file = dict(section)
    try:
        return EnvConfig(**{**in_file, **settings})
    except InputError as error:
        raise (error if built_in else InputError(f"{path}: {error}")) from None


def config_of(env: str, settings: Mapping[str, Any]) -> EnvConfig:
    """The settings of a registered id, with or without `textgym/`, or of a YAML file."""
    specs = {env_id: spec for env_id, spec in gym.registry.items() if spec.entry_point == ENTRY_POINT}
    env = env.removeprefix("textgym:")
    if spec := specs.get(env) or specs.get(f"textgym/{env}"):
        keywords = {**spec.kwargs, **settings}
        config = load_config(keywords.pop("config", None), keywords)
        return config.within(spec.max_episode_steps or 0)
    if not Path(env).is_file():
        raise unknown("env", env, specs)
    return load_config(env, settings)


def config_in(section: Mapping[str, Any]) -> EnvConfig:
    """From a recipe's `env` section: any `id`, and keywords."""
    settings = dict(section)
    return config_of(str(settings.pop("id")), settings) if "id" in settings else EnvConfig(**settings)


def env_and_reward(keys: Any, origin: object) -> tuple[dict[str, Any], Any]:
    """The `env` section and any reward, from what a recipe, an env's file or a file of a reward alone holds."""
    if not keys:
        raise InputError(f"{origin} holds no reward.")
    if isinstance(keys, Mapping) and keys.get("text") and "env" not in keys and isinstance(keys["text"], Mapping):
        raise InputError(f"{origin} trains on running text, and has no reward.")
    if not isinstance(keys, Mapping) or not keys.keys() & {"env", "reward"}:
        return {"id": DEFAULT_ENV}, keys
    if "env" not in keys:
        env = {key: value for key, value in keys.items() if key != "reward"}
        return env if "data" in env else {"id": DEFAULT_ENV, **env}, keys["reward"]
    env = dict(keys["env"]) if isinstance(keys["env"], Mapping) else {"id": keys["env"]}
    return env, keys.get("reward", env.pop("reward", None))


def drop_untrusted(section: Any) -> bool:
    """Take the rewards whose code may not run out of a run's `env` section, and say whether there were any."""
    terms = section.get("reward") if isinstance(section, dict) else None
    if not isinstance(terms, list):
        return False
    section["reward"] = [t for t in terms if not (isinstance(t, dict) and isinstance(t.get("name"), Untrusted))]
    return len(section["reward"]) < len(terms)
