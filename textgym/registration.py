"""An env id is a YAML file over the one core."""

from pathlib import Path
from typing import Any

import gymnasium as gym

from textgym import envs_configs

CONFIGS = Path(envs_configs.__file__).parent
ENTRY_POINT = "textgym.envs:TextEnv"


def register(
    env_id: str, config: str | Path | None = None, *, max_episode_steps: int | None = None, **settings: Any
) -> None:
    """Register an id. `config` is a YAML file or a built-in id to start from; keywords override its keys."""
    if config is not None and Path(config).is_file():
        config = str(Path(config).resolve())
    gym.register(
        env_id,
        entry_point=ENTRY_POINT,
        vector_entry_point="textgym.envs:TextVectorEnv",
        max_episode_steps=max_episode_steps,
        kwargs={"config": config, **settings},
    )


def built_in_configs() -> dict[str, Path]:
    return {f"textgym/{path.stem}": path for path in sorted(CONFIGS.glob("*.yaml"))}


def built_in_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted((CONFIGS / "recipes").glob("*.yaml"))}


def built_in_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted((CONFIGS / "studies").glob("*.yaml"))}


def register_built_in() -> None:
    for env_id in built_in_configs():
        register(env_id, env_id)
