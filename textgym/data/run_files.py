"""The files of a run folder that can be read without torch."""

import contextlib
import itertools
import json
from pathlib import Path
from typing import Any

from textgym.errors import InputError

RUNS = Path("runs")
CONFIG_FILE = "config.yaml"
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


def new_run_path(name: str) -> Path:
    """The first of runs/NAME, runs/NAME-2 and so on that does not exist."""
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(RUNS / each for each in names if not (RUNS / each).exists())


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
