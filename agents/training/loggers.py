"""Send each update's numbers, and a table of its completions, to TensorBoard, W&B or MLflow."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from textgym.agents import distributed
from textgym.agents.evaluation.statistics import Metrics
from textgym.agents.training.metrics import Table
from textgym.errors import require
from textgym.storage.run_config import without_records

_TABLE_EVERY = 10  # updates


class Logger(ABC):
    """`folder` holds what it writes locally. It goes on with the same run after `updates` of them."""

    module: ClassVar[str]

    @abstractmethod
    def __init__(self, folder: Path, config: Mapping[str, Any], updates: int) -> None: ...

    @abstractmethod
    def log(self, update: int, numbers: dict[str, float], table: Table | None) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class TensorBoard(Logger):
    module = "tensorboard"

    def __init__(self, folder: Path, config: Mapping[str, Any], updates: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._writer = SummaryWriter(folder / "tensorboard", purge_step=updates + 1)

    def log(self, update: int, numbers: dict[str, float], table: Table | None) -> None:
        for name, value in numbers.items():
            self._writer.add_scalar(name, value, update)
        if table:
            rows = [map(_as_markdown, table), ["---"] * len(table)]
            rows += [map(_as_markdown, row) for row in zip(*table.values(), strict=True)]
            self._writer.add_text("completions", "\n".join(f"| {' | '.join(row)} |" for row in rows), update)

    def close(self) -> None:
        self._writer.close()


def _as_markdown(value: Any) -> str:
    """With every mark as an entity, so that text stays text."""
    if isinstance(value, float):
        return f"{value:.4g}"
    return re.sub(r"[^\w ,.\n]|_", lambda mark: f"&#{ord(mark[0])};", str(value)).replace("\n", "<br>")


class WeightsAndBiases(Logger):
    """The `WANDB_` variables choose the project and the mode."""

    module = "wandb"

    def __init__(self, folder: Path, config: Mapping[str, Any], updates: int) -> None:
        import wandb

        self._table, kept = wandb.Table, folder / "wandb-id.txt"
        resumed: dict[str, Any] = {"id": kept.read_text(), "resume": "allow"} if updates and kept.exists() else {}
        self._run = wandb.init(dir=folder, config=dict(config), reinit="create_new", **resumed)
        self._run.define_metric("*", step_metric="update")  # its own steps cannot go back to a checkpoint's
        kept.write_text(self._run.id)

    def log(self, update: int, numbers: dict[str, float], table: Table | None) -> None:
        rows = table and [*map(list, zip(*table.values(), strict=True))]
        tables = {"completions": self._table([*table], rows, allow_mixed_types=True)} if table else {}
        self._run.log({"update": update, **numbers, **tables})

    def close(self) -> None:
        self._run.finish()


class MLflow(Logger):
    """`MLFLOW_TRACKING_URI` and `MLFLOW_EXPERIMENT_NAME` choose the store and the experiment."""

    module = "mlflow"

    def __init__(self, folder: Path, config: Mapping[str, Any], updates: int) -> None:
        import mlflow

        self._mlflow, self._client, kept = mlflow, mlflow.MlflowClient(), folder / "mlflow-id.txt"
        is_resumed = updates and kept.exists() and self._has_run(kept.read_text())
        self._run = mlflow.start_run(kept.read_text() if is_resumed else None, run_name=folder.name, nested=True).info
        if not is_resumed:
            mlflow.log_params({key: str(value)[:500] for key, value in config.items()})
        kept.write_text(self._run.run_id)

    def log(self, update: int, numbers: dict[str, float], table: Table | None) -> None:
        named = {re.sub(r"[^\w./ -]", "_", name): value for name, value in numbers.items()}
        self._mlflow.log_metrics(named, update, run_id=self._run.run_id)
        if table:
            self._client.log_table(self._run.run_id, table, f"completions/{update}.json")

    def close(self) -> None:
        self._mlflow.end_run()

    def _has_run(self, run_id: str) -> bool:
        """It may not, if the folder comes from another machine."""
        try:
            return bool(self._client.get_run(run_id).info.lifecycle_stage == "active")
        except self._mlflow.MlflowException:
            return False


LOGGERS: dict[str, type[Logger]] = {kind.module: kind for kind in (TensorBoard, WeightsAndBiases, MLflow)}


def check_installed(names: Sequence[str]) -> None:
    for name in names:
        require(name, LOGGERS[name].module)


def new_log_folder() -> Path:
    """For an agent that has no run folder."""
    return Path("runs") / time.strftime("logs-%Y%m%d-%H%M%S")


class Loggers:
    """Of several processes, the first logs for all. No listed records are sent with the settings."""

    def __init__(
        self, names: Sequence[str], folder: Path, config: Callable[[], Mapping[str, Any]], updates: int
    ) -> None:
        self._loggers: list[Logger] = []
        for name in () if distributed.rank else dict.fromkeys(names):
            folder.mkdir(parents=True, exist_ok=True)
            self._loggers.append(LOGGERS[name](folder, without_records(config()), updates))

    def log(self, metrics: Metrics, table: Table) -> None:
        update, numbers = metrics["update"], {key: value for key, value in metrics.items() if isinstance(value, float)}
        for logger in self._loggers:
            logger.log(update, numbers, table if update == 1 or update % _TABLE_EVERY == 0 else None)

    def close(self) -> None:
        for logger in self._loggers:
            logger.close()
