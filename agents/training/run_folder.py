"""A run folder: settings, metrics, samples, the policy, and the checkpoint that training resumes from."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from textgym.agents.evaluation.statistics import Metrics
from textgym.agents.policies import Policy
from textgym.agents.policies.storage import (
    as_arrays,
    as_tensors,
    describe_policy,
    load_policy,
    restore_policy,
    save_policy,
)
from textgym.agents.training.guards import check_finite
from textgym.agents.training.kl_controller import KLController
from textgym.agents.training.optimizer import Optimizer
from textgym.agents.training.task import Task
from textgym.errors import InputError
from textgym.storage.files import naming, write_atomically
from textgym.storage.run_config import Fingerprints, write_run_config
from textgym.storage.run_files import (
    CHECKPOINT_FILE,
    CONFIG_FILE,
    METRICS_FILE,
    OUTPUTS_FILE,
    PRIOR_FILE,
    REPORT_FILE,
    SAMPLES_FILE,
    read_metrics,
)
from textgym.storage.saved_policies import POLICY_FILE
from textgym.storage.tensor_files import read_tensors, write_tensors


class Training(Protocol):
    """What a checkpoint holds of a trainer."""

    policy: Policy
    task: Task
    heads: nn.ModuleList
    optimizer: Optimizer
    kl_controller: KLController
    best: tuple[float, dict[str, Tensor]] | None
    history: list[Metrics]


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()

    @classmethod
    def create(cls, path: str | Path) -> RunFolder:
        """Claim a folder that is new or empty."""
        folder = cls(path)
        folder.check_unused()
        folder.path.mkdir(parents=True, exist_ok=True)
        (folder.path / METRICS_FILE).touch(exist_ok=False)  # of two processes, only one gets past this
        return folder

    def check_unused(self) -> None:
        if self.path.is_file() or (self.path.exists() and any(self.path.iterdir())):
            raise InputError(f"{self.path} already exists. Choose another folder, or continue a run with --resume.")

    def write_config(self, recipe: Mapping[str, Any], fingerprints: Fingerprints) -> None:
        write_run_config(self.path, recipe, fingerprints)

    def write_metrics(self, history: Iterable[Metrics]) -> None:
        write_atomically(self.path / METRICS_FILE, "".join(map(_json_line, history)).encode())

    def append_metrics(self, metrics: Metrics) -> None:
        with naming(path := self.path / METRICS_FILE), path.open("a", encoding="utf-8") as file:
            file.write(_json_line(metrics))

    def append_samples(self, update: int, samples: Iterable[tuple[str, str]]) -> None:
        path = self.path / SAMPLES_FILE
        lines = "".join(_json_line({"update": update, "prompt": prompt, "text": text}) for prompt, text in samples)
        write_atomically(path, (path.read_bytes() if path.exists() else b"") + lines.encode())

    def write_report(self, scores: Metrics, outputs: Iterable[Mapping[str, Any]]) -> None:
        write_atomically(self.path / OUTPUTS_FILE, "".join(map(_json_line, outputs)).encode())
        write_atomically(self.path / REPORT_FILE, f"{json.dumps(scores, indent=1)}\n".encode())

    def write_checkpoint(self, trainer: Training) -> None:
        """All that resuming needs goes in one file, so no crash can leave parts of two updates."""
        best_score, best_weights = trainer.best or (None, {})
        parts = {
            "policy": trainer.policy.state_dict(),
            "best": best_weights,
            "task": trainer.task.state_dict()
            | {"kl_cost": torch.tensor(trainer.kl_controller.cost, dtype=torch.float64)},
            "heads": trainer.heads.state_dict(),
            **{f"adam{index}": moments for index, moments in trainer.optimizer.state_dict()["state"].items()},
        }
        tensors = {f"{part}/{name}": tensor for part, named in parts.items() for name, tensor in named.items()}
        check_finite(tensors)
        progress = {"updates": len(trainer.history), "best_score": best_score, "origin": trainer.policy.origin}
        write_tensors(self.path / CHECKPOINT_FILE, as_arrays(tensors), describe_policy(trainer.policy) | progress)
        save_policy(trainer.policy, self.path / POLICY_FILE, best_weights)

    def prior(self) -> Policy | None:
        """The policy that the run started from, if it learned in an env and its checkpoint is kept."""
        if (self.path / PRIOR_FILE).exists():
            return load_policy(self.path / PRIOR_FILE)
        return Checkpoint(self.path).prior() if (self.path / CHECKPOINT_FILE).exists() else None

    def read_checkpoint(self) -> Checkpoint | None:
        """None if the run ended before its first save."""
        if not (self.path / CHECKPOINT_FILE).exists() and not (self.path / POLICY_FILE).exists():
            return None
        return Checkpoint(self.path)


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        arrays, self._description = read_tensors(folder / CHECKPOINT_FILE)
        self._parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in as_tensors(arrays).items():
            part, _, name = key.partition("/")
            self._parts[part][name] = tensor

    def policy(self) -> Policy:
        policy = restore_policy(as_arrays(self._parts["policy"]), self._description, self._folder / CHECKPOINT_FILE)
        policy.origin = self._description["origin"]
        return policy

    def prior(self) -> Policy | None:
        task = as_arrays(self._parts["task"])
        weights = {name.removeprefix("prior."): task[name] for name in task if name.startswith("prior.")}
        return restore_policy(weights, self._description, self._folder / CHECKPOINT_FILE) if weights else None

    def restore(self, trainer: Training) -> None:
        """Bring a trainer, made with `policy()`, to the saved update."""
        parts, updates = self._parts, self._description["updates"]
        trainer.kl_controller.cost = float(parts["task"].pop("kl_cost", 0))
        try:
            trainer.task.load_state_dict(parts["task"])
            trainer.heads.load_state_dict(parts["heads"])
        except RuntimeError:
            raise InputError(f"{self._folder / CONFIG_FILE} has changed, and does not fit the checkpoint.") from None
        moments = {int(part.removeprefix("adam")): parts[part] for part in parts if part.startswith("adam")}
        trainer.optimizer.load_state_dict(trainer.optimizer.state_dict() | {"state": moments})
        trainer.best = (self._description["best_score"], parts["best"]) if parts["best"] else None
        logged = {metrics["update"]: metrics for metrics in read_metrics(self._folder)}
        trainer.history = [logged.get(update, {"update": update}) for update in range(1, updates + 1)]


def _json_line(values: Mapping[str, Any]) -> str:
    return json.dumps(values, ensure_ascii=False) + "\n"
