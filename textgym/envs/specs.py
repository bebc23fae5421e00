"""An env's `spec`, in values that JSON can hold."""

import dataclasses
import os
from enum import Enum
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from textgym.rewards import Reward, Term, parse_reward
from textgym.rewards.user_code import code_name
from textgym.settings import Settings, plain


class PlainSpec:
    """Stands for the attribute that `gym.make` and `gym.make_vec` set."""

    def __get__(self, env: object, owner: type | None = None) -> EnvSpec | None:
        return None if env is None else vars(env).get("spec")

    def __set__(self, env: object, spec: EnvSpec | None) -> None:
        vars(env)["spec"] = spec and dataclasses.replace(spec, kwargs=_as_json(spec.kwargs))


def _as_json(value: Any) -> Any:
    """What would not make the same env again, such as the user's own functions and terms, stays as it is."""
    if isinstance(value, Term | Reward):
        return value if any(map(code_name, reward := parse_reward(value))) else reward.to_config()
    if type(value) is dict:
        records = {"data": value["data"]} if type(value.get("data")) is list else {}  # too many to look through
        return {key: records.get(key) or _as_json(inner) for key, inner in value.items()}
    if type(value) in (list, tuple):
        return list(map(_as_json, value))
    is_config = isinstance(value, Settings) and "reward" in type(value).model_fields
    return plain(value) if isinstance(value, os.PathLike | Enum | np.generic | Settings) and not is_config else value
