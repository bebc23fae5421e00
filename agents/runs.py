"""A recipe's run in its folder: started or resumed, logged, and saved as it goes."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from textgym.agents import distributed
from textgym.agents.building import trainer_parts
from textgym.agents.env_task import EnvTask
from textgym.agents.evaluation import PlayedSplit
from textgym.agents.policies import Policy
from textgym.agents.recipes import Recipe, with_overrides
from textgym.agents.run_folder import RunFolder
from textgym.agents.task import Metrics
from textgym.agents.trainer import Trainer
from textgym.data.run_files import CONFIG_FILE, PRETRAINED_FOLDER, PRIOR_FILE
from textgym.errors import InputError
from textgym.settings import read_yaml

_MAY_CHANGE_ON_RESUME = {"updates", "device", "save_every", "tensorboard", "patience", "report"}
_SAMPLES, _TRIAL_EPISODES = 6, 64


class Run:
    def __init__(self, recipe: Recipe, trainer: Trainer, folder: RunFolder) -> None:
        self.recipe, self.trainer, self.folder = recipe, trainer, folder
        self.total = _total_updates(recipe, trainer)
        self._board = _tensorboard(folder.path, trainer.updates) if recipe.tensorboard else None
        _check_same_everywhere(self.total, trainer)
        folder.write_config(_config(recipe, trainer))
        folder.write_metrics(trainer.history)

    @classmethod
    def start(cls, recipe: Recipe, path: Path) -> "Run":
        """Nothing is written until the recipe is known to be sound."""
        RunFolder(path).check_unused()
        trainer = _checked_trainer(recipe)
        return cls(recipe, trainer, RunFolder.create(path))

    @classmethod
    def resume(cls, path: Path, overrides: Mapping[str, Any]) -> "Run":
        """Overrides may repeat the run's settings, or change how long and where it trains."""
        folder, saved = RunFolder(path), read_yaml(path / CONFIG_FILE)
        checkpoint = folder.read_checkpoint()
        start = {"policy": checkpoint.policy()} if checkpoint else {}
        recipe = Recipe(**with_overrides(saved, overrides) | start)
        trainer = Trainer(*trainer_parts(recipe))
        now = _config(recipe, trainer)
        if overrides:
            _check_unchanged(saved | {"pretrain": None}, now | {"pretrain": recipe.pretrain}, path)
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
            self._log(metrics)
            if time.monotonic() - saved_at >= self.recipe.save_every and not distributed.rank:
                self.folder.write_checkpoint(self.trainer)
                saved_at = time.monotonic()
            return callback(metrics)

        self.trainer.learn(0 if self.finished else self.total - self.trainer.updates, after_update)
        self.folder.write_checkpoint(self.trainer)
        if self._board:
            self._board.close()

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

    def _log(self, metrics: Metrics) -> None:
        self.folder.append_metrics(metrics)
        for name, value in metrics.items() if self._board else ():
            if isinstance(value, float):
                self._board.add_scalar(name, value, metrics["update"])  # type: ignore[union-attr]


def new_runs(recipe: Recipe, path: Path) -> Iterator[Run]:
    """A recipe's stages: any pretraining, then the run itself. Finish each before asking for the next."""
    if (first := recipe.first_stage()) is None:
        yield Run.start(recipe, path)
        return
    RunFolder(path).check_unused()
    _checked_trainer(first)
    keys = _checked_trainer(recipe).recipe()
    task = {key: keys[key] for key in ("env", "text") if key in keys}  # with files named from any folder
    RunFolder.create(path).write_config(recipe.given_keys() | task)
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
    saved, inner = read_yaml(path / CONFIG_FILE), path / PRETRAINED_FOLDER
    repeated = (saved.get("started_with") or {}).items()
    overrides = {key: value for key, value in overrides.items() if (key, value) not in list(repeated)}
    if not saved.get("pretrain"):
        yield Run.resume(path, overrides)
        return
    recipe = Recipe(**with_overrides(saved, overrides))
    _check_unchanged(Recipe(**saved).model_dump(), recipe.model_dump(), path)
    if (first := recipe.first_stage()) and (inner / CONFIG_FILE).is_file():
        yield Run.resume(inner, first.model_dump(include={"device"}))
    elif first:
        inner.mkdir(exist_ok=True)
        yield Run(first, Trainer(*trainer_parts(first)), RunFolder(inner))
    recipe = Recipe(**recipe.given_keys() | {"policy": str(inner), "pretrain": None})
    yield Run(recipe, Trainer(*trainer_parts(recipe)), RunFolder(path))


def _checked_trainer(recipe: Recipe) -> Trainer:
    trainer = Trainer(*trainer_parts(recipe))
    _total_updates(recipe, trainer)
    trainer.task.samples(trainer.policy, _TRIAL_EPISODES)  # a reward that cannot be paid fails here
    if recipe.tensorboard:
        _summary_writer()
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


def _check_unchanged(saved: Mapping[str, Any], now: Mapping[str, Any], path: Path) -> None:
    if changed := [key for key in saved if key not in _MAY_CHANGE_ON_RESUME and not _holds(now.get(key), saved[key])]:
        raise InputError(
            f"{changed[0]} differs from the run's own setting in {path / CONFIG_FILE}. "
            f"For other settings, start a new run; policy={path} starts it from this one's saved weights."
        )


def _holds(now: Any, saved: Any) -> bool:
    """Whether a setting is as it was saved. A saved section lacks the keys that later versions have added."""
    if isinstance(now, Mapping) and isinstance(saved, Mapping):
        added = (now[key] for key in now.keys() - saved.keys())
        return not any(added) and all(_holds(now.get(key), saved[key]) for key in saved)
    return bool(now == saved)


def _config(recipe: Recipe, trainer: Trainer) -> dict[str, Any]:
    logging = recipe.model_dump(include={"save_every", "tensorboard", "report", "started_with"})
    return {"name": recipe.name, **trainer.recipe(), "updates": _total_updates(recipe, trainer), **logging}


def _total_updates(recipe: Recipe, trainer: Trainer) -> int:
    if recipe.updates is not None:
        return recipe.updates
    if recipe.epochs is None:
        raise InputError("A recipe needs `updates` or `epochs`.")
    return math.ceil(recipe.epochs * trainer.task.updates_per_epoch)


def _tensorboard(folder: Path, updates: int) -> Any:
    return _summary_writer()(folder / "tensorboard", purge_step=updates + 1)


def _summary_writer() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise InputError("tensorboard=true needs TensorBoard: pip install tensorboard") from None
    return SummaryWriter
