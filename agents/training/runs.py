"""A recipe's run in its folder: started or resumed, logged, and saved as it goes."""

import contextlib
import math
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from textgym.agents import distributed
from textgym.agents.evaluation.played_split import PlayedSplit
from textgym.agents.evaluation.statistics import Metrics
from textgym.agents.policies import Policy
from textgym.agents.training.building import trainer_parts
from textgym.agents.training.env_task import EnvTask
from textgym.agents.training.loggers import check_installed
from textgym.agents.training.recipes import Recipe, with_overrides
from textgym.agents.training.resuming import check_settings, checked_task, without_repeats
from textgym.agents.training.run_folder import RunFolder
from textgym.agents.training.splits import check_stages
from textgym.agents.training.trainer import Trainer
from textgym.envs import TextVectorEnv
from textgym.envs.fingerprints import DATA_KEYS
from textgym.errors import InputError
from textgym.storage.run_config import read_run_config
from textgym.storage.run_files import CONFIG_FILE, PRETRAINED_FOLDER, PRIOR_FILE

_SAMPLES, _TRIAL_EPISODES = 6, 64


class Run:
    def __init__(self, recipe: Recipe, trainer: Trainer, folder: RunFolder) -> None:
        self.recipe, self.trainer, self.folder = recipe, trainer, folder
        self.total = _total_updates(recipe, trainer)
        trainer.report_to, trainer.log_folder = recipe.loggers(), folder.path
        check_installed(trainer.report_to)
        _check_same_everywhere(self.total, trainer)
        folder.write_config(_config(recipe, trainer), trainer.fingerprints)
        folder.write_metrics(trainer.history)

    @classmethod
    def start(cls, recipe: Recipe, path: Path) -> Run:
        """Nothing is written until the recipe is known to be sound."""
        RunFolder(path).check_unused()
        trainer = _checked_trainer(recipe)
        return cls(recipe, trainer, RunFolder.create(path))

    @classmethod
    def resume(cls, path: Path, overrides: Mapping[str, Any]) -> Run:
        """Overrides may repeat the run's settings, change how long and where it trains, or follow moved files."""
        folder, saved = RunFolder(path), read_run_config(path)
        asked = with_overrides(saved.keys, overrides)
        checked_task(saved, Recipe(**asked), path)
        checkpoint = folder.read_checkpoint()
        start = checkpoint and checkpoint.policy()
        if start and isinstance(start.origin, str) and isinstance(saved.keys.get("policy"), str):
            start.origin = saved.keys["policy"]
        recipe = Recipe(**asked | ({"policy": start} if start else {}))
        trainer = Trainer(*trainer_parts(recipe, resuming=True))
        now = _config(recipe, trainer)
        check_settings(with_overrides(saved.keys, {}), asked, recipe.model_dump(exclude={"policy"}) | now, path)
        if checkpoint:
            checkpoint.restore(trainer)
        if now["updates"] < trainer.updates:
            raise InputError(f"The run in {path} has already made {trainer.updates} updates.")
        return cls(recipe, trainer, folder)

    @property
    def finished(self) -> bool:
        return self.trainer.updates >= self.total or self.trainer.out_of_patience

    def train(self, callback: Callable[[Metrics], object]) -> None:
        """Train to the end, or until `callback` returns False, and save."""
        saved_at = time.monotonic()

        def after_update(metrics: Metrics) -> object:
            nonlocal saved_at
            self.folder.append_metrics(metrics)
            if time.monotonic() - saved_at >= self.recipe.save_every and not distributed.rank:
                self.folder.write_checkpoint(self.trainer)
                saved_at = time.monotonic()
            return callback(metrics)

        try:
            self.trainer.learn(0 if self.finished else self.total - self.trainer.updates, after_update)
        except InputError:
            # The updates before a reward failed are sound. Running text has already moved on in its streams.
            if self.trainer.is_between_updates and isinstance(self.trainer.task, EnvTask) and distributed.size == 1:
                with contextlib.suppress(InputError):
                    self.folder.write_checkpoint(self.trainer)
            raise
        self.folder.write_checkpoint(self.trainer)

    def samples(self, policy: Policy) -> list[tuple[str, str]]:
        """Prompts and the policy's completions of them, which are also added to the folder."""
        samples = self.trainer.task.samples(policy, _SAMPLES)
        self.folder.append_samples(self.trainer.updates, samples)
        return samples

    def report(self) -> tuple[Metrics, list[dict[str, Any]]] | None:
        """The best policy's scores and outputs on the test split; under `start`, the first policy's scores."""
        task = self.trainer.task
        if not (self.recipe.report and isinstance(task, EnvTask)):
            return None
        if "test" not in task.env.splits:
            warnings.warn("There is no report, because the data has no test split.", stacklevel=2)
            return None
        config, decoding = task.env.config.model_copy(update={"split": "test"}), self.recipe.decoding
        policies = self.trainer.best_policy(), task.prior
        played, first = (PlayedSplit(policy, config, decoding, seed=self.recipe.seed) for policy in policies)
        scores = played.statistics(task.prior) | played.corpus_scores() | {"signature": task.env.reward.signature}
        report = {"split": "test", **scores, "start": first.statistics() | first.corpus_scores()}
        self.folder.write_report(report, outputs := played.outputs())
        return report, outputs


