"""A reward design as plain values, which a file or a program can hold."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import Field, field_validator

from textgym.envs.config import DEFAULT_ENV, config_in, drop_untrusted, env_and_reward
from textgym.errors import InputError
from textgym.lab.explanation import Explanation
from textgym.registration import built_in_recipes
from textgym.rewards import parse_reward
from textgym.settings import Settings, parse_yaml, read_yaml
from textgym.storage.run_config import as_current, load_config_file, read_run_config
from textgym.storage.saved_policies import BUILT_IN, POLICY_FILE, run_folder_of

_TRAINED_AS = "sentence-completion"


def env_section(env: str | Path | None, policy: str | Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    """An env as a recipe holds it. With no `env`, it is the run's own, less code that is untrusted or has changed."""
    if env is not None:
        return {"id": str(env), **settings}
    folder = run_folder_of(policy)
    own = read_run_config(folder, edited_code=False).keys.get("env") if folder else None
    if drop_untrusted(own) and "reward" not in settings:
        message = f"The reward of {policy} names code, which is left out. Add --trust, or name it as the reward."
        warnings.warn(message, stacklevel=2)
    return {**(own or {"id": DEFAULT_ENV}), **settings}


class Design(Settings):
    env: dict[str, Any] = Field(default_factory=lambda: {"id": DEFAULT_ENV})
    """Its `id` and keywords, without the reward."""
    policy: str = BUILT_IN
    reward: Any = None
    """None is the env's own."""
    beta: float | None = Field(None, gt=0)
    updates: int = Field(400, ge=1, le=1_000_000)

    @field_validator("env", mode="before")
    @classmethod
    def _id_alone(cls, env: Any) -> Any:
        return {"id": env} if isinstance(env, str) else env

    @classmethod
    def load(cls, path: str | Path, policy: str | None = None) -> Self:
        """`policy` stands in for a recipe's new model; by default, that is the run which the file lies in."""
        run, keys = Path(path).parent, load_config_file(Path(path))
        return cls._of(keys, path, policy or (str(run) if (run / POLICY_FILE).exists() else None))

    @classmethod
    def from_yaml(cls, text: str | bytes, origin: object) -> Self:
        """From a recipe, an env's file, or a reward alone. Nothing that it names is opened or run."""
        return cls._of(as_current(parse_yaml(text, origin), Path(str(origin))), origin, None)

    @classmethod
    def _of(cls, keys: Any, origin: object, trained: str | None) -> Self:
        env, reward = env_and_reward(keys, origin)
        recipe = keys if isinstance(keys, Mapping) and "env" in keys else {}
        given = {"policy": recipe.get("policy"), "beta": recipe.get("kl"), "updates": recipe.get("updates")}
        if isinstance(given["policy"], Mapping):
            if trained is None:
                raise InputError(f"{origin} trains a new model. Train it, and give its run folder as the policy.")
            given["policy"] = trained
        return cls(env=env, reward=reward, **{key: value for key, value in given.items() if value})

    def with_own_reward(self) -> Self:
        """With the env's reward, if the design has none."""
        return self if self.reward is not None else self.model_copy(update={"reward": config_in(self.env).reward})

    def lab_keywords(self) -> dict[str, Any]:
        """`Lab(**design.lab_keywords())` has this env, policy and reward."""
        settings = self._env_with_reward()
        return {"env": settings.pop("id", None), "policy": self.policy, **settings}

    def recipe(self) -> dict[str, Any]:
        """The default recipe's way of training, on this design."""
        keys = read_yaml(built_in_recipes()[_TRAINED_AS])
        own = {"env": self._plain_env(), "policy": self.policy, "kl": self.beta or keys["kl"]}
        own["updates"] = self.updates
        return own | {key: value for key, value in keys.items() if key not in (*own, "description")}

    def to_yaml(self) -> str:
        """A recipe for `textgym train`."""
        return yaml.safe_dump(self.recipe(), sort_keys=False, allow_unicode=True, default_flow_style=None)

    def to_python(self, episode: Explanation) -> str:
        """A program that makes the env, plays the same episode and prints its rewards."""
        settings = self._plain_env()
        env_id = settings.pop("id", None)
        if config_in({**self.env, "reward": []}).vocabulary != self.policy:
            settings["vocabulary"] = self.policy
        keywords = "".join(f"    {key}={_literal(value)},\n" for key, value in settings.items())
        options = {"prompt": episode.prompt, **({"references": episode.references} if episode.references else {})}
        steps = episode.actions.tolist()
        return _PROGRAM.format(first=_first_arguments(env_id), keywords=keywords, options=options, actions=steps)

    def _plain_env(self) -> dict[str, Any]:
        """With functions and terms by their names."""
        try:
            yaml.safe_dump(self.reward)
        except yaml.YAMLError:
            return {**self.env, "reward": parse_reward(self.reward).to_config()}
        return self._env_with_reward()

    def _env_with_reward(self) -> dict[str, Any]:
        return dict(self.env) if self.reward is None else {**self.env, "reward": self.reward}


_PROGRAM = """import gymnasium as gym
import textgym

env = gym.make(
    {first},
{keywords})
env.reset(options={options!r})
for action in {actions}:
    observation, reward, terminated, truncated, info = env.step(action)
    print(env.unwrapped.vocab.words[action], reward, info["rewards"])
"""


def _first_arguments(env_id: str | None) -> str:
    """Any id leads to the one core, so it also serves an env's file, or an env that is all keywords."""
    if env_id is None or Path(env_id).is_file():
        return f"{DEFAULT_ENV!r},\n    config={env_id!r}"
    return repr(env_id if "/" in env_id else f"textgym/{env_id}")


def _literal(value: Any) -> str:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + "".join(f"        {item!r},\n" for item in value) + "    ]"
    return repr(value)
