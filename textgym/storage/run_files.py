"""The files of a run folder that can be read without torch."""

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from textgym.errors import InputError
from textgym.settings import CONFIG_FILE as CONFIG_FILE
from textgym.storage.files import locked

RUNS = Path("runs")
METRICS_FILE = "metrics.jsonl"
SAMPLES_FILE = "samples.jsonl"
REPORT_FILE = "report.json"
OUTPUTS_FILE = "outputs.jsonl"
PRETRAINED_FOLDER = "pretrained"
PRIOR_FILE = "prior.safetensors"  # of a run that another library trained
CHECKPOINT_FILE = "checkpoint.safetensors"
FILES_TO_RESUME = [
    f"{stage}{name}" for stage in ("", f"{PRETRAINED_FOLDER}/") for name in (CONFIG_FILE, METRICS_FILE, CHECKPOINT_FILE)
]


def new_run_paths(name: str) -> Iterator[Path]:
    """Those of runs/NAME, runs/NAME-2 and so on that do not exist."""
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return (RUNS / each for each in names if not (RUNS / each).exists())


@contextlib.contextmanager
def claimed(folders: Iterable[Path]) -> Iterator[Path]:
    """The first of the folders in which no other process is training, less what a killed one left half written."""
    for folder in folders:
        with locked(folder, wait=False) as is_ours:
            if is_ours:
                _tidy(folder)
                yield folder
                return
    raise InputError(f"Another process is training in {folder}. Wait for it, or choose another folder.")


def _tidy(folder: Path) -> None:
    for stage in (folder, folder / PRETRAINED_FOLDER):
        if (metrics := stage / METRICS_FILE).is_file() or (stage / CONFIG_FILE).is_file():
            for partial in stage.glob(".*.partial"):
                partial.unlink()
            if list(stage.iterdir()) == [metrics] and not metrics.stat().st_size:  # it died before its config
                metrics.unlink()


def out_of_patience(history: Sequence[Mapping[str, Any]], patience: int | None) -> bool:
    """Whether a run's last `patience` validations have all failed to beat the best before them."""
    if not patience or not history or "valid/score" not in history[-1]:
        return False
    scores = [metrics["valid/score"] for metrics in history if "valid/score" in metrics]
    return len(scores) - 1 - scores.index(max(scores)) >= patience


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    """One dict for each update, without a last line that a crash cut short."""
    path = folder / METRICS_FILE
    if not path.is_file():
        raise InputError(f"{folder} is not a run folder: it has no {METRICS_FILE}.")
    history = []
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1], 1):
        metrics = None
        with contextlib.suppress(ValueError):
            metrics = json.loads(line)
        if not isinstance(metrics, dict) or "update" not in metrics:
            raise InputError(f"{path}, line {number} is damaged. Delete that line.")
        history.append(metrics)
    return history
