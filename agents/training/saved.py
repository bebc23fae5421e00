"""Measure a saved policy on its run's own task."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from textgym.agents.evaluation.played_split import evaluate_policy
from textgym.agents.evaluation.statistics import Metrics
from textgym.agents.policies import load_policy
from textgym.agents.policies.vision import extract_features
from textgym.agents.training.recipes import DEFAULT_RECIPE, SAMPLING_KEYS, Recipe, read_recipe, with_overrides
from textgym.agents.training.run_folder import RunFolder
from textgym.agents.training.text_task import TextTask
from textgym.data.corpus import load_corpus
from textgym.data.sources import SPLITS
from textgym.envs import TextVectorEnv
from textgym.envs.config import config_in, drop_untrusted
from textgym.envs.fingerprints import first_change, sources_of
from textgym.errors import InputError
from textgym.storage.run_config import read_run_config
from textgym.storage.run_files import CONFIG_FILE
from textgym.storage.saved_policies import run_folder_of


def evaluate_saved(
    policy: str,
    overrides: Mapping[str, Any],
    *,
    split: str | None = None,
    recipe: str | None = None,
    episodes: int | None = None,
    temperature: float | None = None,
) -> Metrics:
    """On `recipe`'s task, if one is named. The run's own reward is left out where its code is not trusted."""
    model, folder = load_policy(policy), run_folder_of(policy)
    own = recipe is None and folder is not None
    keys = read_recipe(folder / CONFIG_FILE if folder and own else recipe or DEFAULT_RECIPE)
    partial = own and drop_untrusted(keys.get("env"))
    overrides = {f"decoding.{key}" if key in SAMPLING_KEYS else key: value for key, value in overrides.items()}
    given = {key.rpartition(".")[2] for key in overrides}
    if "data" in given and not (own and folder and _has_moved(folder, Recipe(**with_overrides(keys, overrides)))):
        overrides = {"held_out": 0, **overrides}  # new data is measured whole
    elif own and "held_out" in given:
        raise InputError("Another held_out would put examples that the run trained on into the test split.")
    chosen = Recipe(**with_overrides(keys, overrides))
    model.to(chosen.torch_device())
    if chosen.text is not None:
        task = TextTask(chosen.text, chosen.training(), model.vocab)
        split = split or _best_split(task.streams)
        return {"split": split, "perplexity": task.perplexity(model, split)}

    config = config_in(chosen.env or {}).model_copy(update={"vocabulary": model.vocab})
    config = config.model_copy(update={"split": split or _best_split(load_corpus(config).sources)})
    prior = RunFolder(folder).prior() if folder else None
    prior = prior and prior.to(model.device)
    decoding = chosen.decoding.model_dump() if temperature is None else {"temperature": temperature}
    extract_features(config, model.device)
    metrics = evaluate_policy(model, config, prior=prior, episodes=episodes, seed=chosen.seed, **decoding)
    metrics["signature"] = TextVectorEnv(config).reward.signature
    if partial and not {"reward", "env.reward", "env"} & overrides.keys():
        message = "the run's reward names code, which was not run, so there is no total. Add --trust to run it."
        warnings.warn(message, stacklevel=2)
        del metrics["reward"], metrics["signature"]
    return {"split": config.split, **metrics}


def _has_moved(folder: Path, recipe: Recipe) -> bool:
    """Whether the recipe's data is the run's own, in another place."""
    before = {role: files for role, files in read_run_config(folder).fingerprints.items() if role in SPLITS}
    now = {split: source.digests() for split, source in sources_of(recipe.task_settings()).items()}
    return bool(before) and before != now and first_change(before, now) is None


def _best_split(splits: Mapping[str, Any]) -> str:
    return next(split for split in ("test", "valid", "train") if split in splits)
