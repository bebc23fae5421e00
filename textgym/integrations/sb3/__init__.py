"""Stable-Baselines3 on textgym's envs."""

from textgym.errors import require

require("sb3", "stable_baselines3")

from textgym.integrations.sb3.features import WordFeatures  # noqa: E402
from textgym.integrations.sb3.policy import PriorPolicy  # noqa: E402
from textgym.integrations.sb3.runs import from_prior, save_run, to_policy  # noqa: E402
from textgym.integrations.sb3.vec_env import TextVecEnv  # noqa: E402

__all__ = ["PriorPolicy", "TextVecEnv", "WordFeatures", "from_prior", "save_run", "to_policy"]