def new_runs(recipe: Recipe, path: Path) -> Iterator[Run]:
    """A recipe's stages: any pretraining, then the run itself. Finish each before asking for the next."""
    if (first := recipe.first_stage()) is None:
        yield Run.start(recipe, path)
        return
    RunFolder(path).check_unused()
    check_stages(first, recipe)
    _checked_trainer(first)
    trainer = _checked_trainer(recipe)
    keys, fingerprints = recipe.given_keys() | trainer.task.recipe_keys(), trainer.fingerprints
    del trainer
    RunFolder.create(path).write_config(keys, fingerprints)
    yield from resumed_runs(path, {})


def resumed_runs(path: Path, overrides: Mapping[str, Any]) -> Iterator[Run]:
    """The stages that are left. While a run pretrains, its config is the whole recipe."""
    if not (path / CONFIG_FILE).is_file():
        raise InputError(
            f"There is no run to resume in {path}: it has no {CONFIG_FILE}. Leave out --resume to start one."
        )
    if (path / PRIOR_FILE).exists():
        raise InputError(
            f"Another library trained {path}. To train on from its weights, start a run with policy={path}"
        )
    saved, inner = read_run_config(path), path / PRETRAINED_FOLDER
    overrides = without_repeats(overrides, saved)
    if saved.keys.get("pretrain") is None:
        yield Run.resume(path, overrides)
        return
    asked, own = with_overrides(saved.keys, overrides), Recipe(**saved.keys)
    task, fingerprints = checked_task(saved, Recipe(**asked), path)
    recipe = Recipe(**asked | task)
    check_settings(own.model_dump(), recipe.model_dump(), recipe.model_dump(), path)
    if (first := recipe.first_stage()) and (inner / CONFIG_FILE).is_file():
        run = Run.resume(inner, first.model_dump(include={"device"}) | _task_changes(own.first_stage() or own, first))
    elif first:
        inner.mkdir(exist_ok=True)
        run = Run(first, Trainer(*trainer_parts(first)), RunFolder(inner))
    RunFolder(path).write_config(recipe.given_keys(), fingerprints)
    if first:
        yield run
    recipe = Recipe(**recipe.given_keys() | {"policy": str(inner), "pretrain": None})
    yield Run(recipe, Trainer(*trainer_parts(recipe, resuming=True)), RunFolder(path))


def _task_changes(before: Recipe, now: Recipe) -> dict[str, Any]:
    """The overrides that say where a stage's files have moved to."""
    kind = "env" if now.text is None else "text"
    old, new = (recipe.given_keys().get(kind) or {} for recipe in (before, now))
    return {f"{kind}.{key}": new[key] for key in (*DATA_KEYS, "reward") if key in new and new[key] != old.get(key)}


def _checked_trainer(recipe: Recipe) -> Trainer:
    trainer = Trainer(*trainer_parts(recipe))
    _total_updates(recipe, trainer)
    trainer.task.samples(trainer.policy, _TRIAL_EPISODES)  # a reward that cannot be paid fails here
    if recipe.report and isinstance(task := trainer.task, EnvTask) and "test" in task.env.splits:
        TextVectorEnv(task.env.config.model_copy(update={"split": "test"})).reset()  # and so does a bad test split
    check_installed(recipe.loggers())
    return trainer


def _check_same_everywhere(total: int, trainer: Trainer) -> None:
    """Also gives every process the first one's weights, which another processor might have drawn differently."""
    if distributed.size == 1:
        return
    task = trainer.task
    settings = total, trainer.config.model_dump(exclude={"device"}), trainer.objectives, task.vocab.digest
    if len(set(distributed.gathered(repr((settings, task.fingerprint()))))) > 1:
        raise InputError(
            "The processes differ in their settings or data. Give every machine the same command and files."
        )
    for module in (trainer.policy, trainer.heads, task):
        distributed.copy_from_first(module)


def _config(recipe: Recipe, trainer: Trainer) -> dict[str, Any]:
    logging = recipe.model_dump(include={"save_every", "tensorboard", "report", "started_with"})
    return {"name": recipe.name, **trainer.recipe(), "updates": _total_updates(recipe, trainer), **logging}


def _total_updates(recipe: Recipe, trainer: Trainer) -> int:
    if recipe.updates is not None:
        return recipe.updates
    if recipe.epochs is None:
        raise InputError("A recipe needs `updates` or `epochs`.")
    return math.ceil(recipe.epochs * trainer.task.updates_per_epoch)
