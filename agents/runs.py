"""A recipe's run in its folder: started or resumed, logged, and saved as it goes."""

import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from textgym.agents.building import trainer_parts
from textgym.agents.recipes import Recipe, with_overrides
from textgym.agents.run_folder import RunFolder
from textgym.agents.task import Metrics
from textgym.agents.trainer import Trainer
from textgym.data.run_files import CONFIG_FILE
from textgym.errors import InputError
from textgym.settings import read_yaml

_MAY_CHANGE_ON_RESUME = {"updates", "device", "save_every", "tensorboard"}
_SAMPLES = 6


class Run:
    def __init__(self, recipe: Recipe, trainer: Trainer, folder: RunFolder) -> None:
        self.recipe, self.trainer, self.folder = recipe, trainer, folder
        self.total = _total_updates(recipe, trainer)
        self._board = _tensorboard(folder.path, trainer.updates) if recipe.tensorboard else None
        folder.write_config(_config(recipe, trainer))
        folder.write_metrics(trainer.history)

    @classmethod
    def start(cls, recipe: Recipe, path: Path) -> "Run":
        """Nothing is written until the recipe is known to be sound."""
        RunFolder(path).check_unused()
        trainer = Trainer(*trainer_parts(recipe))
        _total_updates(recipe, trainer)
        if recipe.tensorboard:
            _summary_writer()
        return cls(recipe, trainer, RunFolder.create(path))

    @classmethod
    def resume(cls, path: Path, overrides: Mapping[str, Any]) -> "Run":
        """Overrides may repeat the run's settings, or change how long and where it trains."""
        if not (path / CONFIG_FILE).is_file():
            raise InputError(f"There is no run to resume in {path}: it has no {CONFIG_FILE}.")
        folder, saved = RunFolder(path), read_yaml(path / CONFIG_FILE)
        checkpoint = folder.read_checkpoint()
        start = {"policy": checkpoint.policy()} if checkpoint else {}
        recipe = Recipe(**with_overrides(saved, overrides) | start)
        trainer = Trainer(*trainer_parts(recipe))
        now = _config(recipe, trainer)
        if changed := [
            key for key in saved if key not in _MAY_CHANGE_ON_RESUME and overrides and now.get(key) != saved[key]
        ]:
            raise InputError(
                f"{changed[0]} differs from the run's own setting in {path / CONFIG_FILE}. "
                f"To train on with new settings, start a run with policy={path}."
            )
        if checkpoint:
            checkpoint.restore(trainer)
        return cls(recipe, trainer, folder)

    def train(self, callback: Callable[[Metrics], object]) -> None:
        """Train to the end, or until `callback` returns False, and save."""
        saved_at = time.monotonic()

        def after_update(metrics: Metrics) -> object:
            nonlocal saved_at
            self._log(metrics)
            if time.monotonic() - saved_at >= self.recipe.save_every:
                self.folder.write_checkpoint(self.trainer)
                saved_at = time.monotonic()
            return callback(metrics)

        self.trainer.learn(max(0, self.total - self.trainer.updates), after_update)
        self.folder.write_checkpoint(self.trainer)
        if self._board:
            self._board.close()

    def samples(self) -> list[tuple[str, str]]:
        """Prompts and the policy's completions of them, which are also added to the folder."""
        prompts = self.trainer.task.sample_prompts(_SAMPLES)
        texts = self.trainer.policy.generate(prompts, seed=self.recipe.seed)
        self.folder.append_samples(self.trainer.updates, prompts, texts)
        return list(zip(prompts, texts, strict=True))

    def _log(self, metrics: Metrics) -> None:
        self.folder.append_metrics(metrics)
        for name, value in metrics.items() if self._board else ():
            if isinstance(value, float):
                self._board.add_scalar(name, value, metrics["update"])  # type: ignore[union-attr]


def _config(recipe: Recipe, trainer: Trainer) -> dict[str, Any]:
    logging = recipe.model_dump(include={"save_every", "tensorboard"})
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
