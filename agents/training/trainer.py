"""The one training loop: a weighted sum of objectives, minimised by Adam.

To add a method, subclass `Objective` with a `name` and a `loss(rollout, head)`, as each file of `objectives/` does;
importing it is enough. Its `needs` name the parts of the `Rollout` to collect, and `head` is any weights of its own.
"""

import contextlib
import copy
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from textgym.agents import distributed
from textgym.agents.evaluation.statistics import Metrics
from textgym.agents.policies import Policy
from textgym.agents.training.config import TrainingConfig
from textgym.agents.training.kl_controller import KLController
from textgym.agents.training.loggers import Loggers, check_installed, new_log_folder
from textgym.agents.training.metrics import Table, completions_table, statistics
from textgym.agents.training.objective import Objective
from textgym.agents.training.optimizer import Optimizer
from textgym.agents.training.rollout import rescored
from textgym.agents.training.run_folder import RunFolder
from textgym.agents.training.schedules import value_at
from textgym.agents.training.task import Task
from textgym.envs.fingerprints import fingerprints_if_found
from textgym.errors import InputError
from textgym.rewards.batch_functions import TRAINER_STATE, TrainerState
from textgym.storage.run_files import out_of_patience


class Trainer:
    """Trains a policy in place. An update's randomness depends on the seed and its number alone."""

    def __init__(self, task: Task, policy: Policy, objectives: Sequence[Objective], config: TrainingConfig) -> None:
        self.task, self.objectives, self.config = task, objectives, config
        self.policy = policy.to(config.torch_device())
        self.history: list[Metrics] = []
        self.best: tuple[float, dict[str, Tensor]] | None = None
        """The best validation score so far, and the weights that gave it."""
        self.is_between_updates = True
        """False while the weights are ahead of `history`."""
        self._folder: RunFolder | None = None
        self.report_to, self.log_folder = tuple[str, ...](config.report_to), new_log_folder()
        _apply_settings(policy, objectives, config)
        task.prepare(policy, objectives)
        self.fingerprints = fingerprints_if_found(task.settings)
        """Of the data and the reward's code, as training found them."""
        with seeded(config.seed, policy.device):
            self.heads = nn.ModuleList(objective.make_head(policy) for objective in objectives).to(policy.device)
        self.optimizer = Optimizer(policy, self.heads, config)
        self.kl_controller = KLController(config.kl, config.target_kl)

    def _update(self, progress: float, state: TrainerState) -> tuple[Metrics, Table]:
        """Collect a rollout, descend on the objectives' losses, steer the KL's cost, and give what to log."""
        weights = {objective.name: value_at(objective.weight, progress) for objective in self.objectives}
        active = [(each, head) for each, head in zip(self.objectives, self.heads, strict=True) if weights[each.name]]
        needs, kl_cost = {need for objective, _ in active for need in objective.needs}, self.kl_controller.cost

        with self._autocast():
            rollout = self.task.collect(self.policy, needs, self.updates, progress, kl_cost)
            for objective, head in active:
                rollout.prepared[objective.name] = objective.prepare(rollout, head)

        self.optimizer.schedule(progress)
        logged: Metrics = {}
        steps = max((objective.steps_per_batch() for objective, _ in active), default=0)  # PPO takes several
        for step in range(steps):
            with self._autocast():
                rollout = rescored(rollout) if step else rollout
                losses = {each.name: each.loss(rollout, head) for each, head in active if step < each.steps_per_batch()}
            self.optimizer.backward({name: weights[name] * loss for name, loss in losses.items()}, self.updates + 1)
            self.is_between_updates = False
            self.optimizer.step()
            logged |= {f"loss/{name}": loss.item() for name, loss in losses.items()}

        self.kl_controller.update(rollout.kl)
        table = completions_table(rollout, self.task.prompts_of(rollout), state) if self.report_to else {}
        return distributed.averaged(logged | statistics(rollout, kl_cost, state)), table

    @property
    def updates(self) -> int:
        """How many have been made."""
        return len(self.history)

    @property
    def out_of_patience(self) -> bool:
        """Whether the last `patience` validations have all failed to beat the best before them."""
        return out_of_patience(self.history, self.config.patience)

    def best_policy(self) -> Policy:
        """A copy with the weights that validated best; with no validation, the policy itself."""
        if self.best is None:
            return self.policy
        best = copy.deepcopy(self.policy)
        best.load_state_dict(self.best[1])
        return best

    def learn(self, updates: int, callback: Callable[[Metrics], object] | None = None) -> Self:
        """Make this many more updates. `callback` gets each one's metrics, and stops training by returning False."""
        if not isinstance(updates, int | np.integer) or updates < 0:
            raise InputError(f"updates must be a whole number from 0, not {updates!r}.")
        total = self.updates + updates
        names = self.report_to if updates else ()
        with contextlib.closing(Loggers(names, self.log_folder, self.recipe, self.updates)) as loggers:
            while self.updates < total:
                metrics, table = self._validated_update(total)
                loggers.log(metrics, table)
                if any(distributed.gathered(_asks_to_stop(callback and callback(metrics)))) or self.out_of_patience:
                    break
        return self

    def save(self, folder: str | Path) -> None:
        """Write a run folder, which `load_policy` reads. Another run's folder is never overwritten."""
        keys = self.recipe() | {"updates": self.updates}
        if self._folder is None or self._folder.path.resolve() != Path(folder).expanduser().resolve():
            self._folder = RunFolder.create(folder)
        self._folder.write_config(keys, self.fingerprints)
        self._folder.write_metrics(self.history)
        self._folder.write_checkpoint(self)

    def recipe(self) -> dict[str, Any]:
        """Every setting, as a recipe holds it."""
        objectives = {objective.name: objective.model_dump() for objective in self.objectives}
        policy = self.policy.origin or self.policy.config.model_dump(mode="json")
        return {
            **self.task.recipe_keys(),
            "policy": policy,
            "objectives": objectives,
            **self.config.model_dump(),
        }

    def _validated_update(self, total: int) -> tuple[Metrics, Table]:
        """One update, with any validation that is due."""
        every, own_seed = self.task.validate_every, [distributed.rank] if distributed.rank else []
        was_trained = every and self.policy.origin and not self.history  # then it is kept unless training beats it
        start = self._validate("start") if was_trained else {}
        started, state = (
            time.perf_counter(),
            TrainerState(self.updates, total, self.updates / self.task.updates_per_epoch),
        )
        with TRAINER_STATE.set(state), seeded([self.config.seed, self.updates, *own_seed], self.policy.device):
            metrics, table = self._update(self.updates / total, state)
        metrics = {"update": self.updates + 1} | metrics
        metrics["words_per_second"] = metrics["words"] / (time.perf_counter() - started)
        self.history.append(metrics := metrics | start)
        self.is_between_updates = True
        if every and (self.updates % every == 0 or self.updates == total):
            metrics |= self._validate("valid")
        return metrics, table

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.policy.device.type, torch.bfloat16, self.config.uses_bfloat16())

    def _validate(self, label: str) -> Metrics:
        with seeded(self.config.seed, self.policy.device):
            score, metrics = distributed.gathered(self.task.validate(self.policy))[0]  # so that all choose alike
        if self.best is None or score > self.best[0]:
            self.best = score, self.policy.frozen_copy().state_dict()
        return {f"{label}/{name}": value for name, value in {**metrics, "score": score}.items()}


def _apply_settings(policy: Policy, objectives: Sequence[Objective], config: TrainingConfig) -> None:
    """Refuse those that cannot act, and give the policy its own."""
    if config.sampling().reshapes and not any(each.needs & {"samples", "log_ratios"} for each in objectives):
        raise InputError(
            "temperature, top_k and top_p shape sampled episodes, which these objectives do not use. "
            "For validation and reports, set decoding.temperature."
        )
    check_installed(config.report_to)
    policy.save_memory(config.micro_batch_size, config.gradient_checkpointing)


def _asks_to_stop(answer: object) -> bool:
    """False does, also as NumPy or torch gives it."""
    return (answer.tolist() if hasattr(answer, "tolist") else answer) is False


@contextlib.contextmanager
def seeded(seed: int | Sequence[int], device: torch.device) -> Iterator[None]:
    """Seed torch's generators for a block, and leave the caller's random state as it was."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        state = int(np.random.SeedSequence(seed).generate_state(1)[0])
        torch.default_generator.manual_seed(state)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(state)
        yield
