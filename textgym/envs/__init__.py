"""The environments: one batched core, and two thin views of it."""

from textgym.envs.config import EnvConfig
from textgym.envs.single import TextEnv
from textgym.envs.vector import TextVectorEnv

__all__ = ["EnvConfig", "TextEnv", "TextVectorEnv"]
